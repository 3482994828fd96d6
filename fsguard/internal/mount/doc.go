// Package mount shows a workspace to commands, as a FUSE filesystem. It needs
// Linux. Start at [Serve].
//
// The kernel caches names, attributes, listings and content for as long as it
// likes, and is told when the owner changes one. Opening a file sends no request,
// so reading what is cached costs what it does on a plain folder.
package mount
