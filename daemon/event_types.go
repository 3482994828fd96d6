package daemon

import (
	"time"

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
	EventSettings EventKind = "settings" // the owner changed settings, or a grant ended; Message says how
	EventSecret   EventKind = "secret"   // a request to the address in Subject carried the secret named in Message

	EventLeft       EventKind = "left"       // the command in Subject left a job running; Message names its programs
	EventRestarting EventKind = "restarting" // a background process failed, and will be started again
	EventEnded      EventKind = "ended"      // a background process or a job ended; Error says if it was stopped

	EventDirect       EventKind = "direct"        // a client's calls moved to the direct path to the URL in Subject
	EventDirectEnded  EventKind = "direct_ended"  // that path ended, so any further calls go through the channel
	EventDirectFailed EventKind = "direct_failed" // an offer of one was not taken up, and Message says why

	// These two are only in the audit log and [Daemon.History].
	EventStarted EventKind = "started" // a daemon started, and numbers its requests from 1
	EventStopped EventKind = "stopped" // it closed in good order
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
	// Paused marks a request that arrived during a pause, and so waits for its end.
	Paused bool `json:"paused,omitzero"`
	// Proc is the handle of the background process or job that the event is about.
	Proc string `json:"proc,omitzero"`

	Error    protocol.Code `json:"error,omitzero"`
	Message  string        `json:"message,omitzero"`
	ExitCode *int          `json:"exit_code,omitzero"`
	// Seconds is how long it took, without the WaitedSeconds that it spent paused or waiting for the owner.
	Seconds       float64 `json:"seconds,omitzero"`
	WaitedSeconds float64 `json:"waited_seconds,omitzero"`
	protocol.Effects

	// Approval is the ID of an [Approval].
	Approval int64 `json:"approval,omitzero"`
}

// Minor reports whether a list for people should leave the event out. That is so of a
// routine request, unless it failed for a reason of its own.
func (e Event) Minor() bool {
	return e.Routine && (e.Error == "" || e.Error == protocol.Canceled || e.Error == protocol.Interrupted)
}
