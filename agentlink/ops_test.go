//go:build linux

package agentlink_test

import (
	"context"
	"os"
	"slices"
	"sync"
	"testing"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/internal/testkit/localtest"
	"github.com/towline-dev/towline/protocol"
)

func TestMain(m *testing.M) {
	daemon.Init()
	os.Exit(m.Run())
}

// sandbox gives the examples a small project, in place of Connect and an owner.
func sandbox() (ctx context.Context, client *agentlink.Client, stop func()) {
	box, stop := localtest.Example(localtest.Files{"README.md": "# Greeter\n", "src/greet.sh": "echo Hello\n",
		".env": "KEY=made-up\n"})
	return context.Background(), box.Client, stop
}

// exchangeLog stands between a client and a real daemon, and notes what passes.
type exchangeLog struct {
	daemon *agentlink.Client

	mu        sync.Mutex
	exchanges []exchange
}

type exchange struct {
	req *protocol.Request
	res *protocol.Result
}

func logged(t *testing.T, daemon *agentlink.Client) (*agentlink.Client, *exchangeLog) {
	log := &exchangeLog{daemon: daemon}
	client := agentlink.NewClient(log)
	t.Cleanup(func() { client.Close() })
	return client, log
}

func (l *exchangeLog) Do(ctx context.Context, req *protocol.Request) *protocol.Result {
	res, err := l.daemon.Do(ctx, req)
	if res == nil {
		res = protocol.Failure(req.ID, err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.exchanges = append(l.exchanges, exchange{req, res})
	return res
}

// take returns and forgets the exchanges of one operation.
func (l *exchangeLog) take(op string) []exchange {
	l.mu.Lock()
	defer l.mu.Unlock()
	other := func(e exchange) bool { return e.req.Type != op }
	taken := slices.DeleteFunc(slices.Clone(l.exchanges), other)
	l.exchanges = slices.DeleteFunc(l.exchanges, func(e exchange) bool { return !other(e) })
	return taken
}

// succeeds returns a function that fails the test if its last argument is an error.
func succeeds(t *testing.T) func(any, error) {
	return func(_ any, err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
}
