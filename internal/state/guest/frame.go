//go:build linux

// Package guest lets the owner's programs on this machine use a running session as its agent does,
// with no pairing. The process that runs the session has a [Server], and each guest a [Conn].
//
// They meet on a socket in the session's directory, which only the owner can enter and no sandbox
// sees. It carries the agent's requests and nothing else: the owner's verbs have another socket.
package guest

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"sync"

	"github.com/towline-dev/towline/protocol"
)

const (
	socketName = "guest.sock"
	// version covers the frames. The two ends differ when Towline was upgraded while a session ran.
	version = 1
)

// A frame is a kind (1 byte), a call's number (8), the body's length (4) and the body.
const headerSize = 1 + 8 + 4

type kind byte

const (
	// From the guest.
	kindHello   kind = iota + 1 // hello, as JSON
	kindRequest                 // a request in its binary form
	kindCancel
	kindLeave

	// From the server. It closes the connection after the last five.
	kindWelcome // the session's Terms, as JSON
	kindResult  // a result in its binary form
	kindWarning // a sentence
	kindRefused // a sentence
	kindBye     // the guest has left, and the session goes on
	kindStopped // the guest has met ErrStopped
	kindRevoked // the guest has met ErrRevoked
	kindYielded // the guest has met ErrYielded
)

type frame struct {
	kind kind
	call uint64
	body []byte
}

type hello struct {
	Version int `json:"version"`
	// Wish is nil for the owner's own commands, which take the session as it is.
	Wish *Wish `json:"wish,omitzero"`
	// Stopping is from `towline stop`, and has all the guests dismissed.
	Stopping bool `json:"stopping,omitzero"`
	// Taking is from `towline up`, which wants to run the session itself.
	Taking bool `json:"taking,omitzero"`
}

// wire sends and receives frames. Any goroutine may send, and one may receive.
type wire struct {
	net.Conn
	sending sync.Mutex
}

func (w *wire) send(f frame) error {
	header := binary.BigEndian.AppendUint64([]byte{byte(f.kind)}, f.call)
	header = binary.BigEndian.AppendUint32(header, uint32(len(f.body)))
	buffers := net.Buffers{header, f.body}
	w.sending.Lock()
	defer w.sending.Unlock()
	_, err := buffers.WriteTo(w.Conn)
	return err
}

func (w *wire) sendJSON(k kind, value any) error {
	body, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return w.send(frame{kind: k, body: body})
}

// say sends a sentence. It ignores a failure, which the receiving goroutine meets too.
func (w *wire) say(k kind, sentence string) { _ = w.send(frame{kind: k, body: []byte(sentence)}) }

func (w *wire) receive() (frame, error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(w.Conn, header[:]); err != nil {
		return frame{}, err
	}
	size := binary.BigEndian.Uint32(header[9:])
	if size > protocol.MaxMessage {
		return frame{}, fmt.Errorf("a frame has %d bytes and the limit is %d", size, protocol.MaxMessage)
	}
	f := frame{kind: kind(header[0]), call: binary.BigEndian.Uint64(header[1:]), body: make([]byte, size)}
	_, err := io.ReadFull(w.Conn, f.body)
	return f, err
}
