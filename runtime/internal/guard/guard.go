// Package guard keeps a panic in one sandbox's goroutines from ending the program, which
// may be a gateway that hosts many.
package guard

import (
	"errors"
	"log/slog"
	"runtime/debug"
)

// ErrPanic says that the work panicked. It has no details, since it may reach an agent.
var ErrPanic = errors.New("an internal error in Towline, which its log describes")

// Guard is told of each panic that its methods catch. A nil Guard logs them.
type Guard func(value any, stack []byte)

// Run calls work, and returns ErrPanic if that panics.
func (g Guard) Run(work func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			g.Report(value)
			err = ErrPanic
		}
	}()
	return work()
}

// Do calls work. If that panics, Do calls abandon, which should end whatever the work
// has left half done.
func (g Guard) Do(work, abandon func()) {
	err := g.Run(func() error {
		work()
		return nil
	})
	if err != nil {
		abandon()
	}
}

// Report passes on a panic, from the deferred function that recovered it.
func (g Guard) Report(value any) {
	if g == nil {
		slog.Error("a sandbox's goroutine panicked", "panic", value, "stack", string(debug.Stack()))
		return
	}
	g(value, debug.Stack())
}
