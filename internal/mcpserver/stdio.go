package mcpserver

import (
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/towline-dev/towline/internal/jsonl"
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

	mu         sync.Mutex
	out        io.Writer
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
func (s *stdio) Close() error      { s.close(); return nil }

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
		message, err := jsonrpc.DecodeMessage(line.Text)
		if err == nil && line.Size <= protocol.MaxMessage {
			if req, ok := message.(*jsonrpc.Request); ok && req.IsCall() {
				s.mu.Lock()
				s.unanswered[req.ID] = true
				s.mu.Unlock()
			}
			return message, nil
		}
		const refusal = `{"jsonrpc":"2.0","id":null,"error":{"code":%d,"message":"each line must be one JSON-RPC 2.0 message of up to %d bytes"}}`
		if err := s.writeLine(fmt.Appendf(nil, refusal, jsonrpc.CodeParseError, protocol.MaxMessage), jsonrpc.ID{}); err != nil {
			return nil, err
		}
	}
}

func (s *stdio) awaitAnswers() {
	for limit := time.After(lastCalls); ; {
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
	s.mu.Lock()
	defer s.mu.Unlock()
	_, err := s.out.Write(append(line, '\n'))
	delete(s.unanswered, answers)
	select {
	case s.answered <- struct{}{}:
	default:
	}
	return err
}
