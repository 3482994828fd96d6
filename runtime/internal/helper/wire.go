//go:build linux

package helper

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/internal/disk/echo"
	"github.com/towline-dev/towline/internal/disk/warm"
)

type op uint8

const (
	opHello op = iota + 1
	opStart
	opKill
	opKillAll
	opSignal
	opPause
	opResume
	opActive
	opStage
	opUnstage
	opListen
	opDial
	opTagOfConnection
	opSocket
	opProcNet
	opEcho
	opHasChildren
	opLeftovers
	opPorts
	opAsker
	opWarm
)

type request struct {
	ID      uint64
	Op      op
	Program Program
	Tags    []Tag
	Pid     int
	Signal  syscall.Signal
	Port    int
	// FromPort is for opTagOfConnection.
	FromPort int
	// Socket is for opSocket.
	Socket SocketKind
	// Mount is for opEcho and opWarm.
	Mount string
	Echo  echo.Step
	Warm  []warm.Step
	// Limited is for opHello, Group for opSignal and SharedNetwork for opDial.
	Limited, Group, SharedNetwork bool
}

// step tells apart the three replies to opStart. Other operations have one.
type step uint8

const (
	answered step = iota
	accepted      // sent before the fork, so its absence proves that nothing ran
	exited
)

type reply struct {
	ID     uint64
	Step   step
	Failed string
	Errno  syscall.Errno

	Pid    int
	Tag    Tag
	Status syscall.WaitStatus
	Active bool
	Shell  string
	Paths  []string
	Env    []string

	Leftovers []Leftover
	Ports     []int

	fds []int
}

// Limits on one message, in bytes. The largest request has a script and an environment.
// The largest reply has an image's environment.
const (
	maxRequest = 8 << 20
	maxReply   = 1 << 20

	headerSize = 4
)

var errTooLarge = errors.New("the message is too large")

// wire carries length-prefixed gob messages, each with any descriptors attached
// to its first byte. Sending is safe for concurrent use; receiving is not.
type wire struct {
	conn                *net.UnixConn
	maxSend, maxReceive int

	in      bytes.Buffer
	decoder *gob.Decoder

	mu      sync.Mutex
	out     bytes.Buffer
	encoder *gob.Encoder
}

func newWire(conn *net.UnixConn, maxSend, maxReceive int) *wire {
	w := &wire{conn: conn, maxSend: maxSend, maxReceive: maxReceive}
	w.decoder = gob.NewDecoder(&w.in)
	w.encoder = gob.NewEncoder(&w.out)
	return w
}

func (w *wire) send(message any, fds ...int) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.out.Reset()
	w.out.Write(make([]byte, headerSize)) // filled in below
	if err := w.encoder.Encode(message); err != nil {
		return err
	}
	frame := w.out.Bytes()
	size := len(frame) - headerSize
	if size > w.maxSend {
		return fmt.Errorf("%w: it has %d bytes, and the limit is %d", errTooLarge, size, w.maxSend)
	}
	binary.BigEndian.PutUint32(frame, uint32(size))
	var rights []byte
	if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}
	n, _, err := w.conn.WriteMsgUnix(frame, rights, nil)
	if err == nil && n < len(frame) {
		_, err = w.conn.Write(frame[n:])
	}
	return err
}

// receive reads one message. The caller owns the descriptors.
func (w *wire) receive(message any) ([]int, error) {
	var header [headerSize]byte
	n, fds, err := readWithDescriptors(w.conn, header[:])
	if err != nil {
		return nil, err
	}
	_, err = io.ReadFull(w.conn, header[n:])
	if err == nil {
		err = w.decode(message, int64(binary.BigEndian.Uint32(header[:])))
	}
	if err != nil {
		CloseAll(fds...)
		return nil, err
	}
	return fds, nil
}

func (w *wire) decode(message any, size int64) error {
	if size > int64(w.maxReceive) {
		return fmt.Errorf("%w: it has %d bytes, and the limit is %d", errTooLarge, size, w.maxReceive)
	}
	w.in.Reset()
	if _, err := io.CopyN(&w.in, w.conn, size); err != nil {
		return err
	}
	return w.decoder.Decode(message)
}
