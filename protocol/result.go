package protocol

import (
	"encoding/json"
	"time"
)

// Result answers the request with the same ID. Nil slices and pointers are left
// out of its JSON; empty ones are kept.
type Result struct {
	ID string `json:"id"`
	// OK is true for a command that ran to its end, whatever its exit code.
	OK bool `json:"ok"`
	// Error is a stable code, and Message a sentence that a model can act on.
	Error   Code   `json:"error,omitzero"`
	Message string `json:"message,omitzero"`
	// Notice is something else that the agent should know, such as that the
	// sandbox was replaced or that a host was refused.
	Notice string `json:"notice,omitzero"`

	*Hello

	// Content is the data of fs.read and net.read.
	Content []byte `json:"-"`
	// Size is the size of the whole file.
	Size   *int64 `json:"size,omitzero"`
	SHA256 string `json:"sha256,omitzero"`
	// Version changes whenever the file does; see [Request.IfVersion].
	Version string `json:"file_version,omitzero"`
	// Unchanged means that the file has the hash in [Request.IfNoneMatch].
	Unchanged bool `json:"unchanged,omitzero"`
	// Entry answers fs.stat, and Entries fs.list.
	Entry    *Entry  `json:"entry,omitzero"`
	Entries  []Entry `json:"entries,omitzero"`
	Replaced int     `json:"replaced,omitzero"`
	// Charset is the encoding in which fs.edit read and wrote the file, unless that was plainly UTF-8.
	Charset string   `json:"charset,omitzero"`
	Matches []Match  `json:"matches,omitzero"`
	Paths   []string `json:"paths,omitzero"`
	Events  []Event  `json:"events,omitzero"`
	// Truncated means that a limit cut the output, entries, matches, paths or diff,
	// or that proc.read or fs.watch had to skip what was no longer kept.
	Truncated bool `json:"truncated,omitzero"`
	// Results answer the steps of a batch, in order.
	Results []*Result `json:"-"`

	Stdout []byte `json:"-"`
	Stderr []byte `json:"-"`
	// StdoutSize and StderrSize count all that a command wrote, when Truncated.
	// Proc then names the output for proc.read.
	StdoutSize int64 `json:"stdout_size,omitzero"`
	StderrSize int64 `json:"stderr_size,omitzero"`
	// ExitCode is nil while a process runs. After a signal it is 128 plus its number.
	ExitCode *int `json:"exit_code,omitzero"`
	// Signal names the signal that ended the process, such as "SIGKILL".
	Signal string `json:"signal,omitzero"`
	// Exceeded names the limit that the command ran into: "memory", "pids" or "disk".
	Exceeded string `json:"exceeded,omitzero"`
	Shell    string `json:"shell,omitzero"`
	// ShellEnded means that the stateful shell is gone, and another must be opened.
	ShellEnded bool      `json:"shell_ended,omitzero"`
	Proc       string    `json:"proc,omitzero"`
	Procs      []Process `json:"procs,omitzero"`
	// Cursor is where the next proc.read or fs.watch continues.
	Cursor string `json:"cursor,omitzero"`
	// EOF means that proc.read or net.read has returned all there will be.
	EOF  bool   `json:"eof,omitzero"`
	Conn string `json:"conn,omitzero"`

	Effects

	// Pending and Commits answer changes.list, the latest commit first.
	Pending []Change `json:"pending,omitzero"`
	Commits []Commit `json:"commits,omitzero"`
	// Diff answers changes.diff, in unified format.
	Diff string `json:"diff,omitzero"`

	// Granted says for how long the owner allowed an access.request: "once", "run" or "always".
	// It is "already" if their settings allowed it, and they were not asked.
	Granted string `json:"granted,omitzero"`

	// Page answers the browser's operations. A screenshot is in Content.
	Page *Page `json:"page,omitzero"`
	// Desktop answers the desktop's operations.
	Desktop *Desktop `json:"desktop,omitzero"`
	// Text is the value of browser.evaluate as JSON, or what OCR read.
	Text string `json:"text,omitzero"`

	// Unknown is as in [Request.Unknown].
	Unknown map[string]json.RawMessage `json:"-"`
	// originals holds the JSON of each known member, such as "entries", that has
	// unknown members further down. It is written back unless its field has changed.
	originals map[string]json.RawMessage
}

// What can become of a request's changes: the values of [Effects.Changes].
const (
	Committed = "committed" // they are in the owner's folder
	Pending   = "pending"   // they wait for the owner to apply them
	SetAside  = "set_aside" // they left the workspace, and the owner can still apply them
	Kept      = "kept"      // they stay in the workspace, and go with a later commit
)

// Effects says what became of a request's changes. Its paths are relative to
// the workspace, and each list stops at MaxReported.
type Effects struct {
	Changes string `json:"changes,omitzero"`
	// Commit names the commit, for changes.diff and changes.undo.
	Commit  string   `json:"commit,omitzero"`
	Changed []string `json:"changed,omitzero"`
	// ChangedCount counts the changed paths, listed or not.
	ChangedCount int `json:"changed_count,omitzero"`
	// ChangedSummary stands for Changed if much of that is noise: the source files, and then one
	// entry for each generated, ignored or git directory, such as "node_modules/ (8553 files)".
	ChangedSummary []string `json:"changed_summary,omitzero"`
	// Held paths reach the folder only when the owner applies them.
	Held []string `json:"held,omitzero"`
	// Conflicts are paths that the owner changed too.
	Conflicts []string `json:"conflicts,omitzero"`
}

// Hello describes a daemon.
type Hello struct {
	Protocol int    `json:"protocol"`
	Daemon   string `json:"version"`
	OS       string `json:"os"`
	Arch     string `json:"arch"`
	// Runtime is "bwrap" or "docker".
	Runtime string `json:"runtime"`
	// Folder is the folder's own path, where commands start.
	Folder string `json:"folder"`
	// CommitMode is "auto" or "review".
	CommitMode string `json:"commit_mode"`
	// Network is "none", "host" or "proxy", which reaches only AllowedHosts.
	Network      string           `json:"network"`
	AllowedHosts []string         `json:"allowed_hosts,omitzero"`
	Limits       map[string]int64 `json:"limits"`
	Operations   []string         `json:"operations"`
	// TaskSelects lists the operations in which "task" selects commits. A client
	// must not fill in its default label there.
	TaskSelects []string `json:"task_selects,omitzero"`
	// Features names the members of a request that this daemon heeds and an older one would ignore,
	// such as "charset", and what this session can do that not all can, such as "browser".
	Features []string `json:"features,omitzero"`
}

// Entry describes a file.
type Entry struct {
	// Name is relative to the listed directory, so it has slashes below depth 1.
	Name string `json:"name"`
	// Type is "file", "dir", "symlink" or "other".
	Type string `json:"type"`
	Size int64  `json:"size"`
	// Mode holds the permission bits.
	Mode    uint32    `json:"mode"`
	ModTime time.Time `json:"mtime"`
	// Access is "view", "read" or "write".
	Access string `json:"access"`
	// Target is where a symbolic link points.
	Target string `json:"target,omitzero"`
}

// Match is a line that fs.grep found. Path is relative to the workspace, and
// lines count from 1.
type Match struct {
	Path   string   `json:"path"`
	Line   int      `json:"line"`
	Text   string   `json:"text"`
	Before []string `json:"before,omitzero"`
	After  []string `json:"after,omitzero"`
	// EndLine is the last line of a match that spans several. Text then has the first 200 of them.
	EndLine int `json:"end_line,omitzero"`
	// Count is the number of matches in the file, for [OutputCount]. Line is then that of the first.
	Count int `json:"count,omitzero"`
	// Charset is the encoding that was assumed for lines that are not UTF-8, when the request named none.
	Charset string `json:"charset,omitzero"`
}

// Event is a change that fs.watch saw.
type Event struct {
	Path string `json:"path"`
	// Kind is "added", "modified" or "deleted".
	Kind string `json:"kind"`
}

// Change is a changed path.
type Change struct {
	Path string `json:"path"`
	// Kind is "added", "modified" or "deleted".
	Kind string `json:"kind"`
	// State says why the change is not in the folder: "pending", "held",
	// "set_aside" or "conflict". It is empty within a commit.
	State string `json:"state,omitzero"`
}

// Commit is a set of changes that reached the folder together.
type Commit struct {
	ID   string    `json:"id"`
	Time time.Time `json:"time"`
	Task string    `json:"task,omitzero"`
	// Summary names the request that made it.
	Summary string `json:"summary,omitzero"`
	// Changed stops at MaxReported.
	Changed      []string `json:"changed"`
	ChangedCount int      `json:"changed_count"`
	Undone       bool     `json:"undone,omitzero"`
	// Background marks the work of a background process, which changes.undo takes back only if it is selected.
	Background bool `json:"background,omitzero"`
	// ChangedSummary is as in [Effects].
	ChangedSummary []string `json:"changed_summary,omitzero"`
}

// Process describes a background process.
type Process struct {
	Proc     string    `json:"proc"`
	Cmd      string    `json:"cmd"`
	Started  time.Time `json:"started"`
	PTY      bool      `json:"pty,omitzero"`
	Running  bool      `json:"running"`
	Restarts int       `json:"restarts,omitzero"`
	ExitCode *int      `json:"exit_code,omitzero"`
	Signal   string    `json:"signal,omitzero"`
	// Left is set for a job that a command left running, as with &, and names its programs. Cmd is then that
	// command. Such a job can be signalled, but its output is not kept.
	Left string `json:"left,omitzero"`
	// Restarting means that its last run failed, and the next has not begun.
	Restarting bool `json:"restarting,omitzero"`
}
