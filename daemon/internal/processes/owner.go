//go:build linux

package processes

import (
	"cmp"
	"errors"
	"time"

	"github.com/towline-dev/towline/protocol"
	"github.com/towline-dev/towline/runtime"
)

// ChangeKind says what has happened to a background process or a job. Its values are those of the daemon's events.
type ChangeKind string

// The kinds of change.
const (
	Left       ChangeKind = "left"
	Restarting ChangeKind = "restarting"
	Ended      ChangeKind = "ended"
)

// Change is something that has happened to a background process or a job, outside any request.
type Change struct {
	Kind                 ChangeKind
	Handle, Script, Task string
	// Programs is set for a job, and Exit for a process.
	Programs string
	Exit     *runtime.Exit
	Took     time.Duration
	// Stopped means that it had been told to end.
	Stopped bool
}

func (f *Family) reportExit(process *runtime.Process, from origin, exit runtime.Exit, stopped bool) {
	status := process.Status()
	change := Change{
		Kind: Ended, Handle: process.ID(), Script: from.script, Task: from.task,
		Exit: &exit, Took: time.Since(status.Started), Stopped: stopped,
	}
	if status.Running {
		change.Kind = Restarting
	}
	f.config.Report(change)
}

// List accounts for every process outside a running command: what proc.list gives, and the open shells.
func (f *Family) List() []protocol.Process {
	return append(f.background(), f.shells.list()...)
}

// Kill ends something that List shows as running. It calls announce first, with a description of that.
func (f *Family) Kill(handle string, announce func(handle, what string)) error {
	if job, found := f.jobs.find(handle); found {
		announce(handle, cmp.Or(job.script, job.programs()))
		return f.jobs.signal(job, "KILL")
	}
	if shell, err := f.shells.find(handle); err == nil {
		announce(handle, shellName)
		return f.endShell(handle, shell)
	}
	process, err := f.Process(handle)
	if err != nil {
		return errors.New("that is no longer running")
	}
	if status := process.Status(); status.Running {
		announce(handle, status.Script)
	}
	return process.Signal("KILL")
}
