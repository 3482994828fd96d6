package protocol

import (
	"encoding/json"
	"slices"

	"github.com/towline-dev/towline/internal/ops"
)

// The operations, which are the values of [Request.Type].
const (
	OpHello  = "hello"
	OpBatch  = "batch"
	OpCancel = "cancel"
	OpUnpair = "unpair"

	OpRead   = "fs.read"
	OpWrite  = "fs.write"
	OpUpload = "fs.upload"
	OpEdit   = "fs.edit"
	OpList   = "fs.list"
	OpStat   = "fs.stat"
	OpMkdir  = "fs.mkdir"
	OpRemove = "fs.remove"
	OpRename = "fs.rename"
	OpGrep   = "fs.grep"
	OpGlob   = "fs.glob"
	OpWatch  = "fs.watch"

	OpExec       = "shell.exec"
	OpShellOpen  = "shell.open"
	OpShellClose = "shell.close"

	OpProcStart  = "proc.start"
	OpProcRead   = "proc.read"
	OpProcWrite  = "proc.write"
	OpProcSignal = "proc.signal"
	OpProcResize = "proc.resize"
	OpProcList   = "proc.list"

	OpChangesList = "changes.list"
	OpChangesDiff = "changes.diff"
	OpChangesUndo = "changes.undo"

	OpDial     = "net.dial"
	OpNetRead  = "net.read"
	OpNetWrite = "net.write"
	OpNetClose = "net.close"

	OpAccessRequest = "access.request"
)

// What fs.grep can return: the values of [Request.Output].
const (
	OutputLines = "lines" // a match for each matching line
	OutputFiles = "files" // the paths of the files that match
	OutputCount = "count" // a match for each such file, with a count and no text
)

// Request is one thing that the agent asks for. Each operation reads the fields
// that name it below and ignores the rest.
//
// A field's "limit" tag names the bound that [Request.Validate] holds it to. Without
// one, a string is a short name and a number may be anything from 0 to 2^53.
type Request struct {
	Type string `json:"type"`
	// ID matches the result to the request. A request with effects runs once
	// for each ID within its Scope.
	ID string `json:"id,omitzero"`
	// Scope is the run, conversation or user within which a supplied ID counts.
	Scope string `json:"scope,omitzero"`
	// Task labels the commits that the request makes. In changes.undo and
	// changes.diff it selects them instead, unless Commit is given.
	Task string `json:"task,omitzero"`
	// Target is the ID of another request in the same Scope: the one to cancel,
	// or the shell.exec whose output proc.read follows or whose input proc.write feeds.
	Target string `json:"target,omitzero"`
	// News asks for what the owner has done, such as discarding changes, in this result's Notice. Without it
	// that waits for a result that reports changes, since older clients show no other's notice.
	News bool `json:"news,omitzero"`

	// Path is under /workspace or the folder's own path, or is relative.
	Path string `json:"path,omitzero" limit:"path"`
	// To is the new path in fs.rename.
	To string `json:"to,omitzero" limit:"path"`
	// Offset is a position in a file (fs.read, fs.upload) or in a connection's
	// stream (net.read, net.write). A net.read also acknowledges all before it.
	Offset int64 `json:"offset,omitzero"`
	// Length bounds the bytes that fs.read, fs.grep, fs.glob, proc.read or net.read
	// returns. Zero means all of the file or search, or a default amount of the stream.
	Length int64 `json:"length,omitzero"`
	// Content is the data of fs.write, fs.upload, proc.write and net.write.
	Content []byte `json:"-" limit:"content"`
	// Mode holds the permission bits for fs.write and fs.mkdir. Zero keeps an
	// existing file's. JSON may give a number, or octal digits as a string.
	Mode uint32 `json:"-" limit:"mode"`
	// IfMatch is the SHA-256 that the file must have for fs.write or fs.edit.
	IfMatch string `json:"if_match,omitzero" limit:"sha256"`
	// IfNoneMatch makes a whole fs.read omit content that has this SHA-256.
	IfNoneMatch string `json:"if_none_match,omitzero" limit:"sha256"`
	// IfVersion makes fs.read a conflict unless the file still has the Version
	// of an earlier result, so that ranges never mix two files.
	IfVersion string `json:"if_version,omitzero"`
	// Upload is a name that the client picks for a staged file: fs.upload puts
	// Content at Offset in it, and fs.write installs it in place of Content once
	// it has the given Size and CRC32 (IEEE, as in zlib), which show that no part
	// is missing. An fs.upload with EOF abandons it.
	Upload string  `json:"upload,omitzero"`
	Size   int64   `json:"size,omitzero"`
	CRC32  *uint32 `json:"crc32,omitzero"`
	// Depth is how many levels fs.list descends; zero means one.
	Depth int `json:"depth,omitzero" limit:"depth"`
	// Recursive lets fs.remove take a directory with all that it holds.
	Recursive bool `json:"recursive,omitzero"`
	// NoFollow makes fs.stat describe a symbolic link, not its target.
	NoFollow bool `json:"no_follow,omitzero"`

	// Old is the text that fs.edit replaces with New: once, or everywhere with All.
	Old string `json:"old,omitzero" limit:"text"`
	New string `json:"-" limit:"text"`
	All bool   `json:"all,omitzero"`
	// Charset names the encoding, such as "gbk", of the files in fs.edit and fs.grep that have no
	// byte order mark. A daemon heeds it only if [Hello.Features] says so.
	Charset string `json:"charset,omitzero"`

	// Pattern is a regular expression (RE2) in fs.grep and a glob in fs.glob.
	Pattern string `json:"pattern,omitzero" limit:"pattern"`
	// Glob narrows fs.grep to the files that it matches.
	Glob       string `json:"glob,omitzero" limit:"glob"`
	IgnoreCase bool   `json:"ignore_case,omitzero"`
	Literal    bool   `json:"literal,omitzero"`
	// Multiline lets a match of fs.grep span lines, and "." match a line break. Output says what it
	// returns; empty means [OutputLines]. A daemon heeds each only if [Hello.Features] says so.
	Multiline bool   `json:"multiline,omitzero"`
	Output    string `json:"output,omitzero"`
	// Context is the number of lines given before and after each match.
	Context int `json:"context,omitzero" limit:"context"`
	// Ignored and Binary include what git ignores, and binary files.
	Ignored bool `json:"ignored,omitzero"`
	Binary  bool `json:"binary,omitzero"`
	// Limit bounds the entries, matches, paths or commits of a result, or the
	// bytes of each output stream in shell.exec.
	Limit int `json:"limit,omitzero" limit:"entries"`

	// Requests are the steps of a batch, which run in order. After a failed step
	// the rest still run, unless StopOnError is set.
	Requests    []*Request `json:"-"`
	StopOnError bool       `json:"stop_on_error,omitzero"`

	// Cmd is a script for bash, or for sh where there is no bash.
	Cmd string `json:"cmd,omitzero" limit:"command"`
	// Timeout is in seconds; zero means DefaultTimeout.
	Timeout float64           `json:"timeout,omitzero" limit:"timeout"`
	Cwd     string            `json:"cwd,omitzero" limit:"path"`
	Env     map[string]string `json:"env,omitzero"`
	// Stdin is the command's input; without it, input is /dev/null.
	Stdin []byte `json:"-" limit:"content"`
	// OpenStdin leaves the input open after Stdin, for proc.write to add to and end.
	OpenStdin bool `json:"open_stdin,omitzero"`
	// Shell names a stateful shell from shell.open.
	Shell string `json:"shell,omitzero"`
	// Stream promises that the caller follows the output of shell.exec as it
	// comes, so the command waits for a slow reader and no output is dropped.
	Stream bool `json:"stream,omitzero"`

	// Proc names a background process, or the kept output of a command.
	Proc string `json:"proc,omitzero"`
	// PTY gives proc.start a terminal of Rows by Cols.
	PTY  bool `json:"pty,omitzero"`
	Rows int  `json:"rows,omitzero" limit:"uint16"`
	Cols int  `json:"cols,omitzero" limit:"uint16"`
	// Restart starts the process again whenever it fails.
	Restart bool `json:"restart,omitzero"`
	// Signal is a name such as "TERM" or "SIGINT"; empty means TERM.
	Signal string `json:"signal,omitzero"`
	// Cursor continues proc.read or fs.watch from an earlier result.
	Cursor string `json:"cursor,omitzero"`
	// Wait is how many seconds proc.read, net.read or fs.watch may wait for news.
	Wait float64 `json:"wait,omitzero" limit:"wait"`
	// EOF ends the input of proc.write or net.write, after Content.
	EOF bool `json:"eof,omitzero"`

	// Port is the sandbox's TCP port for net.dial, and Conn what it returned.
	Port int    `json:"port,omitzero" limit:"uint16"`
	Conn string `json:"conn,omitzero"`

	// Commit names the commit for changes.diff or changes.undo.
	Commit string `json:"commit,omitzero"`
	// Fold asks changes.diff for the net change, with one line for each generated directory
	// and with git as refs and commits. An older daemon ignores it.
	Fold bool `json:"fold,omitzero"`

	// Host, Port or Path is what access.request asks the owner for, and Reason tells them why.
	// Level is "read" or "write", for a path.
	Host   string `json:"host,omitzero" limit:"glob"`
	Level  string `json:"level,omitzero"`
	Reason string `json:"reason,omitzero" limit:"glob"`

	// Action holds the fields of the browser's operations.
	Action

	// Unknown holds the members that this version does not know, by name. Decoding
	// fills it and encoding writes it out again. The daemon ignores it.
	Unknown map[string]json.RawMessage `json:"-"`
}

// HasEffects reports whether running the request twice could do harm. The
// daemon journals exactly these requests.
func (r *Request) HasEffects() bool {
	if r.Type == OpBatch {
		return slices.ContainsFunc(r.Requests, func(step *Request) bool {
			return step != nil && ops.Of(step.Type).Effects
		})
	}
	return ops.Of(r.Type).Effects
}
