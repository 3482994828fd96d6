package nodes

import (
	"math"
	"time"
)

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
	// ends is a time since epoch. It is zero for a node that is not settling.
	ends time.Duration
}

// unanswered is when settling ends until the kernel has been given the new attributes.
const unanswered = time.Duration(math.MaxInt64)

// epoch lets a node keep a monotonic time in a third of the room of a time.Time.
var epoch = time.Now()

func (s *settling) on() bool { return s.ends != 0 }
func (s *settling) begin()   { s.ends = unanswered }
func (s *settling) end()     { s.ends = 0 }

// answer notes that the kernel is being given the attributes, and reports whether
// the node is still settling.
func (s *settling) answer() bool {
	switch {
	case !s.on():
	case s.ends == unanswered:
		s.ends = time.Since(epoch) + settleTime
	case time.Since(epoch) > s.ends:
		s.end()
	}
	return s.on()
}
