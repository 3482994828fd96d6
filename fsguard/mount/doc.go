// Package mount shows a workspace to commands, as a FUSE filesystem. It needs
// Linux. Start at [Serve].
//
// The kernel caches names, attributes, listings and content for as long as it
// likes, and is told when the owner changes one. Opening a file sends no request,
// so reading what is cached costs what it does on a plain folder.
//
// The serving process must not use its own mount: a child that starts inside it,
// or a page fault on it, can wait for a thread that is waiting for them.
package mount
