//go:build linux

package review

import (
	"time"

	"github.com/towline-dev/towline/fsguard"
)

// Undone is the state of a change that landed and was taken back. The others are fsguard's.
const Undone fsguard.State = "undone"

// Renamed is the kind of a deletion and an addition that are one file. The others are fsguard's.
const Renamed fsguard.Kind = "renamed"

// Unlabelled stands for the task of changes that have none, such as those from before tasks were given out.
const Unlabelled = "unlabelled"

// Source is where changes are read from.
type Source struct {
	Ledger fsguard.Ledger
	// Log is the directory of the session's audit log. Without it no commands are listed.
	Log string
}

// Query says what to review. The zero Query is all that waits, if anything is pending or held, or else
// the latest task.
type Query struct {
	// Task takes a task's changes, landed or not, and Commit those of one commit.
	Task, Commit string
	// Waiting leaves out what has landed.
	Waiting bool
	// Paths narrow the review. A folded directory that is named, or named into, is unfolded.
	Paths []string
	// Lasting makes each Version mean the same to another process, at the cost of reading all that is folded.
	Lasting bool
}

// Task sums up a review.
type Task struct {
	// Label is empty for a review of what several tasks have left waiting.
	Label   string    `json:"label"`
	Started time.Time `json:"started"`
	Updated time.Time `json:"updated"`
	// State is the first that any change has, of held, pending, set_aside, conflict, committed and undone.
	State fsguard.State `json:"state"`
	// Files counts the files that are listed, and Added and Removed the lines of those that are not Generated.
	Files   int `json:"files"`
	Added   int `json:"added"`
	Removed int `json:"removed"`
	// Folded counts the files in folds, and Commits git's commits.
	Folded  int `json:"folded"`
	Commits int `json:"commits"`
	Clashes int `json:"clashes"`
}

// Review is a net change.
type Review struct {
	Task Task `json:"task"`
	// Tasks lists the labels of all whose changes it has.
	Tasks []string `json:"tasks"`
	Part
	// Clashes are the files that the owner changed too. One that waits is also in a Part.
	Clashes  []Clash   `json:"clashes"`
	SetAside []Aside   `json:"set_aside"`
	Commands []Command `json:"commands"`
	// Others are the waiting changes of other tasks.
	Others []fsguard.Change `json:"-"`
}

// Part is changes that apply together: those of the workspace, or a set-aside group.
type Part struct {
	// Files has source first, then what is Generated.
	Files []File       `json:"files"`
	Held  []File       `json:"held"`
	Folds []Fold       `json:"folded"`
	Git   []Repository `json:"git"`
	// Waiting has every change that Apply and Discard would take, with the directories that no row shows.
	Waiting []fsguard.Change `json:"-"`
}

// Aside is a set-aside group.
type Aside struct {
	Group string `json:"group"`
	// Request is the one whose changes these are, such as "shell.exec make".
	Request string `json:"request"`
	Reason  string `json:"reason"`
	Part
}

// Row is what files, folds and repositories have in common.
type Row struct {
	Path string `json:"path"`
	// State is as in Task.
	State fsguard.State `json:"state"`
	// Reason says why it is held.
	Reason string `json:"reason,omitzero"`
	// Clash says why it cannot be applied as it is.
	Clash string `json:"clash,omitzero"`
	// Version changes whenever the content does. For a file that has been read, applying it does not change it.
	Version string `json:"version"`
	// Waiting holds the changes to hand to Apply or Discard. It is empty once all have landed.
	Waiting []fsguard.Change `json:"-"`
}

// File is the net change to one path.
type File struct {
	Row
	Kind fsguard.Kind `json:"kind"`
	// From is the old path of a file that was Renamed.
	From string `json:"from,omitzero"`
	// OldMode and Mode are st_mode, or 0 where there is nothing.
	OldMode uint32 `json:"old_mode"`
	Mode    uint32 `json:"mode"`
	// Generated marks a lock file, a minified one or one that git ignores, whose lines few want to read.
	Generated bool `json:"generated,omitzero"`
	// Within names the folded directory that the file was taken out of, because it was edited by hand.
	Within string `json:"within,omitzero"`
	// SharedWith lists the other tasks whose waiting edits are in it too.
	SharedWith []string `json:"shared_with,omitzero"`
	// Unread means that Diff is empty until [Source.Read] fills it in.
	Unread bool `json:"unread,omitzero"`
	Diff

	// steps are the changes that it sums up, from the oldest on.
	steps []fsguard.Step
}

// Diff is the difference between two versions of a file.
type Diff struct {
	Added   int `json:"added"`
	Removed int `json:"removed"`
	// Notes say what the lines do not, such as "binary" or "a file becomes a symbolic link".
	Notes []string `json:"notes,omitzero"`
	// Hunks are in unified format, from the first "@@" on.
	Hunks string `json:"hunks,omitzero"`
	// Old and New are the texts that Hunks compares: decoded, and without the CR of each CRLF.
	// Both are empty for what is not text.
	Old string `json:"-"`
	New string `json:"-"`
}

// Fold is a generated or ignored directory. The path "." has the ignored files that lie in none.
type Fold struct {
	Row
	// Why is "generated" or "ignored".
	Why string `json:"why"`
	// These count files.
	Added    int `json:"added"`
	Modified int `json:"modified"`
	Deleted  int `json:"deleted"`
	// Files are Unread.
	Files []File `json:"-"`
}

// Repository is what changed in a git directory, which is its Path. It applies as a whole.
type Repository struct {
	Row
	Refs []Ref `json:"refs"`
	// Commits are those that the change adds, the latest first.
	Commits []Commit `json:"commits"`
	// Notes say what else happened, such as that the index changed.
	Notes []string `json:"notes,omitzero"`
}

// Ref is a branch, a tag or HEAD that moved.
type Ref struct {
	Name string `json:"name"`
	// From and To are an object's id or another ref's name, or empty where the ref is absent.
	From string `json:"from"`
	To   string `json:"to"`
}

// Commit is one of git's.
type Commit struct {
	ID      string `json:"id"`
	Author  string `json:"author"`
	Message string `json:"message"`
}

// Clash is a file that both sides changed.
type Clash struct {
	// Row's State is conflict if the agent's version has landed. Waiting is then the copy of the
	// owner's, and Yours, for want of the version that both began with, leads from the agent's to it.
	Row
	// Group names the set-aside group that has the agent's version, if any.
	Group string `json:"group,omitzero"`
	// CanOverwrite means that Waiting may be handed to Overwrite, which refuses if the owner has saved again.
	CanOverwrite bool `json:"can_overwrite"`
	Yours        Diff `json:"yours"`
	Agents       Diff `json:"agents"`
}

// Command is one that the agent ran.
type Command struct {
	Time time.Time `json:"time"`
	Text string    `json:"text"`
	// Background marks a process that was started and not waited for.
	Background bool `json:"background,omitzero"`
	// Ended is false while it runs, and if the daemon stopped first.
	Ended    bool    `json:"ended"`
	Seconds  float64 `json:"seconds,omitzero"`
	ExitCode *int    `json:"exit_code,omitzero"`
	Error    string  `json:"error,omitzero"`
}
