//go:build linux

package tree

import (
	"fmt"
	"path/filepath"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"
)

// Err returns why the tree refuses everything, or nil if it does not. It needs no lock.
func (t *Tree) Err() error {
	if cause := t.cause.Load(); cause != nil {
		return *cause
	}
	return nil
}

// Stopped returns a channel that is closed once Err is not nil.
func (t *Tree) Stopped() <-chan struct{} { return t.stopped }

// Fail makes every later call fail with cause, unless the tree has stopped already.
// The delta stays on disk for the next Open. Any lock may be held.
func (t *Tree) Fail(cause error) {
	if t.cause.CompareAndSwap(nil, &cause) {
		close(t.stopped)
	}
}

// Close waits for calls in progress, and makes later ones fail.
func (t *Tree) Close() {
	t.writer.Lock()
	defer t.writer.Unlock()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.Fail(unix.ESHUTDOWN)
}

// Recover turns a panic into the failure of this tree alone, since the process may
// serve many. Defer it at the top of each goroutine that works for the tree.
func (t *Tree) Recover() {
	if value := recover(); value != nil {
		t.Panicked(value)
	}
}

// failOnPanic stops the tree, and lets the panic go on. It is deferred inside the
// writer's lock, so that the next writer cannot commit a half-made change.
func (t *Tree) failOnPanic() {
	if value := recover(); value != nil {
		t.Panicked(value)
		panic(value)
	}
}

// Panicked stops the tree and warns the owner, once. Call it from the deferred
// function that recovered value, where the stack still shows the panic.
func (t *Tree) Panicked(value any) {
	t.panicked.Do(func() {
		t.Fail(fmt.Errorf("the workspace has stopped after an internal error, and must be opened again: %w", unix.EIO))
		t.Warn(fmt.Sprintf("The workspace has stopped after an internal error, and refuses all requests until "+
			"Towline opens it again. Uncommitted changes are kept. Please report this: %v (%s).", value, panicSite()))
	})
}

// panicSite names the lines that led to the current panic, innermost first.
func panicSite() string {
	const most = 6
	var callers [64]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(0, callers[:])])
	var lines []string
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if frame.Function == "runtime.gopanic" {
			lines = nil // what came before is the recovery
		} else if !strings.HasPrefix(frame.Function, "runtime.") {
			lines = append(lines, fmt.Sprintf("%s:%d", filepath.Base(frame.File), frame.Line))
		}
	}
	return strings.Join(lines[:min(len(lines), most)], ", ")
}
