//go:build linux

package guest

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/towline-dev/towline/internal/state/session"
	"github.com/towline-dev/towline/protocol"
)

var (
	// ErrAbsent means that no server admits guests to the session just now.
	ErrAbsent = errors.New("the session is not running")
	// ErrStopped means that the guest may join the session again, but must not start it.
	ErrStopped = errors.New("the owner stopped the session")
	// ErrYielded means that the guest should give `towline up` the time to start the session.
	ErrYielded = errors.New("`towline up` took the session over")
	// ErrRevoked means that the guest must not come back.
	ErrRevoked = errors.New("the owner revoked this agent's access")
)

// Conn is a guest's connection. It is safe for concurrent use.
type Conn struct {
	// Terms are the session's, as they were when the guest joined.
	Terms Terms

	wire *wire
	warn func(string)
	// ended is closed when the connection is. last is the server's closing frame by then, if it sent one.
	ended chan struct{}
	last  frame

	mu      sync.Mutex
	calls   uint64
	waiting map[uint64]chan []byte
}

// Dial joins a running session. The wish may be nil, and warn must not wait.
func Dial(ctx context.Context, place session.Session, wish *Wish, warn func(string)) (*Conn, error) {
	conn, err := place.Dial(socketName)
	if err != nil {
		return nil, ErrAbsent
	}
	return Join(ctx, conn, wish, warn)
}

// Join is Dial on a connection that is open, which it takes over.
func Join(ctx context.Context, conn net.Conn, wish *Wish, warn func(string)) (*Conn, error) {
	c := &Conn{wire: &wire{Conn: conn}, warn: warn, ended: make(chan struct{}), waiting: map[uint64]chan []byte{}}
	stopWatching := context.AfterFunc(ctx, func() { conn.Close() })
	defer stopWatching()
	_ = c.wire.sendJSON(kindHello, hello{Version: version, Wish: wish}) // a refusal may be there to read all the same
	f, err := c.next()
	switch {
	case ctx.Err() != nil:
		err = ctx.Err()
	case err != nil:
		err = ErrAbsent // it was closing
	case f.kind != kindWelcome:
		err = errors.New(string(f.body))
	default:
		err = json.Unmarshal(f.body, &c.Terms)
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	go c.listen()
	return c, nil
}

// AnnounceStop sends a session's guests away before it is stopped, so that none starts it again.
func AnnounceStop(place session.Session) { announce(place, hello{Version: version, Stopping: true}) }

// AskToYield has a session that lasts only as long as its guests send them away, and so end. It returns false
// for any other session, and an error if work would be lost.
func AskToYield(place session.Session) (yields bool, err error) {
	answer := announce(place, hello{Version: version, Taking: true})
	if answer.kind == kindRefused {
		return false, errors.New(string(answer.body))
	}
	return answer.kind == kindYielded, nil
}

// announce returns the server's answer to a hello, or no frame if there is no server.
func announce(place session.Session, h hello) (answer frame) {
	conn, err := place.Dial(socketName)
	if err != nil {
		return answer
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(talkPatience))
	c := &Conn{wire: &wire{Conn: conn}, warn: func(string) {}}
	if c.wire.sendJSON(kindHello, h) == nil {
		answer, _ = c.next()
	}
	return answer
}

// next returns the next frame that is not a warning.
func (c *Conn) next() (frame, error) {
	for {
		f, err := c.wire.receive()
		if err != nil || f.kind != kindWarning {
			return f, err
		}
		c.warn(string(f.body))
	}
}

func (c *Conn) listen() {
	defer close(c.ended)
	defer c.wire.Close()
	for {
		f, err := c.next()
		if err != nil {
			return
		}
		if f.kind != kindResult {
			c.last = f
			return
		}
		c.mu.Lock()
		if answer := c.waiting[f.call]; answer != nil {
			answer <- f.body
			delete(c.waiting, f.call)
		}
		c.mu.Unlock()
	}
}

// Do runs a request, and never returns nil. If ctx ends, the request is canceled.
func (c *Conn) Do(ctx context.Context, req *protocol.Request) *protocol.Result {
	body, err := req.MarshalBinary()
	if err != nil {
		return protocol.Failure(req.ID, err)
	}
	answer := make(chan []byte, 1)
	c.mu.Lock()
	c.calls++
	call := c.calls
	c.waiting[call] = answer
	c.mu.Unlock()

	_ = c.wire.send(frame{kind: kindRequest, call: call, body: body}) // listen meets a failure too
	stopWatching := context.AfterFunc(ctx, func() { _ = c.wire.send(frame{kind: kindCancel, call: call}) })
	defer stopWatching()
	select {
	case body = <-answer:
	case <-c.ended:
		if len(answer) == 0 {
			return protocol.Failure(req.ID, protocol.Errorf(protocol.Interrupted,
				"the request was cut short, since %v; check what it did before repeating it", c.Err()))
		}
		body = <-answer
	}
	result := new(protocol.Result)
	if err := result.UnmarshalBinary(body); err != nil {
		return protocol.Failure(req.ID, err)
	}
	return result
}

// Err returns nil while the connection carries requests, and then one of this package's errors.
func (c *Conn) Err() error {
	select {
	case <-c.ended:
	default:
		return nil
	}
	switch c.last.kind {
	case kindStopped:
		return ErrStopped
	case kindYielded:
		return ErrYielded
	case kindRevoked:
		return ErrRevoked
	}
	return ErrAbsent
}

// Leave cancels the guest's requests, and waits until they have ended. If the session ends with
// this guest, it waits for that too, and returns the session's error.
func (c *Conn) Leave() error {
	_ = c.wire.send(frame{kind: kindLeave}) // it may have ended already
	<-c.ended
	if c.last.kind == kindRefused {
		return errors.New(string(c.last.body))
	}
	return nil
}
