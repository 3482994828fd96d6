//go:build linux

package fsguard

import (
	"maps"
	"slices"
	"time"
)

// tracker knows which commands are running, and which changes no Outcome has yet
// reported. Writes cannot be told apart by command, so it infers who wrote from a
// count of all writes. Only the holder of the tree's Tx uses it.
type tracker struct {
	// running holds the state of the workspace when each command began.
	running map[*Command]commandStart
	// unreported holds the changed paths that no Outcome has disposed of.
	unreported map[string]struct{}
	// writes counts the changes made through the mount.
	writes uint64
	// inFileOperation is set while a file operation runs. Its changes are no command's.
	inFileOperation bool
}

type commandStart struct {
	time   time.Time
	writes uint64
}

func newTracker() *tracker {
	return &tracker{running: map[*Command]commandStart{}, unreported: map[string]struct{}{}}
}

func (t *tracker) begin(c *Command) {
	t.running[c] = commandStart{time: time.Now(), writes: t.writes}
}

// end reports whether anything was written while c ran, and whether it was running.
func (t *tracker) end(c *Command) (sawWrites, wasRunning bool) {
	start, wasRunning := t.running[c]
	delete(t.running, c)
	return start.writes != t.writes, wasRunning
}

// idle reports whether no command is running.
func (t *tracker) idle() bool { return len(t.running) == 0 }

// oldestStart returns when the longest-running command began, or the zero time.
func (t *tracker) oldestStart() time.Time {
	var oldest time.Time
	for _, start := range t.running {
		if oldest.IsZero() || start.time.Before(oldest) {
			oldest = start.time
		}
	}
	return oldest
}

// soleCommand returns the command that runs alone and has seen no write, or nil.
// All that is written from now on can be taken for its work.
func (t *tracker) soleCommand() *Command {
	if len(t.running) != 1 {
		return nil
	}
	for c, start := range t.running {
		if start.writes == t.writes {
			return c
		}
	}
	return nil
}

// anySawWrites reports whether anything was written during a command that still runs.
func (t *tracker) anySawWrites() bool {
	for _, start := range t.running {
		if start.writes != t.writes {
			return true
		}
	}
	return false
}

// countWrite notes a change, and reports whether only a background process can have made it.
func (t *tracker) countWrite() (inBackground bool) {
	if t.inFileOperation {
		return false
	}
	t.writes++
	return t.idle()
}

func (t *tracker) markUnreported(paths ...string) {
	for _, path := range paths {
		t.unreported[path] = struct{}{}
	}
}

func (t *tracker) forget(path string) { delete(t.unreported, path) }

func (t *tracker) isUnreported(path string) bool {
	_, found := t.unreported[path]
	return found
}

func (t *tracker) anyUnreported() bool { return len(t.unreported) > 0 }

// unreportedPaths returns the paths sorted.
func (t *tracker) unreportedPaths() []string { return slices.Sorted(maps.Keys(t.unreported)) }
