package direct

import (
	"bufio"
	"net"
	"sync"
)

// recordSize is the most that TLS writes at once.
const recordSize = 16 << 10

var gatherBuffers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 4*recordSize) }}

// gatherer lies beneath TLS, and joins the records of a large packet, each of which would cost a system call at
// both ends.
type gatherer struct {
	net.Conn

	mu     sync.Mutex
	buffer *bufio.Writer // nil outside gather
}

func (g *gatherer) Write(p []byte) (int, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.buffer == nil {
		return g.Conn.Write(p)
	}
	return g.buffer.Write(p)
}

// gather holds back writes until flush.
func (g *gatherer) gather() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.buffer = gatherBuffers.Get().(*bufio.Writer)
	g.buffer.Reset(g.Conn)
}

func (g *gatherer) flush() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	err := g.buffer.Flush()
	g.buffer.Reset(nil)
	gatherBuffers.Put(g.buffer)
	g.buffer = nil
	return err
}
