//go:build linux

package fsguard

// authorship knows who is at work in the workspace, and what waits to be committed.
// Only the holder of the tree's Tx uses it.
type authorship struct {
	tracker *tracker
	quiet   quietTimer
	// halts counts the calls of Halt that have not finished.
	halts int
	// unfinished, if set, keeps the live delta from being committed.
	unfinished *unfinishedWork
}
