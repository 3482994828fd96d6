package network

import (
	"context"
	"net"
	"sync"
	"time"

	"github.com/towline-dev/towline/daemon/internal/family"
	"github.com/towline-dev/towline/protocol"
)

const (
	maxTunnels = 256
	// tunnelIdle is how long a tunnel outlives an agent that vanished without closing it.
	tunnelIdle = 30 * time.Minute
)

// tunnel is a connection to a port in the sandbox. Both directions go by offset,
// so a repeated request does no harm and none needs the journal.
type tunnel struct {
	conn *net.TCPConn
	idle *time.Timer

	reading sync.Mutex
	// unacknowledged was sent to the agent, which may ask for it again. It starts at readOffset.
	unacknowledged []byte
	readOffset     int64

	writing sync.Mutex
	written int64
}

type tunnels struct {
	mu   sync.Mutex
	open map[string]*tunnel
}

func (ts *tunnels) add(conn *net.TCPConn) (string, error) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if len(ts.open) >= maxTunnels {
		conn.Close()
		return "", protocol.Errorf(protocol.Busy, "%d connections are open; close one first", maxTunnels)
	}
	if ts.open == nil {
		ts.open = map[string]*tunnel{}
	}
	handle := family.NewHandle("conn")
	ts.open[handle] = &tunnel{conn: conn, idle: time.AfterFunc(tunnelIdle, func() { ts.close(handle) })}
	return handle, nil
}

func (ts *tunnels) find(handle string) (*tunnel, error) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	t := ts.open[handle]
	if t == nil {
		return nil, protocol.Errorf(protocol.NotFound,
			"the connection %q is closed; open another with net.dial", handle)
	}
	t.idle.Reset(tunnelIdle)
	return t, nil
}

func (ts *tunnels) close(handle string) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	ts.closeLocked(handle)
}

func (ts *tunnels) closeLocked(handle string) {
	if t := ts.open[handle]; t != nil {
		t.idle.Stop()
		t.conn.Close()
		delete(ts.open, handle)
	}
}

func (ts *tunnels) closeAll() {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	for handle := range ts.open {
		ts.closeLocked(handle)
	}
}

// until makes I/O on one direction of a connection give up when ctx ends, and
// returns what to call once that I/O is over.
func until(ctx context.Context, setDeadline func(time.Time) error) (done func()) {
	_ = setDeadline(time.Time{}) // a closed connection fails the I/O itself
	expired := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		_ = setDeadline(time.Now())
		close(expired)
	})
	return func() {
		if !stop() {
			<-expired // or it could cut the next request short
		}
	}
}
