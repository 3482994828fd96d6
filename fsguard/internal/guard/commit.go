//go:build linux

package guard

import (
	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/internal/disk/beneath"
)

// Verdict is what a commit is to do about a change.
type Verdict uint8

const (
	// Skip leaves the path alone, since nothing needs doing.
	Skip Verdict = iota
	// Apply puts the change in the folder.
	Apply
	// Overwrite puts it in place of a change of the owner's.
	Overwrite
	// Refuse leaves the path alone, and the change with the caller.
	Refuse
)

// Change is one path of a commit.
type Change struct {
	Path string
	// Base is the st_mode of what the agent started from, Before of what the folder
	// holds, and After of what it is to hold. Zero means that nothing is there.
	Base, Before, After uint32
	// Size is that of what the folder holds.
	Size int64

	// Verdict is the caller's, from this path alone. [Commit] may change it.
	Verdict Verdict
	// Reason says why the change is refused.
	Reason string
	// Exact is set by [Commit] if the change must not land over a later save.
	Exact bool
}

// Commit judges the changes that only make sense together, and amends them. It
// returns the lock files to hold while they land. It does not write to the folder.
func Commit(folder *beneath.Root, changes []Change) (locks []string) {
	guardDatabases(folder, changes)
	return guardRepositories(folder, changes)
}

func (c *Change) lands() bool { return c.Verdict == Apply || c.Verdict == Overwrite }

// movesFile reports whether something other than a directory comes or goes.
func (c *Change) movesFile() bool { return c.lands() && (isFile(c.Before) || isFile(c.After)) }

// movesDirectory reports whether a directory comes or goes.
func (c *Change) movesDirectory() bool { return c.lands() && isDir(c.Before) != isDir(c.After) }

func isDir(mode uint32) bool  { return mode&unix.S_IFMT == unix.S_IFDIR }
func isFile(mode uint32) bool { return mode != 0 && !isDir(mode) }

func refuseAll(changes []*Change, reason string) {
	for _, c := range changes {
		if c.lands() {
			c.Verdict, c.Reason = Refuse, reason
		}
	}
}
