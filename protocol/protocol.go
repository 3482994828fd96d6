// Package protocol defines the requests that an agent sends to a Towline
// daemon, the results that come back, their error codes and their limits. It
// does no I/O. docs/protocol.md describes the same messages for other languages.
//
// A request is one JSON object with a type and an id. Its result repeats the id:
//
//	{"type":"fs.read","id":"req_1","path":"/workspace/main.py"}
//	{"type":"result","id":"req_1","ok":true,"content":"import os\n"}
//
// Members that this version does not know are kept, so that a message can be
// decoded and sent on without loss. Content and output are plain bytes in Go and
// paths are plain strings; this package escapes whatever JSON cannot carry.
package protocol

import "github.com/towline-dev/towline/internal/ops"

// Version is the version of the messages, which hello reports.
const Version = 1

// Workspace is where the shared folder appears to the agent.
const Workspace = "/workspace"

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

// Operations returns the name of every operation, sorted.
func Operations() []string { return ops.Names() }
