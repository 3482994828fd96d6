//go:build linux

package nodes

import "time"

// settleTime is how long the kernel is given to take an answer in. It never says
// when it has.
const settleTime = time.Second

// settling is the state of a node whose new mode or size is on its way to the kernel.
//
// If an invalidation arrives while the kernel awaits an answer, it discards that
// answer's attributes and goes on with the old ones. It may then refuse access by the
// old mode, which for a new root is none at all, or end a read at the old size.
//
// So a settling node gets no invalidations. It needs none, because the kernel may not
// cache its attributes, and any request that would cache its content ends the state.
// A process that has the file open can so end it early, and the next answer is then
// at risk again.
type settling struct {
	on bool
	// answered is when the kernel was first given the new attributes.
	answered time.Time
}

func (n *node) isSettling() bool { return n.rare != nil && n.rare.settling.on }
func (n *node) beginSettling()   { n.note().settling = settling{on: true} }

func (n *node) endSettling() {
	if n.rare != nil {
		n.rare.settling = settling{}
	}
}

// answerSettling notes that the kernel is being given the attributes, and reports whether
// the node is still settling.
func (n *node) answerSettling() bool {
	switch {
	case !n.isSettling():
	case n.rare.settling.answered.IsZero():
		n.rare.settling.answered = time.Now()
	case time.Since(n.rare.settling.answered) > settleTime:
		n.endSettling()
	}
	return n.isSettling()
}
