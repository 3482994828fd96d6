//go:build linux

package daemon

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/internal/state/owner"
	"github.com/towline-dev/towline/protocol"
)

// EventKind says what an [Event] reports.
type EventKind string

// The kinds of event. More may be added.
const (
	EventRequest  EventKind = "request"  // a request began
	EventResult   EventKind = "result"   // it ended, or was refused before it began
	EventChanges  EventKind = "changes"  // changes moved outside any request; Op says why
	EventRefused  EventKind = "refused"  // the rules kept a command from the path in Subject
	EventWarning  EventKind = "warning"  // Message is for the owner
	EventOnline   EventKind = "online"   // the daemon joined its channel
	EventOffline  EventKind = "offline"  // it lost the channel, and Message says why
	EventApproval EventKind = "approval" // something waits for the owner
	EventDecision EventKind = "decision" // it was allowed, or else Error says how it ended
	EventPaused   EventKind = "paused"
	EventResumed  EventKind = "resumed"
	EventKilled   EventKind = "killed"   // the owner killed the background process in Subject
	EventRevoked  EventKind = "revoked"  // the owner replaced the secret
	EventUnpaired EventKind = "unpaired" // the agent gave up the pairing
)

// Event is something that happened in the daemon. It holds no file's content,
// no output and no secret. Its text may be the agent's own, so escape it before
// showing it.
type Event struct {
	Kind EventKind `json:"event"`
	Time time.Time `json:"time"`

	// Request numbers the requests since the daemon started.
	Request int64  `json:"request,omitzero"`
	Op      string `json:"op,omitzero"`
	Task    string `json:"task,omitzero"`
	// Subject is what the request is about: a command, path, pattern or handle.
	// Only an EventRequest has more than 4 KiB of it.
	Subject string `json:"subject,omitzero"`
	// Routine marks the polls and parts that carry a stream. They are many, and
	// say little unless they fail.
	Routine bool `json:"routine,omitzero"`

	Error    protocol.Code `json:"error,omitzero"`
	Message  string        `json:"message,omitzero"`
	ExitCode *int          `json:"exit_code,omitzero"`
	Seconds  float64       `json:"seconds,omitzero"`
	protocol.Effects

	// Approval is the ID of an [Approval].
	Approval int64 `json:"approval,omitzero"`
}

func (d *Daemon) emit(event Event) {
	event.Time = time.Now()
	if event.Kind != EventRequest {
		event.Subject = cut(event.Subject, protocol.MaxPath)
	}
	var err error
	// A request that only reads is logged once, by its result.
	if event.Kind != EventRequest || !event.Routine && (&protocol.Request{Type: event.Op}).HasEffects() {
		err = d.audit.Write(event)
	}
	if d.config.OnEvent != nil {
		d.config.OnEvent(event)
	}
	if err != nil { // the log reports a run of failures once, so this ends
		d.emit(Event{Kind: EventWarning, Message: err.Error()})
	}
}

func requestEvent(number int64, req *protocol.Request) Event {
	event := Event{Kind: EventRequest, Request: number, Op: req.Type, Task: req.Task, Subject: subject(req)}
	switch req.Type {
	case protocol.OpUpload, protocol.OpWatch, protocol.OpProcRead, protocol.OpProcWrite, protocol.OpProcResize,
		protocol.OpNetRead, protocol.OpNetWrite, protocol.OpNetClose:
		event.Routine = true
	case protocol.OpRead:
		event.Routine = req.IfVersion != "" && req.Offset > 0
	}
	return event
}

func subject(req *protocol.Request) string {
	switch req.Type {
	case protocol.OpExec, protocol.OpProcStart:
		return req.Cmd
	case protocol.OpRename:
		return req.Path + " -> " + req.To
	case protocol.OpGrep, protocol.OpGlob:
		return strings.TrimSpace(req.Pattern + " " + req.Path)
	case protocol.OpHello, protocol.OpShellOpen, protocol.OpProcList, protocol.OpChangesList:
		return "" // a path that nothing uses could only mislead
	case protocol.OpBatch:
		return fmt.Sprintf("%d steps", len(req.Requests))
	case protocol.OpDial:
		return fmt.Sprintf("port %d", req.Port)
	case protocol.OpProcSignal:
		return strings.TrimSpace(req.Proc + " " + req.Signal)
	case protocol.OpChangesUndo:
		return cmp.Or(req.Commit, req.Task, "the latest commit")
	case protocol.OpUpload:
		return req.Upload
	case protocol.OpShellClose:
		return req.Shell
	case protocol.OpProcRead, protocol.OpProcWrite, protocol.OpProcResize:
		return cmp.Or(req.Proc, req.Target)
	case protocol.OpNetRead, protocol.OpNetWrite, protocol.OpNetClose:
		return req.Conn
	}
	return req.Path
}

// resultEvent completes the event that announced a request.
func resultEvent(event Event, res *protocol.Result, took time.Duration) Event {
	event.Kind, event.Seconds = EventResult, took.Seconds()
	event.Error, event.ExitCode, event.Effects = res.Error, res.ExitCode, res.Effects
	event.Message = strings.TrimSpace(res.Message + " " + res.Notice)
	if res.Error == protocol.NoMatch || res.Error == protocol.Ambiguous {
		event.Message = "" // it quotes the file
	}
	return event
}

func (d *Daemon) reportRefused(req *protocol.Request, res *protocol.Result) {
	// Nothing has bounded the fields of a request that failed validation.
	event := requestEvent(d.requests.next.Add(1), req)
	event.Op, event.Task = cut(event.Op, protocol.MaxName), cut(event.Task, protocol.MaxName)
	d.emit(resultEvent(event, res, 0))
}

func (d *Daemon) workspaceEvent(event fsguard.Event) {
	switch {
	case event.Background != nil:
		d.reportChanges("background", *event.Background)
	case event.Refused != "":
		d.emit(Event{Kind: EventRefused, Subject: event.Refused})
	default:
		d.emit(Event{Kind: EventWarning, Message: event.Warning})
	}
}

func (d *Daemon) reportChanges(why string, outcome fsguard.Outcome) {
	if outcome.State != "" {
		d.emit(Event{Kind: EventChanges, Op: why, Effects: owner.Effects(outcome), Message: strings.Join(outcome.Notes, " ")})
	}
}

// cut shortens text to at most limit bytes, without splitting a character.
func cut(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit-len("…")], "") + "…"
}
