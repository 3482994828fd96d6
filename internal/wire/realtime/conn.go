package realtime

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gorilla/websocket"

	"github.com/towline-dev/towline/internal/wire/realtime/phoenix"
)

// Liveness is counted in ticks, not by the clock, so that a process that was
// stopped for a while does not blame the server for its silence.
const (
	tick           = 5 * time.Second
	heartbeatTicks = 3
	silentTicks    = heartbeatTicks + 3
	// serverPatience is how long the server keeps a socket that sends nothing.
	serverPatience = 60 * time.Second
)

// wallClock keeps running while the machine sleeps, unlike Go's timers.
var wallClock = func() time.Time { return time.Now().Round(0) }

// conn is one WebSocket connection, and the joins on it.
type conn struct {
	*phoenix.Socket
	dialer *dialer
	life   context.Context // ends with the connection; its cause says why
	end    context.CancelCauseFunc

	refs        atomic.Uint64
	joinReplies atomic.Uint64
	everJoined  atomic.Bool
	delivered   bool // a broadcast arrived; only run's goroutine touches this

	mu    sync.Mutex
	joins map[string]*join // by topic
}

func newConn(socket *phoenix.Socket, dialer *dialer) *conn {
	life, end := context.WithCancelCause(context.Background())
	return &conn{Socket: socket, dialer: dialer, life: life, end: end, joins: map[string]*join{}}
}

// run delivers frames until the connection dies or ctx ends, and says why.
func (c *conn) run(ctx context.Context) error {
	var watching sync.WaitGroup
	watching.Go(func() { c.watch(ctx) })
	c.fail(c.Receive(c.route))
	watching.Wait()
	return context.Cause(c.life)
}

func (c *conn) fail(cause error) {
	c.end(c.dialer.unreachable(errors.New("the connection was lost: " + cause.Error())))
	c.Abort()
}

// watch sends heartbeats, and ends a connection that died without a word.
func (c *conn) watch(ctx context.Context) {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	silent, lastTick := 0, wallClock()
	for ticks := 1; ; ticks++ {
		select {
		case <-ticker.C:
		case <-c.life.Done():
			return
		case <-ctx.Done():
			c.Close(websocket.CloseNormalClosure)
			return
		}
		silent++
		if c.Heard() {
			silent = 0
		}
		gap := wallClock().Sub(lastTick)
		lastTick = lastTick.Add(gap)
		switch {
		case gap > serverPatience:
			c.fail(errors.New("this machine slept"))
		case silent >= silentTicks:
			c.fail(errors.New("the server stopped answering heartbeats"))
		case ticks%heartbeatTicks == 0 || gap > 2*tick:
			_ = c.Write(phoenix.Frame{
				Ref: c.nextRef(), Topic: phoenix.SocketTopic, Event: phoenix.EventHeartbeat, Payload: phoenix.Empty,
			})
		}
	}
}

func (c *conn) nextRef() string { return strconv.FormatUint(c.refs.Add(1), 10) }

func (c *conn) route(frame phoenix.Frame) {
	c.mu.Lock()
	j := c.joins[frame.Topic]
	c.mu.Unlock()
	if j != nil {
		j.handle(frame)
	}
}

// attach routes a topic's frames to j, until the returned function is called.
func (c *conn) attach(topic string, j *join) (detach func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.joins[topic] = j
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.joins, topic)
	}
}
