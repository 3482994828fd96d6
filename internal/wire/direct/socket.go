package direct

import (
	"bytes"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/gorilla/websocket"
)

const (
	// The daemon pings, which keeps routers and load balancers from forgetting an idle socket. Either end
	// gives up after deadTime without a ping or its answer.
	pingEvery = 25 * time.Second
	deadTime  = 70 * time.Second
	// writeTime bounds the wait for the network to take one packet.
	writeTime = 5 * time.Second
	// cancelGrace is how long a write may go on once nobody waits for it, since half a packet ends the socket.
	cancelGrace = 200 * time.Millisecond
)

var readBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// socket is a [link.Socket] but for Proved, which differs between the ends. Each packet is one binary message.
type socket struct {
	ws *websocket.Conn
	// beneath is nil unless this end has put TLS on the connection itself.
	beneath *gatherer
	writeMu sync.Mutex
}

func newSocket(ws *websocket.Conn) *socket {
	alive := func(string) error { return ws.SetReadDeadline(time.Now().Add(deadTime)) }
	_ = alive("") // a broken socket fails its first read
	answer := ws.PingHandler()
	ws.SetPongHandler(alive)
	ws.SetPingHandler(func(data string) error {
		_ = alive("")
		return answer(data)
	})
	return &socket{ws: ws}
}

func (s *socket) Send(_ context.Context, packet []byte) error {
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	_ = s.ws.SetWriteDeadline(time.Now().Add(writeTime)) // it only stores the time
	err := s.writeLocked(packet)
	if err != nil {
		s.Close()
	}
	return err
}

func (s *socket) writeLocked(packet []byte) error {
	if s.beneath == nil || len(packet) < recordSize {
		return s.ws.WriteMessage(websocket.BinaryMessage, packet)
	}
	s.beneath.gather()
	err := s.ws.WriteMessage(websocket.BinaryMessage, packet)
	return errors.Join(err, s.beneath.flush())
}

func (s *socket) Receive(limit int, handle func(packet []byte)) error {
	s.ws.SetReadLimit(int64(limit))
	_, message, err := s.ws.NextReader()
	if err != nil {
		return err
	}
	// It is taken only now, so that an idle socket holds none.
	buffer := readBuffers.Get().(*bytes.Buffer)
	defer readBuffers.Put(buffer)
	buffer.Reset()
	if _, err := buffer.ReadFrom(message); err != nil {
		return err
	}
	handle(buffer.Bytes())
	return nil
}

func (s *socket) Close() { _ = s.ws.Close() }

// ping pings until ctx ends.
func (s *socket) ping(ctx context.Context) {
	for {
		select {
		case <-time.After(pingEvery):
			// A ping that fails goes unanswered, which ends the socket.
			_ = s.ws.WriteControl(websocket.PingMessage, nil, time.Now().Add(writeTime))
		case <-ctx.Done():
			return
		}
	}
}
