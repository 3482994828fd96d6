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
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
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
)

type request struct {
	ID      uint64
	Op      op
	Program Program
	Tags    []Tag
	Pid     int
	Signal  syscall.Signal
	Port    int
	// Flag is the one boolean argument of an operation; see the Client's methods.
	Flag bool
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
	Flag   bool
	Shell  string
	Paths  []string
	Env    []string

	fds []int
}

const (
	maxFrame = 8 << 20
	maxFDs   = 8
)

// wire carries length-prefixed gob messages, each with any descriptors attached
// to its first byte. Sending is safe for concurrent use; receiving is not.
type wire struct {
	conn *net.UnixConn

	in      bytes.Buffer
	decoder *gob.Decoder
	control []byte

	mu      sync.Mutex
	out     bytes.Buffer
	encoder *gob.Encoder
}

func newWire(conn *net.UnixConn) *wire {
	w := &wire{conn: conn, control: make([]byte, unix.CmsgSpace(4*maxFDs))}
	w.decoder, w.encoder = gob.NewDecoder(&w.in), gob.NewEncoder(&w.out)
	return w
}

func (w *wire) send(message any, fds ...int) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.out.Reset()
	w.out.WriteString("size")
	if err := w.encoder.Encode(message); err != nil {
		return err
	}
	frame := w.out.Bytes()
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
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
	var header [4]byte
	n, controlLen, flags, _, err := w.conn.ReadMsgUnix(header[:], w.control)
	if err != nil {
		return nil, err
	}
	var fds []int
	controls, _ := unix.ParseSocketControlMessage(w.control[:controlLen])
	for _, control := range controls {
		rights, _ := unix.ParseUnixRights(&control)
		fds = append(fds, rights...)
	}
	if flags&unix.MSG_CTRUNC != 0 {
		err = errors.New("descriptors were lost: too many open files")
	} else if _, err = io.ReadFull(w.conn, header[n:]); err == nil {
		err = w.decode(message, binary.BigEndian.Uint32(header[:]))
	}
	if err != nil {
		CloseAll(fds...)
		return nil, err
	}
	return fds, nil
}

func (w *wire) decode(message any, size uint32) error {
	if size > maxFrame {
		return fmt.Errorf("a message of %d bytes is too large", size)
	}
	w.in.Reset()
	if _, err := io.CopyN(&w.in, w.conn, int64(size)); err != nil {
		return err
	}
	return w.decoder.Decode(message)
}

// CloseAll closes descriptors.
func CloseAll(fds ...int) {
	for _, fd := range fds {
		_ = unix.Close(fd)
	}
}

// Conn turns the descriptor of a Unix socket, which it closes, into a connection.
func Conn(fd int) (*net.UnixConn, error) {
	return adopt[*net.UnixConn](fd, net.FileConn)
}

// adopt gives a socket to package net and checks its type. It closes fd.
func adopt[T any, S io.Closer](fd int, open func(*os.File) (S, error)) (typed T, err error) {
	file := os.NewFile(uintptr(fd), "socket")
	defer file.Close()
	socket, err := open(file)
	if err != nil {
		return typed, err
	}
	typed, ok := any(socket).(T)
	if !ok {
		socket.Close()
		return typed, fmt.Errorf("got a %T for a %T", socket, typed)
	}
	return typed, nil
}

// detach returns a descriptor for a file or socket, and closes the original.
func detach(original interface {
	syscall.Conn
	io.Closer
}) (fd int, err error) {
	defer original.Close()
	raw, err := original.SyscallConn()
	if err != nil {
		return -1, err
	}
	controlErr := raw.Control(func(old uintptr) { fd, err = unix.FcntlInt(old, unix.F_DUPFD_CLOEXEC, 0) })
	return fd, errors.Join(controlErr, err)
}
