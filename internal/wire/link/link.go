// Package link carries sealed, reliable calls over a [Path] that may lose,
// repeat and reorder packets, and that strangers can read and write.
// docs/link.md gives the format byte by byte.
//
// A [Client] calls a [Server]; a call is one message each way. The server acts
// only on frames sealed with the keys of a fresh handshake, which needs the
// shared secret. Within a connection it runs each call once. A call that
// outlives its connection is sent again on the next, with a [Stamp] that lets
// the server's handler tell a repeat from a new request.
//
// Every frame lists the calls in progress and how much of each its sender has
// received. That list is the only acknowledgement, so a small call costs two
// packets. Only the client keeps timers, and only while it has calls.
//
// A client may offer a direct path, a [Socket] that the server opens to it. The same
// connection then moves there, and back when the socket ends or stalls.
package link

import (
	"context"
	"errors"
	"time"

	"github.com/towline-dev/towline/protocol"
)

// Limits that both ends rely on.
const (
	// MaxLife is the longest that a request may travel and still be accepted.
	MaxLife = time.Minute

	// The payload that a handshake agrees on lies between these.
	MinPayload = 16 << 10
	MaxPayload = 2 << 20

	maxMessage = protocol.MaxMessage // before and after compression
	maxCalls   = 1024                // in progress on one connection; more wait at the client
)

// Why a client is not online, besides the errors of its path.
var (
	ErrNoAnswer    = errors.New("the daemon does not answer")
	ErrWrongSecret = errors.New("the daemon does not hold this secret")
	ErrClosed      = errors.New("the link is closed")
)

// Message is a request or a result. It is Head followed by Body, which spares
// the sender from joining a header to a large content.
type Message struct{ Head, Body []byte }

// Len returns the message's size.
func (m Message) Len() int { return len(m.Head) + len(m.Body) }

func (m Message) appendRange(out []byte, from, to int) []byte {
	split := len(m.Head)
	out = append(out, m.Head[min(from, split):min(to, split)]...)
	return append(out, m.Body[max(from, split)-split:max(to, split)-split]...)
}

// Mark is a place in the history of the server's journal. The link only carries it.
type Mark struct{ Epoch, Position uint64 }

// Stamp says what a client knew when it first sent a request.
type Stamp struct {
	Mark
	// Again is false if no earlier transmission can exist. This one was then
	// made within the last MaxLife.
	Again bool
}

// signal wakes the goroutine that waits on it, now or when it next waits.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// wait returns when s is raised, ctx ends or, unless it is zero, until has come.
func (s signal) wait(ctx context.Context, timer *time.Timer, until time.Time) {
	if until.IsZero() {
		timer.Stop()
	} else {
		timer.Reset(time.Until(until))
	}
	select {
	case <-s:
	case <-timer.C:
	case <-ctx.Done():
	}
}

// turn is the right to send, which keeps frames in order. It is taken before its
// owner's mutex, and is a channel since it is held while the network waits.
type turn chan struct{}

func newTurn() turn { return make(turn, 1) }

func (t turn) take() { t <- struct{}{} }
func (t turn) end()  { <-t }

func (t turn) try() bool {
	select {
	case t <- struct{}{}:
		return true
	default:
		return false
	}
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
