//go:build linux

package daemon

import (
	"errors"
	"time"

	"github.com/towline-dev/towline/internal/state/owner"
	"github.com/towline-dev/towline/internal/wire/dispatch"
)

// requestPatience is how long a canceled request may take to end.
const requestPatience = 20 * time.Second

// cutOff ends all that the holder of a pairing has going, and sets aside what
// it wrote that has not landed. The session can serve another pairing afterwards.
func (d *Daemon) cutOff(cause error) error {
	// Commits stop first, or killing a process could land its half-written files.
	setAside := d.workspace.Halt(owner.PairingEnded)
	// Requests are canceled before processes are killed, or one could start another.
	wait := d.requests.cancelAll(cause)
	stopErr := d.stopFamilies(cause)
	waitErr := wait(requestPatience)
	outcome, err := setAside()
	d.reportChanges("background", outcome)
	return errors.Join(stopErr, waitErr, err)
}

func (d *Daemon) stopFamilies(cause error) error {
	if d.approvals != nil {
		d.approvals.Stop(cause)
	}
	var errs []error
	for _, f := range d.families {
		errs = append(errs, f.Stop(cause))
	}
	return errors.Join(errs...)
}

// Close interrupts the running requests and ends the sandbox. When it returns,
// no process, mount or goroutine is left. What was not committed stays in the
// session for its next start.
func (d *Daemon) Close() error {
	wasClosed := d.closed.Swap(true)
	if wasClosed {
		return nil
	}
	var errs []error
	d.endLife(nil)
	if d.stopControl != nil {
		d.stopControl()
	}
	if d.dispatcher != nil {
		errs = append(errs, d.dispatcher.Close())
	}
	d.link.close()
	errs = append(errs, d.sandbox.Close())
	errs = append(errs, d.stopFamilies(dispatch.ErrClosing))
	d.background.Wait()
	if d.workspace != nil {
		errs = append(errs, d.workspace.Close())
	}
	d.log(Event{Kind: EventStopped})
	errs = append(errs, d.audit.Close())
	errs = append(errs, d.lock.Close())
	return errors.Join(errs...)
}
