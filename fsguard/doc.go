// Package fsguard is the guarded, copy-on-write view of a folder that an agent
// works in. It needs Linux.
//
// Start at [Open]. Reads fall through to the folder, under the rules. Writes go
// to a private delta, and a commit moves them into the folder, where they can be
// undone. File operations such as [Workspace.Write] commit their own paths.
// Commands reach the same workspace through [Workspace.Serve], between
// [Workspace.Begin] and the end of the [Command]. Every change has an author: a file
// operation, a command or a background process. Each commits only its own.
//
// Paths are clean, slash-separated and relative, with "." for the folder itself.
// They may hold any bytes that a file name can. Errors wrap a syscall.Errno or
// one of this package's own: a hidden path gives ENOENT, and any other refusal
// by the rules EACCES.
//
// docs/workspace.md describes the behaviour and its limits.
package fsguard
