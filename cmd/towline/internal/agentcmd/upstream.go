package agentcmd

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"io"
	"sync"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/cmd/towline/internal/jsonl"
	"github.com/towline-dev/towline/protocol"
)

// runUpstream is run for a parent that has its own way to the daemon, but one too old for the tools.
// What they send is printed among the results, and the parent answers it among the requests.
func (c *caller) runUpstream(ctx context.Context, in io.Reader, out io.Writer) error {
	parent := &upstream{out: out}
	client := agentlink.NewClient(parent)
	defer client.Close()
	requests, sorted := io.Pipe()
	defer requests.Close()
	go func() { sorted.CloseWithError(parent.sort(ctx, in, sorted)) }()
	return c.run(ctx, client, requests, parent)
}

// upstream is the parent process as an [agentlink.Handler].
type upstream struct {
	waiting sync.Map // a chan *protocol.Result for each request's id

	mu  sync.Mutex
	out io.Writer
}

// Write sends one whole line.
func (u *upstream) Write(line []byte) (int, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.out.Write(line)
}

func (u *upstream) send(req *protocol.Request) error {
	line, err := req.MarshalJSON()
	if err != nil {
		return err
	}
	_, err = u.Write(append(line, '\n'))
	return err
}

// Do implements [agentlink.Handler].
func (u *upstream) Do(ctx context.Context, req *protocol.Request) *protocol.Result {
	answer := make(chan *protocol.Result, 1)
	u.waiting.Store(req.ID, answer)
	defer u.waiting.Delete(req.ID)
	if err := u.send(req); err != nil {
		return protocol.Failure(req.ID, err)
	}
	select {
	case result := <-answer:
		return result
	case <-ctx.Done():
		// If this fails the parent is gone, and its requests with it.
		_ = u.send(&protocol.Request{Type: protocol.OpCancel, ID: rand.Text(), Scope: req.Scope, Target: req.ID})
		return protocol.Failure(req.ID, protocol.Errorf(protocol.Canceled, "the request was canceled"))
	}
}

// sort gives each result to the request that waits for it, and copies all other lines to requests.
func (u *upstream) sort(ctx context.Context, in io.Reader, requests io.Writer) error {
	lines := jsonl.Read(ctx, in, protocol.MaxMessage)
	for {
		var line jsonl.Line
		select {
		case line = <-lines:
		case <-ctx.Done():
			return ctx.Err()
		}
		if line.Err != nil {
			return line.Err
		}
		var head struct{ Type, ID string }
		if json.Unmarshal(line.Text, &head) != nil || head.Type != "result" {
			if _, err := requests.Write(append(line.Text, '\n')); err != nil {
				return err
			}
			continue
		}
		result := new(protocol.Result)
		if err := result.UnmarshalJSON(line.Text); err != nil {
			result = protocol.Failure(head.ID, err)
		}
		answer, waits := u.waiting.LoadAndDelete(head.ID)
		if waits {
			answer.(chan *protocol.Result) <- result
		}
	}
}
