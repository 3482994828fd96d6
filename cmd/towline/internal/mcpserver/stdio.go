package mcpserver

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/towline-dev/towline/cmd/towline/internal/jsonl"
	"github.com/towline-dev/towline/internal/lazy"
	"github.com/towline-dev/towline/protocol"
)

// lastCalls is how long calls may still run once the input has ended.
const lastCalls = 30 * time.Second

// stdio is a transport on a pair of streams. The SDK's own ends the session at
// a bad line, and drops the answers to requests that were piped in.
type stdio struct {
	in    io.Reader
	lines <-chan jsonl.Line
	open  context.Context
	close context.CancelFunc

	// A client that sends all before it reads must not stop Read, so writing has its own lock.
	writing sync.Mutex
	out     io.Writer

	mu         sync.Mutex
	unanswered map[jsonrpc.ID]bool
	answered   chan struct{} // has room for one signal
}

func (s *stdio) Connect(ctx context.Context) (mcp.Connection, error) {
	s.open, s.close = context.WithCancel(ctx)
	s.lines = jsonl.Read(s.open, s.in, protocol.MaxMessage)
	s.unanswered, s.answered = map[jsonrpc.ID]bool{}, make(chan struct{}, 1)
	return s, nil
}

func (s *stdio) SessionID() string { return "" }

func (s *stdio) Close() error {
	s.close()
	return nil
}

func (s *stdio) Read(context.Context) (jsonrpc.Message, error) {
	for {
		var line jsonl.Line
		select {
		case line = <-s.lines:
		case <-s.open.Done():
			return nil, io.EOF
		}
		if line.Err != nil {
			s.awaitAnswers()
			return nil, line.Err
		}
		if message, ok := decode(line); ok {
			if req, ok := message.(*jsonrpc.Request); ok && req.IsCall() {
				s.mu.Lock()
				s.unanswered[req.ID] = true
				s.mu.Unlock()
			}
			return message, nil
		}
		if err := s.writeLine(refusal(line), jsonrpc.ID{}); err != nil {
			return nil, err
		}
	}
}

func decode(line jsonl.Line) (jsonrpc.Message, bool) {
	if line.Size > protocol.MaxMessage || tooComplex(line.Text) {
		return nil, false
	}
	message, err := jsonrpc.DecodeMessage(line.Text)
	return message, err == nil
}

const simpleID = `"id"\s*:\s*(0|[1-9]\d{0,14}|"[\w .:-]{1,256}")\s*`

// outerID finds a message's id where clients write it: among the first members, or last.
var outerID = lazy.Regexp(`^\s*\{[^{\[]*?` + simpleID + `[,}]|` + simpleID + `\}\s*$`)

// refusal answers a bad line, by its id if it has one, or the client would wait for ever.
func refusal(line jsonl.Line) []byte {
	id, code := "null", jsonrpc.CodeParseError
	if line.Size > protocol.MaxMessage || tooComplex(line.Text) || json.Valid(line.Text) {
		code = jsonrpc.CodeInvalidRequest
		if found := outerID().FindSubmatch(jsonl.Ends(line.Text)); found != nil {
			id = string(found[1]) + string(found[2])
		}
	}
	const form = `{"jsonrpc":"2.0","id":%s,"error":{"code":%d,"message":"%s"}}`
	message := "each line must be one JSON-RPC 2.0 message, not a batch, of " + limitsText
	return fmt.Appendf(nil, form, id, code, message)
}

func (s *stdio) awaitAnswers() {
	limit := time.After(lastCalls)
	for {
		s.mu.Lock()
		left := len(s.unanswered)
		s.mu.Unlock()
		if left == 0 {
			return
		}
		select {
		case <-s.answered:
		case <-limit:
			return
		case <-s.open.Done():
			return
		}
	}
}

func (s *stdio) Write(_ context.Context, message jsonrpc.Message) error {
	line, err := jsonrpc.EncodeMessage(message)
	if err != nil {
		return err
	}
	var answers jsonrpc.ID
	if res, ok := message.(*jsonrpc.Response); ok {
		answers = res.ID
	}
	return s.writeLine(line, answers)
}

func (s *stdio) writeLine(line []byte, answers jsonrpc.ID) error {
	s.writing.Lock()
	_, err := s.out.Write(append(line, '\n'))
	s.writing.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.unanswered, answers)
	select {
	case s.answered <- struct{}{}:
	default:
	}
	return err
}
