//go:build linux

package owner

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"github.com/towline-dev/towline/internal/state/session"
)

// The socket lies in the session's directory, which only the owner can enter
// and no sandbox sees. It speaks gob because JSON would spoil file names that
// are not UTF-8.
const (
	socketName  = "control.sock"
	maxRequest  = 16 << 20
	readTimeout = 10 * time.Second
)

type answer struct {
	Reply Reply
	Err   string
}

// viaDirectory gives use a short name for the socket, whose real path may be
// longer than the 108 bytes that an address holds.
func viaDirectory[T any](s session.Session, use func(network string, address *net.UnixAddr) (T, error)) (result T, err error) {
	dir, err := os.Open(s.Path("."))
	if err != nil {
		return result, err
	}
	defer dir.Close()
	return use("unix", &net.UnixAddr{Net: "unix", Name: fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), socketName)})
}

// Serve answers the owner's commands until stop is called, which waits for
// them. The caller must hold the session's lock.
func Serve(s session.Session, handle func(Request) (Reply, error)) (stop func(), err error) {
	os.Remove(s.Path(socketName)) // left by a daemon that was killed
	listener, err := viaDirectory(s, net.ListenUnix)
	if err != nil {
		return nil, fmt.Errorf("opening the control socket: %w", err)
	}
	listener.SetUnlinkOnClose(false)
	if err := os.Chmod(s.Path(socketName), 0o600); err != nil {
		listener.Close()
		return nil, err
	}
	var serving sync.WaitGroup
	serving.Go(func() {
		for {
			conn, err := listener.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			} else if err != nil {
				time.Sleep(100 * time.Millisecond) // out of descriptors, for now
				continue
			}
			serving.Go(func() { answerOne(conn, handle) })
		}
	})
	return func() {
		os.Remove(s.Path(socketName))
		listener.Close()
		serving.Wait()
	}, nil
}

func answerOne(conn net.Conn, handle func(Request) (Reply, error)) {
	defer conn.Close()
	_ = conn.SetReadDeadline(time.Now().Add(readTimeout))
	var req Request
	if gob.NewDecoder(io.LimitReader(conn, maxRequest)).Decode(&req) != nil {
		return
	}
	reply, err := handle(req)
	out := answer{Reply: reply}
	if err != nil {
		out.Err = err.Error()
	}
	_ = conn.SetWriteDeadline(time.Now().Add(readTimeout))
	_ = gob.NewEncoder(conn).Encode(out) // the command has gone if this fails
}

// Do carries out req on a session, whether or not its daemon runs.
func Do(ctx context.Context, s session.Session, req Request) (Reply, error) {
	// The lock is held with no socket to show for it while a daemon starts or
	// stops, and while another of the owner's commands works directly.
	const patience = 30 * time.Second
	for deadline := time.Now().Add(patience); ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		conn, err := viaDirectory(s, func(network string, address *net.UnixAddr) (*net.UnixConn, error) {
			return net.DialUnix(network, nil, address)
		})
		if err == nil {
			return ask(ctx, conn, req)
		}
		reply, err := direct(s, req)
		if !errors.Is(err, session.ErrRunning) || time.Now().After(deadline) {
			return reply, err
		}
	}
	return Reply{}, ctx.Err()
}

func ask(ctx context.Context, conn net.Conn, req Request) (Reply, error) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	var in answer
	err := gob.NewEncoder(conn).Encode(req)
	if err == nil {
		err = gob.NewDecoder(conn).Decode(&in)
	}
	switch {
	case err != nil:
		return Reply{}, fmt.Errorf("the daemon did not answer; `towline diff` shows where things stand: %w", err)
	case in.Err != "":
		return in.Reply, errors.New(in.Err)
	}
	return in.Reply, nil
}
