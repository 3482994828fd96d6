//go:build linux

package overlay

import "time"

// hushTime is how long the kernel is given to take an answer in. It never says
// when it has.
const hushTime = time.Second

// hush lets a node's new mode or size reach the kernel. The kernel drops an answer
// that crosses a notice, and checks access or ends a read by what it held before,
// which for a new root is no permission at all. So a hushed node gets no notices,
// and needs none: its attributes may not be cached, and the request that would
// cache its content ends the hush. A process that has the node open can so end it
// early, and the next answer is then at risk again.
type hush struct {
	on bool
	// answered is when the kernel was first given the new attributes.
	answered time.Time
}

func (h *hush) end() { *h = hush{} }

// lasts reports whether an answer given now falls within the hush.
func (h *hush) lasts() bool {
	switch {
	case !h.on:
	case h.answered.IsZero():
		h.answered = time.Now()
	case time.Since(h.answered) > hushTime:
		h.end()
	}
	return h.on
}

// dropAndHush makes the kernel forget all of a node, with one last notice.
func (m *Mount) dropAndHush(n *node) {
	m.dropNode(n, true)
	n.hush = hush{on: true}
}
