package phoenix

import (
	"bytes"
	"context"
	"sync"
	"time"

	"github.com/gorilla/websocket"
)

// Buffer sizes for a WebSocket's Dialer or Upgrader. A small call arrives in
// one read, and the largest message of the free plan leaves in one write.
const (
	ReadBufferSize  = 16 << 10
	WriteBufferSize = 260 << 10
)

// WriteBuffers lends a socket its write buffer for one message at a time, so
// that an idle socket holds none.
var WriteBuffers websocket.BufferPool = new(sync.Pool)

var readBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// Socket carries frames over a WebSocket. Any number of goroutines may write to
// it, and one may receive.
type Socket struct {
	Version Version

	ws      *websocket.Conn
	spool   *Spool
	writeMu sync.Mutex // never held across a wait, since a spool never blocks
}

// NewSocket wraps ws, which must run on spool, perhaps through TLS.
func NewSocket(ws *websocket.Conn, spool *Spool, version Version) *Socket {
	ws.SetReadLimit(MaxFrame)
	return &Socket{Version: version, ws: ws, spool: spool}
}

// Write sends or queues a frame at once.
func (s *Socket) Write(frame Frame) error {
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	return s.writeLocked(frame)
}

// WriteWhenBelow is Write, but first waits until fewer than backlog bytes are queued.
func (s *Socket) WriteWhenBelow(ctx context.Context, backlog int, frame Frame) error {
	s.writeMu.Lock()
	for {
		drained := s.spool.full(backlog)
		if drained == nil {
			break
		}
		s.writeMu.Unlock()
		select {
		case <-drained:
		case <-ctx.Done():
			return ctx.Err()
		}
		s.writeMu.Lock()
	}
	defer s.writeMu.Unlock()
	return s.writeLocked(frame)
}

func (s *Socket) writeLocked(frame Frame) error {
	head, tail, err := frame.envelope(s.Version)
	if err != nil {
		return err
	}
	opcode := websocket.BinaryMessage
	if frame.Kind == Text {
		opcode = websocket.TextMessage
	}
	message, err := s.ws.NextWriter(opcode)
	if err != nil {
		return err
	}
	for _, part := range [][]byte{head, frame.Payload, tail} {
		if _, err := message.Write(part); err != nil {
			return err
		}
	}
	return message.Close()
}

// Receive calls handle with each frame until the socket ends, and says why it
// did. A frame's bytes are reused once handle returns. Frames that cannot be
// decoded are skipped, as the server skips them.
func (s *Socket) Receive(handle func(Frame)) error {
	for {
		opcode, message, err := s.ws.NextReader()
		if err != nil {
			return err
		}
		buffer := readBuffers.Get().(*bytes.Buffer)
		buffer.Reset()
		if _, err := buffer.ReadFrom(message); err != nil {
			return err
		}
		frame, err := Decode(s.Version, opcode == websocket.BinaryMessage, buffer.Bytes())
		if err == nil {
			handle(frame)
		}
		readBuffers.Put(buffer)
	}
}

// Heard reports whether any byte arrived since the last call.
func (s *Socket) Heard() bool { return s.spool.heard.Swap(false) }

// Close says goodbye with a WebSocket close code, and gives what is queued a
// moment to leave.
func (s *Socket) Close(code int) {
	_ = s.ws.WriteControl(websocket.CloseMessage, websocket.FormatCloseMessage(code, ""), time.Time{})
	_ = s.spool.Close()
}

// Abort ends the socket at once, as a broken network would.
func (s *Socket) Abort() { _ = s.spool.Conn.Close() }
