//go:build linux

// Package history moves changes into the owner's folder, and takes them back.
//
// Start at [Store.Commit], which takes a [Plan]. A commit is judged against the
// folder, staged, journaled, and installed by renames that keep whatever they
// displace. An error rolls it back; after a kill, the next user of the store
// finishes it. Either way the folder holds all of it or none. [Store.Undo]
// builds a plan from earlier commits and sends it down the same path.
//
// One lock per folder orders all of this across sessions and processes. It does
// not bind the owner, whose saves are merged, kept as a [Conflict], or stop the
// commit, but are never dropped. docs/history.md has the stored format.
package history

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/guard"
	"github.com/towline-dev/towline/internal/disk/beneath"
	"github.com/towline-dev/towline/internal/disk/git"
)

// MaxMergeSize is the largest file that is merged, and whose committed content
// is copied for later diffs.
const MaxMergeSize = 1 << 20

// MergeLimit is MaxMergeSize for one path, which is more for git's files. It is zero for
// one that is never merged.
func MergeLimit(path string) int64 {
	switch guard.Classify(path).Role {
	case guard.Ordinary:
		return MaxMergeSize
	case guard.State:
		return git.MaxMergedFile
	}
	return 0
}

// ScratchName is a directory that exists at the top of the folder during a
// commit, if the store is on another filesystem. It must be hidden from agents.
const ScratchName = ".towline-commit"

var (
	// ErrNotFound means that a commit, a conflict copy or a path within a commit
	// does not exist, or is no longer kept.
	ErrNotFound = errors.New("not in the history")
	// ErrNothingToUndo means that a selection matches no change still in effect.
	ErrNothingToUndo = errors.New("nothing to undo")
	// ErrNothingToRedo means that it matches none that has been undone.
	ErrNothingToRedo = errors.New("nothing to redo")
)

// Identity tells one version of a file from another. Its zero value means that
// nothing is there. It leaves out ctime, which a rename changes.
type Identity struct {
	// Mode is st_mode: the type and the permission bits.
	Mode  uint32 `json:"mode"`
	Ino   uint64 `json:"ino,omitzero"`
	Size  int64  `json:"size,omitzero"`
	Mtime int64  `json:"mtime,omitzero"` // in nanoseconds
}

// Identify returns the identity of a file.
func Identify(stat *unix.Stat_t) Identity {
	return Identity{Mode: stat.Mode, Ino: stat.Ino, Size: stat.Size, Mtime: stat.Mtim.Nano()}
}

func (id Identity) exists() bool    { return id.Mode != 0 }
func (id Identity) kind() uint32    { return id.Mode & unix.S_IFMT }
func (id Identity) isDir() bool     { return id.kind() == unix.S_IFDIR }
func (id Identity) isRegular() bool { return id.kind() == unix.S_IFREG }

// isLeaf reports whether something other than a directory is there.
func (id Identity) isLeaf() bool { return id.exists() && !id.isDir() }

// File names a file. Its zero value names none.
type File struct {
	Root *beneath.Root
	Path string
}

// Change is what one path should become.
type Change struct {
	// Path is clean and relative to the folder.
	Path string
	// Base is what the folder held when the agent's copy was taken.
	Base Identity
	// BaseContent optionally holds a copy of that file, which allows a merge.
	BaseContent File

	// Mode is the new type and permission bits, or 0 to delete the path.
	// Deleting a directory needs a Change for everything that was in it.
	Mode uint32
	// Source is the new file, symbolic link, FIFO or socket. It is hard-linked
	// into the folder where possible, so nothing may write to it from the start
	// of Commit until the caller has unlinked it. It may be a file of the folder
	// itself, as after a rename. Sources that share an inode stay linked.
	Source File
	// Content is the new regular file, if there is no Source.
	Content []byte
	// Copy gives the folder a copy, because Source is still open for writing.
	Copy bool
	// Prefix, unless zero, takes only so many bytes from the start of Source. It needs Copy.
	Prefix int64
	// SameContent promises that Source holds what Base held, so that only the mode and
	// the times change. It is implied if the two are one inode.
	SameContent bool
	// ModTime, unless zero, is set on a file or a new directory, and AccessTime on a file.
	ModTime, AccessTime time.Time
	// Appends says that Source was written as a log is, so lines that both sides only added are merged.
	Appends bool
	// Ignored marks a path that git ignores.
	Ignored bool
	// Overwrite lets the change replace the owner's, even under the policy Stop.
	Overwrite bool

	// restores is the earlier version that an undo brings back.
	restores Identity
	// ruling is the merger's, for a path in a git directory.
	ruling git.Ruling
}

// Policy says what to do about a path that changed on both sides and cannot be merged.
type Policy int

const (
	// LastWriterWins installs the change and keeps the owner's version as a [Conflict].
	LastWriterWins Policy = iota
	// Stop changes nothing and returns a *[ConflictError]. So does anything
	// that would otherwise be Refused.
	Stop
)

// Label says who made a commit, and why.
type Label struct {
	Session string `json:"session,omitzero"`
	Task    string `json:"task,omitzero"`
	Summary string `json:"summary,omitzero"`
	// Background marks the work of a background process, as opposed to a request's.
	Background bool `json:"background,omitzero"`
	// AppliedFrom is the session in which the changes waited, if the owner applied them.
	AppliedFrom string `json:"applied_from,omitzero"`
}

// Plan is a set of changes that land together, in any order, one for each path.
// Missing parent directories are made.
type Plan struct {
	Label
	// Token is the caller's own name for the plan, returned in the Result.
	Token   string
	Policy  Policy
	Changes []Change

	// isUndo means that git's files are merged already, and redo is the record's.
	isUndo, redo bool
}

// Status says what became of a change.
type Status string

const (
	// Applied means that the folder holds the change.
	Applied Status = "applied"
	// Unchanged means that the folder already held it.
	Unchanged Status = "unchanged"
	// Merged means that the folder holds it together with the owner's edit.
	Merged Status = "merged"
	// Overwrote means that it replaced a change of the owner's. Unless that was
	// a deletion, the owner's version is now a [Conflict].
	Overwrote Status = "overwrote"
	// Retained means that a directory was not deleted, because it is not empty.
	Retained Status = "retained"
	// Refused means that the folder was left alone, and the caller still holds
	// the only copy of the change.
	Refused Status = "refused"
)

// Outcome is what became of one path.
type Outcome struct {
	Path   string
	Status Status
	// Reason says why the change was Refused.
	Reason string
	// Before is what the folder held, and After what the commit left there.
	Before, After Identity
}

// Changed reports whether the folder changed at this path.
func (o Outcome) Changed() bool { return o.Status.changed() }

func (s Status) changed() bool { return s == Applied || s == Merged || s == Overwrote }

// Kind returns "added", "modified" or "deleted".
func (o Outcome) Kind() string {
	switch {
	case !o.Before.exists():
		return "added"
	case !o.After.exists():
		return "deleted"
	}
	return "modified"
}

// Result is what became of a plan.
type Result struct {
	// ID names the commit. It is empty if the folder did not change.
	ID    string
	Token string
	// Outcomes are sorted by path: one for each change, and one for each parent
	// directory that had to be made.
	Outcomes []Outcome
	// Notes and Switches are those of a [git.Merger]. A receipt has neither.
	Notes, Switches []string
	// Superseded lists the paths at which an applied change replaced another of the same session's.
	Superseded []string

	// The rest is about an undo.

	// Undone lists the commits that it took back, in whole or in part, the latest first.
	Undone []Commit
	// Missing lists the Refused paths that it left because something is no longer kept.
	Missing []string
	// Rewritten lists the ignored files that it left because they have changed since.
	Rewritten []string
	// DroppedUntil, unless zero, is the time of the latest commit that it would have
	// taken back, but that is no longer kept.
	DroppedUntil time.Time
}

// ConflictError names the paths that stopped a commit or an undo. The folder is unchanged.
type ConflictError struct {
	Paths []string
	// Reasons has one entry for each path.
	Reasons []string
	// Overwritable holds those of the paths that [Change.Overwrite] would let through.
	Overwritable map[string]bool
}

func (e *ConflictError) Error() string { return "nothing was changed: " + e.List() }

// List names the first few paths, each with its reason.
func (e *ConflictError) List() string {
	const most = 5
	var parts []string
	for i, path := range e.Paths[:min(len(e.Paths), most)] {
		parts = append(parts, fmt.Sprintf("%q: %s", path, e.Reasons[i]))
	}
	if len(e.Paths) > most {
		parts = append(parts, fmt.Sprintf("and %d more", len(e.Paths)-most))
	}
	return strings.Join(parts, "; ")
}

func (e *ConflictError) add(path, reason string) {
	e.Paths = append(e.Paths, path)
	e.Reasons = append(e.Reasons, reason)
}

// Commit describes a past commit.
type Commit struct {
	Label
	ID   string
	Time time.Time
	// Paths are the first of the Count paths that changed; [Store.Changes] has all.
	Paths []string
	Count int
	// IsUndo marks a commit made by Undo. Undone marks one wholly taken back.
	IsUndo, Undone bool
	// UndonePaths holds the paths that have been taken back. Only [Store.List] sets it.
	UndonePaths map[string]bool
}

// Selection says what to undo. Its fields narrow one another. Without Commit,
// Task or Since it means the latest matching commit of a request that is still in effect.
// An undo is itself undone only by naming it in Commit.
type Selection struct {
	Commit string
	Task   string
	Since  time.Time
	// Until, if set, leaves out the commits made after it. A redo does not heed it.
	Until time.Time
	// Redo takes back the undos of the selected commits instead, or with no Commit, Task
	// or Since, the latest undo. Commit may name the undo too.
	Redo bool
	// Session limits the undo to the commits of one session.
	Session string
	// Paths limits it to these paths and all beneath them.
	Paths []string
	// Allow, if set, is asked about each path. Those it denies are left alone
	// and reported as Refused.
	Allow func(path string, isDir bool) bool
	// ByAgent leaves alone, and reports as Refused, each path for which the undo would
	// read what may be hidden content. See [Version.Private].
	ByAgent bool
	// Ignored, if set, reports a file that git ignores. One that has changed since, as a build's
	// output has after the next build, stays as it is rather than stop the undo of other files.
	Ignored func(path string) bool
	// Stored, if set, gives the folder's spelling of a path, so that commits which
	// spelt one file differently are wound back together.
	Stored func(path string) string
}

// Conflict is a version of the owner's that a commit displaced. It never expires.
type Conflict struct {
	ID   string
	Path string
	// Commit is the commit that displaced it.
	Commit string
	Time   time.Time
	Identity
}

// Options adjust a Store.
type Options struct {
	// MaxBytes and MaxAge are the [Limits] until others are set. They default to 1 GiB
	// and 14 days.
	MaxBytes int64
	MaxAge   time.Duration
	// Folder, if set, is the folder's absolute path. Its repository may then stand in for kept files.
	Folder string
	// Warn, if set, receives sentences for the owner. It must not block or call the store.
	Warn func(sentence string)
	// OverLimits, if set, is called after a commit that leaves work for [Store.Expire]. It must
	// not block or call the store.
	OverLimits func()
	// Secret, if set, reports whether a file with several names has one in the folder
	// that the agent may not read.
	Secret func(path string, stat *unix.Stat_t) bool
}
