//go:build linux

package daemon

import (
	"fmt"
	"runtime/debug"
)

// Err returns nil while the daemon can serve. Otherwise it says why not: its folder
// has been moved, replaced or deleted, or it has recovered from a panic and its state
// is in doubt. A host should then close it and start another.
func (d *Daemon) Err() error {
	if fault := d.fault.Load(); fault != nil {
		return *fault
	}
	return d.workspace.CheckFolder()
}

// contain keeps a panic from ending the process, which may host other daemons. It
// must be deferred by each goroutine of the daemon, and each callback from another's.
func (d *Daemon) contain() {
	if value := recover(); value != nil {
		d.panicked("Background work", value, debug.Stack())
	}
}

func (d *Daemon) panicked(what string, value any, stack []byte) {
	d.fault.CompareAndSwap(nil, new(fmt.Errorf("the daemon met a fault of its own: %v", value)))
	// The panic may have come from Config.OnEvent, and so may come again.
	defer func() { _ = recover() }()
	d.warn(fmt.Sprintf("%s hit a fault in Towline: %v\n%s", what, value, stack))
}
