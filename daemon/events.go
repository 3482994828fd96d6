//go:build linux

package daemon

import (
	"strings"
	"time"

	"github.com/towline-dev/towline/daemon/internal/family"
	"github.com/towline-dev/towline/daemon/internal/processes"
	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/internal/ops"
	"github.com/towline-dev/towline/internal/state/owner"
	"github.com/towline-dev/towline/protocol"
)

func (d *Daemon) emit(event Event) {
	event.Time = time.Now()
	if event.Kind != EventRequest {
		event.Subject = family.Cut(event.Subject, protocol.MaxPath)
	}
	var err error
	// A request that is routine or only reads is logged once, by its result.
	loggedLater := event.Kind == EventRequest && (event.Routine || !ops.Of(event.Op).Effects)
	if !loggedLater {
		err = d.audit.Write(event)
	}
	if d.config.OnEvent != nil {
		d.config.OnEvent(event)
	}
	// This cannot recurse for ever, since the log reports only the first of a run of failures.
	if err != nil {
		d.warn(err.Error())
	}
}

func (d *Daemon) warn(message string) { d.emit(Event{Kind: EventWarning, Message: message}) }

func requestEvent(number int64, req *protocol.Request) Event {
	op := ops.Of(req.Type)
	fields := ops.FieldsOf(req)
	return Event{
		Kind: EventRequest, Request: number, Op: req.Type, Task: req.Task,
		Subject: op.Subject(fields), Routine: op.Routine(fields),
	}
}

// resultEvent completes the event that announced a request.
func resultEvent(event Event, res *protocol.Result) Event {
	event.Kind, event.Paused = EventResult, false
	if event.Op == protocol.OpProcStart {
		event.Proc = res.Proc
	}
	event.Error, event.ExitCode, event.Effects = res.Error, res.ExitCode, res.Effects
	event.Message = strings.TrimSpace(res.Message + " " + res.Notice)
	if res.Error == protocol.NoMatch || res.Error == protocol.Ambiguous {
		event.Message = "" // it quotes the file
	}
	return event
}

func (d *Daemon) reportRefused(req *protocol.Request, res *protocol.Result) {
	// Nothing has bounded the fields of a request that failed validation.
	event := requestEvent(d.requests.count.Add(1), req)
	event.Op = family.Cut(event.Op, protocol.MaxName)
	event.Task = family.Cut(event.Task, protocol.MaxName)
	d.emit(resultEvent(event, res))
}

func (d *Daemon) workspaceEvent(event fsguard.Event) {
	defer d.contain()
	switch {
	case event.Background != nil:
		d.emitChanges("background", *event.Background) // perhaps before the workspace has finished opening
	case event.Refused != "":
		d.emit(Event{Kind: EventRefused, Subject: event.Refused})
	default:
		d.warn(event.Warning)
	}
}

func (d *Daemon) emitChanges(why string, outcome fsguard.Outcome) {
	if outcome.State != "" {
		notes := strings.Join(outcome.Notes, " ")
		d.emit(Event{Kind: EventChanges, Op: why, Effects: owner.Effects(outcome), Message: notes})
	}
}

// reportChanges tells the log and the agent what the owner did.
func (d *Daemon) reportChanges(why string, outcome fsguard.Outcome) {
	d.emitChanges(why, outcome)
	if err := owner.TellAgent(d.record.notices, d.workspace, owner.Verb(why), outcome); err != nil {
		d.warn(err.Error())
	}
}

func (d *Daemon) reportProcess(change processes.Change) {
	defer d.contain()
	event := Event{
		Kind: EventKind(change.Kind), Proc: change.Handle, Subject: change.Script, Task: change.Task,
		Message: change.Programs, Seconds: change.Took.Seconds(),
	}
	if change.Exit != nil {
		event.ExitCode = &change.Exit.Code
	}
	switch {
	case d.closed.Load():
		event.Error = protocol.Interrupted
	case change.Stopped:
		event.Error = protocol.Canceled
	}
	d.emit(event)
}
