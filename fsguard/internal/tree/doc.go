// Package tree lays a delta over a folder and enforces the rules on the result.
// It is the one core behind both file operations and the FUSE mount.
//
// A [View] reads a [Tree] by path, and always asks the folder. A [Tx] changes it
// by path. Every write goes through a [Change], which is where the rules are
// enforced. What the kernel remembers is the business of package nodes, which the
// tree knows only as a [Cache].
//
// # Locks
//
// This is the order for a whole workspace. A goroutine may take a lock only while
// it holds none from further down. No function releases a lock that its caller took.
// Before them all comes the workspace's expiry.running, held while its history is trimmed.
//
//  1. Either of these, never both:
//     Tree.writer, the sole right to change the delta, held for a whole change or commit;
//     nodes.Cache.sending, held while the kernel is told what to forget. The kernel may
//     then be waiting for a write, which is why a writer must not take it.
//  2. feed.Feed.mu, which is held while the feed reads the tree, or linkIndex.walking.
//  3. Tree.mu, held to read the delta or the nodes, and briefly to change them.
//  4. The locks of single tables, under which none of these is taken: linkIndex.mu,
//     spellings.mu, writers.mu, marks.mu and feed.Feed.pendingMu. filterCache.mu is one too,
//     except that the bare tree, which has locks of its own, is read under it.
//
// Only the writer changes the delta, so it may read it without mu. A large copy, a
// directory's rename and a commit therefore delay no reader.
//
// A method whose name ends in Locked needs mu. Those of a Change need writer. One
// that only reads the delta, such as [Tree.Peek], needs either, and says so.
//
// # Failure
//
// After [Tree.Fail], or a panic, the tree refuses everything. Locks are released by
// defer, so that it can still be closed.
package tree
