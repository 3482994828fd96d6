// Package nodes keeps track of what the kernel has cached of a tree. It answers
// requests by node number, and invalidates each answer that goes stale, whether by
// a file operation, a commit or the owner's edit. Start at [Attach].
//
// The kernel never says what is open, so all state belongs to nodes and none to
// descriptors. A node whose file has lost its name is an orphan: only a process
// that has it open can still reach it.
//
// The tree's mu guards the nodes, and a method whose name ends in Locked needs it.
// Package tree gives the order of the locks.
package nodes
