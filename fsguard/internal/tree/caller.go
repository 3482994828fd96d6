//go:build linux

package tree

import (
	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/delta"
)

// Caller is the process behind a request. Its zero value is one that is not known.
type Caller struct {
	// PID names the calling thread.
	PID uint32
	// Mark is its hard RLIMIT_LOCKS, by which a sandbox tells its commands apart.
	Mark uint64
	// Mapped means that the kernel is writing back mapped pages, which it does in its own
	// name. The other fields then describe the process that last wrote to the file.
	Mapped bool
}

// Identify describes the process that has a thread with that ID.
//
// It costs one system call, and nothing is cached: a thread that waits for an answer
// keeps its ID, but between two requests the ID can be reused, or a shell marked anew.
func Identify(pid uint32) Caller {
	var limit unix.Rlimit
	if pid == 0 || unix.Prlimit(int(pid), unix.RLIMIT_LOCKS, nil, &limit) != nil {
		return Caller{}
	}
	return Caller{PID: pid, Mark: limit.Max}
}

// Alive reports whether the caller still runs under its mark.
func (c Caller) Alive() bool { return c.PID != 0 && Identify(c.PID).Mark == c.Mark }

// Authorship says who is behind a caller.
type Authorship interface {
	// Mounted says that a new mount has begun, whose processes are all new too.
	Mounted()
	// Await returns once the caller's mark is known, if it ever will be. No lock is held.
	Await(Caller)
	// Authors returns whose change the caller's is. It runs under the writer's lock.
	Authors(Caller) []*delta.Author
}

// AsCaller is [Tree.AsWriter] for a change that a process asks for.
func (t *Tree) AsCaller(caller Caller, do func() error) error {
	if t.Authorship == nil {
		return t.AsWriter(do)
	}
	t.Authorship.Await(caller)
	return t.AsWriter(func() error {
		t.caller = caller
		t.Delta.Act(t.Authorship.Authors(caller))
		defer t.Delta.Act(nil)
		return do()
	})
}
