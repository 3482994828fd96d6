//go:build linux

package fsguard

import (
	"errors"
	"io/fs"
	"time"

	"github.com/towline-dev/towline/fsguard/internal/history"
	"github.com/towline-dev/towline/fsguard/internal/tree"
	"github.com/towline-dev/towline/fsguard/rules"
)

// ScratchName is a directory at the top of the folder while a commit runs, if the
// history is on another filesystem. Whoever lists or copies the folder leaves it out.
const ScratchName = history.ScratchName

// Config describes a workspace.
type Config struct {
	// Folder is the owner's folder.
	Folder string
	// GitDir, if the folder is a linked worktree or a submodule and this is its git directory,
	// makes that part of the workspace. Its paths start with ".towline-git", and take the rules for .git.
	GitDir string
	// StateDir holds this session's delta. Only one Workspace may have it open,
	// which the caller ensures.
	StateDir string
	// HistoryDir holds the commits of every session on the folder.
	HistoryDir string
	// Session tells this session's commits from those of others.
	Session string
	// Rules decide what the agent may do. Nil means the default preset.
	Rules *rules.Set
	// Review makes every change wait for [Workspace.Apply].
	Review bool
	// Exclusive promises that nothing but this Workspace changes the folder while it
	// is open. It then needs no inotify instance, of which a user has few.
	Exclusive bool
	// MaxDelta bounds the bytes that are not yet committed. Zero means no bound.
	MaxDelta int64
	// Background reports whether any process is alive apart from the running
	// Commands. Nil means that none is. It must not call the workspace.
	Background func() bool
	// OnEvent hears of what no caller is waiting for. Calls come one at a time,
	// and a slow handler loses refusals rather than delay the agent.
	OnEvent func(Event)
}

// Event is news from the workspace. Exactly one field is set.
type Event struct {
	// Warning is a sentence for the owner.
	Warning string
	// Background is what became of changes made outside any command, or by one
	// that a crash cut short.
	Background *Outcome
	// Refused is a path that the rules kept a command from using.
	Refused string
}

// Label says who or what a commit is for.
type Label struct {
	Task    string
	Summary string
}

// State says where a change is.
type State string

// The states. An Outcome has one of the first four, or the last.
const (
	Committed State = "committed" // in the folder
	Pending   State = "pending"   // in the delta, waiting for the owner or the next commit
	SetAside  State = "set_aside" // out of the workspace, but the owner can apply it
	Kept      State = "kept"      // in the delta, to go with a later commit
	Held      State = "held"      // in the delta, until the owner applies it
	Conflict  State = "conflict"  // a version that a commit displaced
	Discarded State = "discarded" // dropped for good
)

// Outcome says what became of some changes. It is zero if there were none.
type Outcome struct {
	State State
	// Commit names the commit, if anything reached the folder.
	Commit string
	// Changed lists the paths that State speaks of, sorted.
	Changed []string
	// Held paths wait for the owner.
	Held []string
	// Conflicts are paths that the owner changed too, and that did not merge.
	Conflicts []string
	// SetAside lists the paths that left the workspace, as the named Group.
	SetAside []string
	Group    string
	// Notes are sentences that say why something did not land as it was written.
	Notes []string
	// Full means that a write was refused because of Config.MaxDelta.
	Full bool
	// Missing lists the paths that an undo had to leave, since what they need is no longer kept.
	Missing []string
	// Incomplete says, for an undo that could not be whole, what it lacked.
	Incomplete string
}

// Kind says how a path changed.
type Kind string

// The kinds of change.
const (
	Added    Kind = "added"
	Modified Kind = "modified"
	Deleted  Kind = "deleted"
)

// Change is one changed path.
type Change struct {
	Path  string `json:"path"`
	Kind  Kind   `json:"kind"`
	IsDir bool   `json:"is_dir,omitzero"`
	State State  `json:"state"`
	// Group names the set-aside group, or the commit, that the change is part of.
	Group string `json:"group,omitzero"`
	// Reason says why the change is held, set aside or in conflict.
	Reason string `json:"reason,omitzero"`
	// Fingerprint differs whenever the change's content does.
	Fingerprint string `json:"fingerprint,omitzero"`
}

// Clash is a change that [Workspace.Apply] would leave waiting.
type Clash struct {
	// Change is the one that was asked about. Its Fingerprint now covers the owner's
	// version too, so that [Workspace.Overwrite] replaces no other.
	Change Change `json:"change"`
	Reason string `json:"reason"`
	// CanOverwrite means that Overwrite would land it.
	CanOverwrite bool `json:"can_overwrite,omitzero"`
}

// Commit is a set of changes that reached the folder together.
type Commit struct {
	ID      string    `json:"id"`
	Time    time.Time `json:"time"`
	Session string    `json:"session,omitzero"`
	Task    string    `json:"task,omitzero"`
	Summary string    `json:"summary,omitzero"`
	Changes []Change  `json:"changes"`
	Undone  bool      `json:"undone,omitzero"`
	// Background marks the work of a background process, which only a selection that names it undoes.
	Background bool `json:"background,omitzero"`
}

// Selection picks commits: by ID, else by Task, else by Since, else the latest of a request
// that is not undone. Paths, if any, narrow it to them and what is in them.
type Selection struct {
	Commit string    `json:"commit,omitzero"`
	Task   string    `json:"task,omitzero"`
	Since  time.Time `json:"since,omitzero"`
	Paths  []string  `json:"paths,omitzero"`
	// Until, if set, leaves out the commits made after it. Redo does not heed it.
	Until time.Time `json:"until,omitzero"`
}

// Info describes a file. Sys returns a *syscall.Stat_t.
type Info struct {
	fs.FileInfo
	Level rules.Level
}

// WriteOptions adjust [Workspace.Write].
type WriteOptions struct {
	// Mode holds permission bits. Zero keeps an existing file's, or gives 0644.
	Mode fs.FileMode
	// IfMatch is the SHA-256, in hex, that the file must have now.
	IfMatch string
}

// WatchResult answers [Workspace.Watch].
type WatchResult struct {
	// Changes have only their Path, Kind and IsDir set.
	Changes []Change
	// Cursor is where the next call continues.
	Cursor string
	// Truncated means that changes since the given cursor are no longer kept.
	Truncated bool
}

var (
	// ErrConflict means that something is no longer as the caller last saw it.
	ErrConflict = errors.New("conflict")
	// ErrOutside means that a path, or a link in it, leaves the workspace. It
	// also matches fs.ErrPermission.
	ErrOutside = tree.ErrOutside
	// ErrNotShared, as the cause that ends its context, tells [Workspace.WarnOfHistory] that
	// no agent got the workspace, so there is nothing to warn of.
	ErrNotShared = errors.New("the folder was not shared")
)
