//go:build linux

package daemon

import (
	"encoding/json"
	"errors"
	"fmt"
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
	// Fault is the text of [Daemon.Err], if that is not nil.
	Fault string `json:"fault,omitzero"`

	// URL and Session name the channel, if the daemon listens on one.
	URL     string `json:"url,omitzero"`
	Session string `json:"session,omitzero"`
	Plain   bool   `json:"plain,omitzero"`
	// Online means that the channel is joined. If it is not, Offline says why.
	Online  bool   `json:"online"`
	Offline string `json:"offline,omitzero"`
	// Direct has the URL of each direct path that carries calls.
	Direct []string `json:"direct,omitzero"`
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
		Hello: *d.describe(), Name: d.session.Name, Preset: d.workspace.Rules().Preset(),
		PID: os.Getpid(), Started: d.started, Paused: d.gate.Paused(),
		Requests: d.requests.count.Load(), Processes: d.processes.List(), Approvals: d.Approvals(),
	}
	if err := d.Err(); err != nil {
		status.Fault = err.Error()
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
	status.Direct = l.direct.InUse()
	if l.last != nil {
		status.Online = l.last.Joined
		if l.last.Err != nil {
			status.Offline = l.last.Err.Error()
		}
	}
	return status
}

// Pause freezes the sandbox's processes and makes new requests wait. No command's
// timeout runs meanwhile. Unless the daemon is hosted, the pause outlasts it: the
// session's next daemon starts paused.
func (d *Daemon) Pause() error { return d.setPaused(true, EventPaused, (*runtime.Sandbox).Pause) }

// Resume ends a pause.
func (d *Daemon) Resume() error { return d.setPaused(false, EventResumed, (*runtime.Sandbox).Resume) }

func (d *Daemon) setPaused(paused bool, kind EventKind, apply func(*runtime.Sandbox) error) error {
	d.pausing.Lock()
	defer d.pausing.Unlock()
	changed := d.gate.SetPaused(paused)
	if changed {
		d.emit(Event{Kind: kind})
	}
	// The rest is done even if nothing changed, since the last try may have failed.
	err := d.sandbox.IfStarted(apply)
	if d.config.Hosted {
		return err
	}
	if saveErr := d.session.SavePaused(paused); saveErr != nil {
		return errors.Join(err, fmt.Errorf("the session is %s, but a restart would forget that: %w", kind, saveErr))
	}
	return err
}

// Stop cancels the running request with the given number, as in [Event.Request].
func (d *Daemon) Stop(request int64) error {
	cause := protocol.Errorf(protocol.Canceled, "the owner stopped this request")
	found := d.requests.cancel(request, cause)
	if !found {
		return errors.New("that request is no longer running")
	}
	return nil
}

// StopProcess kills the background process, job or shell with the given ID, as in [Status.Processes].
// The agent is told with its next result.
func (d *Daemon) StopProcess(id string) error { return d.processes.Kill(id, d.announceKill) }

// Output returns the head and tail, up to limit bytes of each stream, of what a
// request's command has written. It is there from the command's start until its
// [EventResult] has been delivered, and may be called from Config.OnEvent.
func (d *Daemon) Output(request int64, limit int) (view runtime.View, ok bool) {
	output := d.processes.Output(request)
	if output == nil {
		return runtime.View{}, false
	}
	return output.View(limit), true
}

// ProcessOutput is [Daemon.Output] for the background process with the given ID.
func (d *Daemon) ProcessOutput(id string, limit int) (view runtime.View, ok bool) {
	process, err := d.processes.Process(id)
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
		if err == nil {
			reply.Settings, err = d.settingsAsJSON()
		}
	case owner.Revoke:
		reply.Pairing, err = d.Revoke()
	case owner.Pause:
		err = d.Pause()
	case owner.Resume:
		err = d.Resume()
	case owner.Decide:
		err = d.Decide(req.Approval, Decision{Allow: req.Allow, Always: req.Always, Run: req.Run, Reason: req.Reason})
	case owner.Settings:
		reply.Settings, err = d.changeSettingsAsJSON(req.Settings)
	default:
		reply, err = owner.Run(d.workspace, req)
		d.reportChanges(string(req.Verb), reply.Outcome) // part may have landed before a failure
	}
	return reply, err
}
