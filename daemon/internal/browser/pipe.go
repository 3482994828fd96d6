//go:build linux

package browser

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/target"

	"github.com/towline-dev/towline/daemon/internal/family"
	"github.com/towline-dev/towline/protocol"
)

// A message beyond either limit is skipped, and fails the call that it answers. Values are limited
// as well as bytes because "{}," can decode into hundreds of bytes.
const (
	maxMessage = 16 << 20
	maxValues  = 20_000
)

var errTooLarge = protocol.Errorf(protocol.TooLarge,
	"the browser's answer has over %d MiB or %d values; ask for less", maxMessage>>20, maxValues)

// A pipe carries DevTools messages, which are JSON with a zero byte after each. Package cdproto defines
// them. Its companion chromedp is not used to carry them, because it keeps whatever a browser sends.
type pipe struct {
	conn     io.ReadWriteCloser
	outgoing chan []byte
	// alive ends when the pipe breaks, and its cause says why.
	alive   context.Context
	fail    context.CancelCauseFunc
	running sync.WaitGroup

	mu      sync.Mutex
	lastID  int64
	waiting map[int64]chan message
}

type message struct {
	ID      int64            `json:"id,omitzero"`
	Session target.SessionID `json:"sessionId,omitzero"`
	Method  string           `json:"method,omitzero"`
	Params  json.RawMessage  `json:"params,omitzero"`
	Result  json.RawMessage  `json:"result,omitzero"`
	Error   *refusal         `json:"error,omitzero"`

	skipped bool
}

// A refusal is the browser's own error. Most mean that a document went away in the middle of a call.
type refusal struct {
	Message string `json:"message"`
}

func (r *refusal) Error() string { return family.Cut(r.Message, maxText) }

func isRefusal(err error) bool {
	_, refused := errors.AsType[*refusal](err)
	return refused
}

var errPipeClosed = errors.New("it closed the connection")

func newPipe(conn io.ReadWriteCloser) *pipe {
	p := &pipe{conn: conn, outgoing: make(chan []byte), waiting: map[int64]chan message{}}
	p.alive, p.fail = context.WithCancelCause(context.Background())
	return p
}

// start passes each event to onEvent, in order. It must not wait for an answer.
func (p *pipe) start(onEvent func(message)) {
	p.running.Go(func() { p.fail(p.read(onEvent)) })
	p.running.Go(func() { p.fail(p.write()) })
}

func (p *pipe) close() {
	p.fail(errors.New("it was closed"))
	p.conn.Close()
	p.running.Wait()
}

func (p *pipe) write() error {
	for {
		select {
		case data := <-p.outgoing:
			if _, err := p.conn.Write(data); err != nil {
				return errPipeClosed
			}
		case <-p.alive.Done():
			return nil
		}
	}
}

func (p *pipe) read(onEvent func(message)) (err error) {
	// No message may end the daemon, even one that finds a mistake in a handler.
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("one of its messages met a bug in Towline (%v)", value)
		}
	}()
	reader := bufio.NewReaderSize(p.conn, 64<<10)
	for p.alive.Err() == nil {
		m, err := readMessage(reader)
		if err != nil {
			return err
		}
		if m.ID == 0 {
			onEvent(m)
			continue
		}
		p.mu.Lock()
		answer := p.waiting[m.ID]
		delete(p.waiting, m.ID)
		p.mu.Unlock()
		if answer != nil {
			answer <- m
		}
	}
	return nil
}

func readMessage(reader *bufio.Reader) (m message, err error) {
	var data []byte
	for more := true; more; {
		part, err := reader.ReadSlice(0)
		more = errors.Is(err, bufio.ErrBufferFull)
		if err != nil && !more {
			return m, errPipeClosed
		}
		m.skipped = m.skipped || len(data)+len(part) > maxMessage
		if !m.skipped {
			data = append(data, part...)
		}
	}
	if m.skipped || countValues(data) > maxValues {
		m.skipped = true
		_, _ = fmt.Sscanf(string(data[:32]), `{"id":%d`, &m.ID) // an event has none
		return m, nil
	}
	if err := json.Unmarshal(data[:len(data)-1], &m); err != nil {
		return m, errors.New("it does not speak the DevTools protocol")
	}
	return m, nil
}

// countValues returns an upper bound of the values within some JSON.
func countValues(data []byte) (count int) {
	inString := false
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case c == '"':
			inString = !inString
		case c == '\\':
			i++
		case !inString && (c == ',' || c == '[' || c == '{'):
			count++
		}
	}
	return count
}

// A session addresses one tab, or with no id the browser itself.
type session struct {
	*pipe
	id target.SessionID
}

// send passes on a command. Its answer goes to the channel, unless that is nil.
func (s session) send(ctx context.Context, method string, params any, answer chan message) (id int64, err error) {
	s.mu.Lock()
	s.lastID++
	id = s.lastID
	if answer != nil {
		s.waiting[id] = answer
	}
	s.mu.Unlock()
	encoded, err := json.Marshal(params)
	if err != nil {
		return id, err
	}
	data, err := json.Marshal(message{ID: id, Session: s.id, Method: method, Params: encoded})
	if err != nil {
		return id, err
	}
	select {
	case s.outgoing <- append(data, 0):
		return id, nil
	case <-s.alive.Done():
		return id, errLost
	case <-ctx.Done():
		return id, context.Cause(ctx)
	}
}

// errLost means that the pipe has broken.
var errLost = errors.New("the browser is gone")

// call runs a command and returns its result, in which any pointer may be nil.
func call[P, R any](ctx context.Context, s session, command cdp.Command[P, R], params P) (result R, err error) {
	answer := make(chan message, 1)
	id, err := s.send(ctx, command.Method, params, answer)
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.waiting, id)
	}()
	if err != nil {
		return result, err
	}
	select {
	case m := <-answer:
		err = m.decodeResult(&result)
		return result, err
	case <-s.alive.Done():
		return result, errLost
	case <-ctx.Done():
		return result, context.Cause(ctx)
	}
}

func (m message) decodeResult(into any) error {
	switch {
	case m.skipped:
		return errTooLarge
	case m.Error != nil:
		return m.Error
	case json.Unmarshal(m.Result, into) != nil:
		return errMalformed
	}
	return nil
}

var errMalformed = &refusal{"its answer makes no sense"}

// do is call for a command whose result does not matter.
func do[P, R any](ctx context.Context, s session, command cdp.Command[P, R], params P) error {
	_, err := call(ctx, s, command, params)
	return err
}

// post sends a command and awaits no answer. If the pipe has broken, the next call says so.
func post[P, R any](ctx context.Context, s session, command cdp.Command[P, R], params P) {
	_, _ = s.send(ctx, command.Method, params, nil)
}
