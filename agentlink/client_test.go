package agentlink

import (
	"context"
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/towline-dev/towline/protocol"
)

type answerFunc func(context.Context, *protocol.Request) *protocol.Result

func (f answerFunc) Do(ctx context.Context, req *protocol.Request) *protocol.Result {
	return f(ctx, req)
}

func TestDoNamesAndLabelsACopy(t *testing.T) {
	var seen *protocol.Request
	client := NewClient(answerFunc(func(_ context.Context, req *protocol.Request) *protocol.Result {
		seen = req
		return &protocol.Result{OK: true}
	}))
	ctx := WithRequestID(WithTask(t.Context(), "fix"), "chat", "call_0")
	for _, c := range []struct {
		req             protocol.Request
		id, scope, task string // an empty id stands for a random one
	}{
		{protocol.Request{Type: protocol.OpMkdir, Path: "a"}, "call_0", "chat", "fix"},
		{protocol.Request{Type: protocol.OpRead, Path: "a"}, "", "chat", "fix"},
		{protocol.Request{Type: protocol.OpChangesUndo}, "call_0", "chat", ""},
		{protocol.Request{Type: protocol.OpChangesDiff}, "", "chat", ""},
		{protocol.Request{Type: protocol.OpMkdir, Path: "a", ID: "i", Scope: "s", Task: "t"}, "i", "s", "t"},
	} {
		original := c.req
		if _, err := client.Do(ctx, &c.req); err != nil || !reflect.DeepEqual(c.req, original) {
			t.Fatalf("%+v became %+v: %v", original, c.req, err)
		}
		if (seen.ID != c.id && (c.id != "" || len(seen.ID) < 20)) || seen.Scope != c.scope || seen.Task != c.task {
			t.Errorf("%s was sent as %q in %q for %q", c.req.Type, seen.ID, seen.Scope, seen.Task)
		}
	}
}

func TestDoLeavesAStuckHandlerBehind(t *testing.T) {
	started, release, content := make(chan struct{}), make(chan struct{}), make(chan string)
	client := NewClient(answerFunc(func(_ context.Context, req *protocol.Request) *protocol.Result {
		started <- struct{}{}
		<-release
		content <- string(req.Content)
		return &protocol.Result{OK: true}
	}))
	ctx, cancel := context.WithCancel(t.Context())
	go func() { <-started; cancel(); <-started; client.Close() }()
	req := &protocol.Request{Type: protocol.OpWrite, Path: "a", Content: []byte("mine")}
	_, canceled := client.Do(ctx, req)
	_, closed := client.Do(t.Context(), req)
	clear(req.Content)
	close(release)
	if first, second := <-content, <-content; !errors.Is(canceled, context.Canceled) || closed != ErrClosed ||
		first != "mine" || second != "mine" {
		t.Errorf("got %v and %v, and the handler saw %q and %q", canceled, closed, first, second)
	}
}

func TestHubRefusesWhatItCannotHonour(t *testing.T) {
	text, err := Mint(PairingConfig{URL: "https://relay.test", Key: "sb_publishable_example"})
	if err != nil {
		t.Fatal(err)
	}
	hub := NewHub()
	want := func(cause, text string, options ...Option) {
		t.Helper()
		if _, err := hub.Open(text, options...); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
	want("cut short", text[:len(text)-5])
	want("NewHub", text, WithPlan(ProPlan))
	want("private channel", text, WithPlain())
	hub.Close()
	want("closed", text)
}
