//go:build linux

package console

import (
	"errors"

	"github.com/towline-dev/towline/daemon"
)

// target names what the owner steers from the header, the timeline or an approval.
type target struct {
	Request  int64           `json:"request"`
	Process  string          `json:"process"`
	Approval int64           `json:"approval"`
	Decision daemon.Decision `json:"decision"`
}

func init() {
	addCall("pause", func(d *daemon.Daemon, _ target) (any, error) { return nil, d.Pause() })
	addCall("resume", func(d *daemon.Daemon, _ target) (any, error) { return nil, d.Resume() })
	addCall("revoke", func(d *daemon.Daemon, _ target) (any, error) { return d.Revoke() })
	addCall("stop", func(d *daemon.Daemon, t target) (any, error) { return nil, d.Stop(t.Request) })
	addCall("kill", func(d *daemon.Daemon, t target) (any, error) { return nil, d.StopProcess(t.Process) })
	addCall("decide", func(d *daemon.Daemon, t target) (any, error) { return nil, d.Decide(t.Approval, t.Decision) })
	addCall("output", processOutput)
}

func processOutput(d *daemon.Daemon, t target) (any, error) {
	view, ok := d.ProcessOutput(t.Process, shownOutput)
	if !ok {
		return nil, errors.New("that process's output is no longer kept")
	}
	return showOutput(view), nil
}
