//go:build linux

package daemon

import (
	"cmp"
	"encoding/json"
	"errors"
	"os"
	"time"

	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/internal/state/owner"
	"github.com/towline-dev/towline/protocol"
	"github.com/towline-dev/towline/runtime"
)

// Status is how a daemon stands, for its owner.
type Status struct {
	protocol.Hello
	Name    string    `json:"name"`
	Preset  string    `json:"preset"`
	PID     int       `json:"pid"`
	Started time.Time `json:"started"`
	Paused  bool      `json:"paused"`

	// URL and Session name the channel, if the daemon listens on one.
	URL     string `json:"url,omitzero"`
	Session string `json:"session,omitzero"`
	Plain   bool   `json:"plain,omitzero"`
	// Online means that the channel is joined. If it is not, Offline says why.
	Online  bool   `json:"online"`
	Offline string `json:"offline,omitzero"`
	// Messages estimates how many the server has counted against its quota since the start.
	Messages int64 `json:"messages"`
	// RoundTripSeconds is the agent's latest measure, or zero.
	RoundTripSeconds float64 `json:"round_trip_seconds,omitzero"`

	Requests  int64              `json:"requests"`
	Processes []protocol.Process `json:"processes"`
	Approvals []Approval         `json:"approvals"`
}

// Status returns how the daemon stands now.
func (d *Daemon) Status() Status {
	status := Status{
		Hello: *d.describe(), Name: d.session.Name, Preset: d.workspace.Rules().Preset(), PID: os.Getpid(), Started: d.started,
		Paused: d.gate.paused() != nil, Requests: d.requests.next.Load(), Processes: d.describeProcesses(), Approvals: d.Approvals(),
	}
	l := &d.link
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.listener == nil {
		return status
	}
	usage := l.listener.Usage()
	status.URL, status.Session, status.Plain = l.pairing.URL, l.pairing.Session, l.pairing.Plain
	status.Messages, status.RoundTripSeconds = usage.Messages, usage.RoundTrip.Seconds()
	if l.last != nil {
		if status.Online = l.last.Joined; l.last.Err != nil {
			status.Offline = l.last.Err.Error()
		}
	}
	return status
}

// Pause freezes the sandbox's processes and makes new requests wait. No
// command's timeout runs meanwhile.
func (d *Daemon) Pause() error { return d.setPaused(true, EventPaused, (*runtime.Sandbox).Pause) }

// Resume ends a pause.
func (d *Daemon) Resume() error { return d.setPaused(false, EventResumed, (*runtime.Sandbox).Resume) }

func (d *Daemon) setPaused(paused bool, kind EventKind, apply func(*runtime.Sandbox) error) error {
	d.pausing.Lock()
	defer d.pausing.Unlock()
	if d.gate.setPaused(paused) {
		d.emit(Event{Kind: kind})
	}
	return d.sandbox.ifStarted(apply) // even if nothing changed: the last try may have failed
}

// Stop cancels the running request with the given number, as in [Event.Request].
func (d *Daemon) Stop(request int64) error {
	cause := protocol.Errorf(protocol.Canceled, "the owner stopped this request")
	if !d.requests.stop(func(number int64) bool { return number == request }, cause) {
		return errors.New("that request is no longer running")
	}
	return nil
}

// StopProcess kills the background process with the given ID.
func (d *Daemon) StopProcess(id string) error {
	process, err := d.process(id)
	if err != nil {
		return err
	}
	if err := process.Signal("KILL"); err != nil {
		return err
	}
	d.emit(Event{Kind: EventKilled, Subject: cmp.Or(process.Status().Script, id)})
	return nil
}

func (d *Daemon) stopEverything(cause error) {
	d.requests.stop(func(int64) bool { return true }, cause)
	d.tunnels.closeAll()
	d.shells.closeAll()
	for _, process := range d.processes() {
		_ = process.Signal("KILL") // it may have ended
	}
}

// Output returns the head and tail, up to limit bytes of each stream, of what a
// request's command has written. It is there from the command's start until its
// [EventResult] has been delivered, and may be called from Config.OnEvent.
func (d *Daemon) Output(request int64, limit int) (view runtime.View, ok bool) {
	command, _ := d.commands.find(func(c *liveCommand) bool { return c.request == request })
	if command == nil {
		return runtime.View{}, false
	}
	return command.output.View(limit), true
}

// ProcessOutput is [Daemon.Output] for the background process with the given ID.
func (d *Daemon) ProcessOutput(id string, limit int) (view runtime.View, ok bool) {
	process, err := d.process(id)
	if err != nil {
		return runtime.View{}, false
	}
	return process.Output().View(limit), true
}

// Apply is [fsguard.Workspace.Apply], reported as an event.
func (d *Daemon) Apply(changes []fsguard.Change) (fsguard.Outcome, error) {
	outcome, err := d.workspace.Apply(changes)
	d.reportChanges(string(owner.Apply), outcome)
	return outcome, err
}

// Discard is [fsguard.Workspace.Discard], reported as an event.
func (d *Daemon) Discard(changes []fsguard.Change) error {
	outcome, err := owner.DiscardChanges(d.workspace, changes)
	d.reportChanges(string(owner.Discard), outcome)
	return err
}

// Undo takes back commits of any of the folder's sessions, and reports it as an event.
func (d *Daemon) Undo(selection fsguard.Selection) (fsguard.Outcome, error) {
	outcome, err := d.workspace.Owner().Undo(selection)
	d.reportChanges(string(owner.Undo), outcome)
	return outcome, err
}

// control answers the owner's commands from other processes.
func (d *Daemon) control(req owner.Request) (reply owner.Reply, err error) {
	switch req.Verb {
	case owner.Status:
		reply.Status, err = json.Marshal(d.Status())
	case owner.Revoke:
		reply.Pairing, err = d.Revoke()
	case owner.Pause:
		err = d.Pause()
	case owner.Resume:
		err = d.Resume()
	case owner.Decide:
		err = d.Decide(req.Approval, Decision{Allow: req.Allow, Always: req.Always, Reason: req.Reason})
	default:
		if reply, err = owner.Run(d.workspace, req); err == nil {
			d.reportChanges(string(req.Verb), reply.Outcome)
		}
	}
	return reply, err
}
