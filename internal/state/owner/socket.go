//go:build linux

package owner

import (
	"bytes"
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

// The socket speaks gob, because JSON would spoil file names that are not UTF-8.
const socketName = "control.sock"

const (
	// maxRequest is twice what Linux usually lets a command line hold.
	maxRequest = 4 << 20
	// maxConnections bounds the commands served at once. The rest wait their turn.
	maxConnections = 32
	// transferTimeout bounds the sending of a request, and of a reply.
	transferTimeout = 10 * time.Second
)

// patienceFor is how long a command waits for the daemon's reply, so that a
// daemon that hangs is reported.
func patienceFor(verb Verb) time.Duration {
	switch verb {
	case Status, Decide, Explain:
		return 20 * time.Second
	case Pause, Resume, Revoke:
		return 2 * time.Minute
	}
	return time.Hour // it takes as long as the changes are large
}

type answer struct {
	Reply Reply
	Err   string
}

// Serve answers the owner's commands until stop is called, which waits for
// them. The caller must hold the session's lock.
func Serve(s session.Session, handle func(Request) (Reply, error)) (stop func(), err error) {
	listener, err := s.Listen(socketName)
	if err != nil {
		return nil, fmt.Errorf("opening the control socket: %w", err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	slots := make(chan struct{}, maxConnections)
	serving.Go(func() {
		for {
			conn, err := listener.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			}
			if err != nil {
				time.Sleep(100 * time.Millisecond) // out of descriptors, for now
				continue
			}
			slots <- struct{}{}
			serving.Go(func() {
				defer func() { <-slots }()
				answerOne(ctx, conn, handle)
			})
		}
	})
	return func() {
		os.Remove(s.Path(socketName))
		listener.Close()
		cancel()
		serving.Wait()
	}, nil
}

func answerOne(ctx context.Context, conn net.Conn, handle func(Request) (Reply, error)) {
	defer conn.Close()
	var out answer
	req, err := receive(ctx, conn)
	if err == nil {
		out.Reply, err = handle(req)
	}
	if err != nil {
		out.Err = err.Error()
	}
	_ = conn.SetWriteDeadline(time.Now().Add(transferTimeout))
	_ = gob.NewEncoder(conn).Encode(out) // the command has gone if this fails
}

// receive gives up when ctx ends, so that a silent client cannot delay the daemon's exit.
func receive(ctx context.Context, conn net.Conn) (Request, error) {
	_ = conn.SetReadDeadline(time.Now().Add(transferTimeout))
	stop := context.AfterFunc(ctx, func() { _ = conn.SetReadDeadline(time.Now()) })
	defer stop()
	var req Request
	if err := gob.NewDecoder(io.LimitReader(conn, maxRequest)).Decode(&req); err != nil {
		return req, fmt.Errorf("the daemon did not get the whole command, and did nothing: %w", err)
	}
	return req, nil
}

// Do carries out req on a session, whether or not its daemon runs.
func Do(ctx context.Context, s session.Session, req Request) (Reply, error) {
	// The lock is held with no socket to show for it while a daemon starts or
	// stops, and while another of the owner's commands works directly.
	const patience = 30 * time.Second
	for deadline := time.Now().Add(patience); ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		conn, err := s.Dial(socketName)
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
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(req); err != nil {
		return Reply{}, err
	}
	if encoded.Len() > maxRequest {
		return Reply{}, fmt.Errorf("the command has %d bytes and the limit is %d; name a directory, or fewer paths",
			encoded.Len(), maxRequest)
	}
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	defer stop()
	patience := patienceFor(req.Verb)
	_ = conn.SetDeadline(time.Now().Add(patience))
	var in answer
	_, err := encoded.WriteTo(conn)
	if err == nil {
		err = gob.NewDecoder(conn).Decode(&in)
	}
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return Reply{}, fmt.Errorf("the daemon did not answer within %v; it may be suspended or stuck", patience)
	case err != nil:
		return Reply{}, fmt.Errorf("the daemon did not answer; `towline diff` shows where things stand: %w", err)
	case in.Err != "":
		return in.Reply, errors.New(in.Err)
	}
	return in.Reply, nil
}
