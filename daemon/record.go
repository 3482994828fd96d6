//go:build linux

package daemon

import (
	"bytes"
	"encoding/json"
	"slices"
	"time"

	"github.com/towline-dev/towline/daemon/internal/family"
	"github.com/towline-dev/towline/internal/state/audit"
	"github.com/towline-dev/towline/internal/state/notices"
	"github.com/towline-dev/towline/protocol"
)

// searchedLog bounds how far back the audit log is read, for history and for what a crash cut short.
const searchedLog = 16 << 20

// record is what the daemon keeps of the session besides its audit log.
type record struct {
	notices     *notices.Box
	screenshots screenshots
}

// openRecord logs the end of what a daemon that was killed had running, and then this one's start.
func (d *Daemon) openRecord() {
	d.record.notices = notices.Of(d.session)
	for _, event := range d.unfinished() {
		event.Error = protocol.Interrupted
		event.Message = "Towline was killed while this ran"
		d.log(event)
	}
	d.log(Event{Kind: EventStarted})
}

// log writes an event to the audit log alone.
func (d *Daemon) log(event Event) {
	event.Time = time.Now()
	if err := d.audit.Write(event); err != nil {
		d.warn(err.Error())
	}
}

// logged yields the audit log's events from the newest on, without the routine ones that succeeded.
func (d *Daemon) logged(yield func(Event) bool) {
	for line := range audit.Backward(d.session.Path(audit.Dir), searchedLog) {
		// Most lines may be polls, and this spares decoding them. Inside a string, quotes are escaped.
		if bytes.Contains(line, []byte(`"routine":true`)) && !bytes.Contains(line, []byte(`"error":`)) {
			continue
		}
		var event Event
		if json.Unmarshal(line, &event) == nil && !yield(event) {
			return
		}
	}
}

// unfinished returns the events that the last daemon's log lacks, because it was killed.
func (d *Daemon) unfinished() (missing []Event) {
	endedRequests, endedProcesses := map[int64]bool{}, map[string]bool{}
	for event := range d.logged {
		switch event.Kind {
		case EventStopped, EventStarted:
			slices.Reverse(missing)
			// A process that fails at once may have ended before its start was answered.
			return slices.DeleteFunc(missing, func(e Event) bool { return endedProcesses[e.Proc] })
		case EventEnded:
			endedProcesses[event.Proc] = true
		case EventResult:
			endedRequests[event.Request] = true
		case EventRequest:
			if !endedRequests[event.Request] {
				result := Event{Kind: EventResult, Request: event.Request, Op: event.Op, Task: event.Task}
				result.Subject = family.Cut(event.Subject, protocol.MaxPath)
				missing = append(missing, result)
			}
		}
		began := event.Kind == EventLeft || event.Kind == EventResult
		if began && event.Proc != "" {
			ended := Event{Kind: EventEnded, Proc: event.Proc, Subject: event.Subject, Task: event.Task}
			missing = append(missing, ended)
		}
	}
	// Without a start, one daemon's request numbers cannot be told from another's.
	return nil
}

// History returns up to limit of the events from before this daemon, oldest first and with its
// own [EventStarted] last. It leaves out those that are [Event.Minor].
func (d *Daemon) History(limit int) []Event {
	var events []Event
	for event := range d.logged {
		if len(events) == limit {
			break
		}
		earlier := len(events) > 0 || event.Kind == EventStarted
		if earlier && !event.Minor() {
			events = append(events, event)
		}
	}
	slices.Reverse(events)
	return events
}
