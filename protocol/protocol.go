// Package protocol defines the requests that an agent sends to a Towline
// daemon, the results that come back, their error codes and their limits. It
// does no I/O. docs/protocol.md describes the same messages for other languages.
//
// A request is one JSON object with a type and an id. Its result repeats the id:
//
//	{"type":"fs.read","id":"req_1","path":"/workspace/main.py"}
//	{"type":"result","id":"req_1","ok":true,"content":"import os\n"}
//
// Unknown fields are ignored. Content and output are plain bytes in Go and
// paths are plain strings; this package escapes whatever JSON cannot carry.
package protocol

import "slices"

// Version is the version of the messages, which hello reports.
const Version = 1

// Workspace is where the shared folder appears to the agent.
const Workspace = "/workspace"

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
)

// Limits on a message. Sizes are in bytes and times in seconds.
const (
	MaxMessage  = 32 << 20 // one encoded request or result
	MaxContent  = 16 << 20 // content or stdin in one message; larger files travel in ranges
	MaxName     = 256      // id, scope, task and every other handle
	MaxPath     = 4096
	MaxCommand  = 1 << 20 // cmd, and env in all
	MaxPattern  = 16 << 10
	MaxBatch    = 1000    // requests in a batch
	MaxEntries  = 100_000 // entries, matches or paths in a result
	MaxReported = 200     // each of changed, held and conflicts
	MaxContext  = 100     // context lines around a match

	DefaultOutput = 1 << 20 // stdout, and stderr, in a result
	MaxOutput     = 2 << 20

	DefaultTimeout = 120
	MaxTimeout     = 7 * 24 * 3600
	MaxWait        = 300 // of a request that waits for output or events
)

type operation struct {
	// effects marks an operation that would do harm if it ran twice. The others
	// only read, or carry an offset that makes a repeat harmless.
	effects bool
	// needs lists the required fields; "a|b" requires one of the two.
	needs []string
}

var operations = map[string]operation{
	OpHello:  {},
	OpBatch:  {needs: []string{"requests"}},
	OpCancel: {needs: []string{"target"}},
	OpUnpair: {},

	OpRead:   {needs: []string{"path"}},
	OpWrite:  {effects: true, needs: []string{"path"}},
	OpUpload: {needs: []string{"upload"}},
	OpEdit:   {effects: true, needs: []string{"path", "old"}},
	OpList:   {needs: []string{"path"}},
	OpStat:   {needs: []string{"path"}},
	OpMkdir:  {effects: true, needs: []string{"path"}},
	OpRemove: {effects: true, needs: []string{"path"}},
	OpRename: {effects: true, needs: []string{"path", "to"}},
	OpGrep:   {needs: []string{"pattern"}},
	OpGlob:   {needs: []string{"pattern"}},
	OpWatch:  {},

	OpExec:       {effects: true, needs: []string{"cmd"}},
	OpShellOpen:  {effects: true},
	OpShellClose: {effects: true, needs: []string{"shell"}},

	OpProcStart:  {effects: true, needs: []string{"cmd"}},
	OpProcRead:   {needs: []string{"proc|target"}},
	OpProcWrite:  {effects: true, needs: []string{"proc|target"}},
	OpProcSignal: {effects: true, needs: []string{"proc"}},
	OpProcResize: {needs: []string{"proc", "rows", "cols"}},
	OpProcList:   {},

	OpChangesList: {},
	OpChangesDiff: {},
	OpChangesUndo: {effects: true},

	OpDial:     {effects: true, needs: []string{"port"}},
	OpNetRead:  {needs: []string{"conn"}},
	OpNetWrite: {needs: []string{"conn"}},
	OpNetClose: {needs: []string{"conn"}},
}

// Operations returns the name of every operation, sorted.
func Operations() []string {
	names := make([]string, 0, len(operations))
	for name := range operations {
		names = append(names, name)
	}
	slices.Sort(names)
	return names
}
