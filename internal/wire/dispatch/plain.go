package dispatch

import (
	"bytes"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/towline-dev/towline/internal/wire/link"
	"github.com/towline-dev/towline/internal/wire/realtime"
	"github.com/towline-dev/towline/protocol"
)

// In plain mode a result is one broadcast, so output has smaller defaults.
const (
	plainOutput = 64 << 10  // of each stream of shell.exec
	plainRead   = 32 << 10  // of proc.read and net.read; it fits however it is escaped
	plainSearch = 128 << 10 // of fs.grep and fs.glob
)

// plainServer answers requests that are JSON broadcasts. It is a link.Endpoint.
type plainServer struct {
	link.Meter
	dispatcher *Dispatcher
	room       atomic.Int64 // for a result, by the project's plan
	payload    link.PayloadCap
	// slots bounds the goroutines that a flood can start. Without one, a request is dropped.
	slots chan struct{}

	mu      sync.Mutex
	channel link.Channel  // nil while down
	up      chan struct{} // closed when channel is set, or the server closes
	closed  bool
}

func newPlainServer(d *Dispatcher) *plainServer {
	s := &plainServer{dispatcher: d, slots: make(chan struct{}, 4*MaxRunning), up: make(chan struct{})}
	s.room.Store(int64(link.Free.PlainRoom(false)))
	return s
}

func (s *plainServer) Up(channel link.Channel, _ bool) { s.set(channel, false) }
func (s *plainServer) Down(error)                      { s.set(nil, false) }
func (s *plainServer) Shrink()                         { s.payload.Shrink() }

func (s *plainServer) set(channel link.Channel, closed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed {
		close(s.up)
		s.channel, s.closed, s.up = channel, closed, make(chan struct{})
	}
}

// Close gives the results of a closed dispatcher a moment to leave.
func (s *plainServer) Close() {
	for deadline := time.Now().Add(time.Second); len(s.slots) > 0 && time.Now().Before(deadline); {
		time.Sleep(2 * time.Millisecond)
	}
	s.set(nil, true)
}

func (s *plainServer) Receive(message realtime.Message) {
	if message.Event != link.PlainRequest {
		return
	}
	s.Count(2, len(message.Payload))
	select {
	case s.slots <- struct{}{}:
	default:
		return
	}
	data := bytes.Clone(message.Payload)
	go func() {
		defer func() { <-s.slots }()
		if answer := s.answer(data); answer != nil {
			s.send(answer)
		}
	}()
}

func (s *plainServer) answer(data []byte) []byte {
	req := new(protocol.Request)
	var result *protocol.Result
	if err := req.UnmarshalJSON(data); err != nil {
		result = s.dispatcher.refuse(req, err)
	} else {
		setPlainDefaults(req)
		result = s.dispatcher.do(context.Background(), req, arrival{remote: true, broadcast: true})
	}
	if result == nil {
		return nil
	}
	return fit(req, result, s.payload.Apply(int(s.room.Load())))
}

// send waits a while for a channel that is down, since a simple client never asks twice.
func (s *plainServer) send(answer []byte) {
	ctx, cancel := context.WithTimeout(context.Background(), link.MaxLife)
	defer cancel()
	for {
		s.mu.Lock()
		channel, changed, closed := s.channel, s.up, s.closed
		s.mu.Unlock()
		if closed {
			return
		}
		if channel != nil && channel.SendJSON(ctx, link.PlainResult, answer) == nil {
			s.Count(2, len(answer))
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

func setPlainDefaults(req *protocol.Request) {
	switch {
	case req == nil:
		return
	case req.Type == protocol.OpExec && req.Limit == 0:
		req.Limit = plainOutput
	case (req.Type == protocol.OpProcRead || req.Type == protocol.OpNetRead) && req.Length == 0:
		req.Length = plainRead
	case (req.Type == protocol.OpGrep || req.Type == protocol.OpGlob) && req.Length == 0:
		req.Length = plainSearch
	}
	for _, step := range req.Requests {
		setPlainDefaults(step)
	}
}

// fit returns result as JSON of at most room bytes, or else says why it cannot.
func fit(req *protocol.Request, result *protocol.Result, room int) []byte {
	data, err := result.MarshalJSON()
	// A command cannot be run again for less output, so its output is cut instead.
	for req.Type == protocol.OpExec && len(data) > room && len(result.Stdout)+len(result.Stderr) > 1<<10 {
		if !result.Truncated {
			result.Truncated, result.StdoutSize, result.StderrSize = true, int64(len(result.Stdout)), int64(len(result.Stderr))
		}
		keep := min(max(len(result.Stdout), len(result.Stderr)), room) / 2
		result.Stdout, result.Stderr = keepEnds(result.Stdout, keep), keepEnds(result.Stderr, keep)
		data, err = result.MarshalJSON()
	}
	if err == nil && len(data) > room {
		advice := `ask for less, with a lower "limit", "length" or "depth" or a smaller batch`
		if req.Type == protocol.OpRead {
			advice = `read the file in ranges, with "offset" and a "length" of 131072 or less`
		}
		err = protocol.Errorf(protocol.TooLarge, "the result has %d bytes and plain mode carries %d; %s", len(data), room, advice)
	}
	if err != nil {
		failure := unsendable(req, result, err)
		failure.Size = result.Size
		data, _ = failure.MarshalJSON()
	}
	return data
}

// keepEnds returns about size bytes from the two ends of output, in whole characters.
func keepEnds(output []byte, size int) []byte {
	if len(output) <= size {
		return output
	}
	head, tail := size/2, len(output)-size/2
	for i := 1; i < utf8.UTFMax && !utf8.RuneStart(output[head]); i++ {
		head--
	}
	for i := 1; i < utf8.UTFMax && !utf8.RuneStart(output[tail]); i++ {
		tail++
	}
	return slices.Concat(output[:head], []byte("\n[...]\n"), output[tail:])
}
