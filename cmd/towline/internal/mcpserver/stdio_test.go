package mcpserver

import (
	"bufio"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/agentlink/tools"
	"github.com/towline-dev/towline/internal/testkit/testenv"
	"github.com/towline-dev/towline/protocol"
)

// withoutDaemon returns tools whose every call fails.
func withoutDaemon() tools.Set {
	client := agentlink.NewClient(nil)
	client.Close()
	return tools.Set{Client: client}
}

// serve returns the client's ends of two unbuffered pipes, which fail rather than hang.
func serve(t *testing.T) (io.Writer, *bufio.Scanner) {
	in, requests := io.Pipe()
	answers, out := io.Pipe()
	hangUp := func() { in.Close(); answers.Close() }
	limit := time.AfterFunc(testenv.Patience, hangUp)
	t.Cleanup(func() { limit.Stop(); hangUp() })
	go func() { _ = Serve(t.Context(), withoutDaemon(), in, out) }()
	return requests, bufio.NewScanner(answers)
}

func TestABadLineIsAnsweredByItsID(t *testing.T) {
	requests, answers := serve(t)
	huge := strings.Repeat("x", protocol.MaxMessage)
	for _, c := range [][2]string{
		{`{oops`, `"id":null,"error":{"code":-32700`},
		{`[{"jsonrpc":"2.0","id":1,"method":"ping"}]`, `"id":null,"error":{"code":-32600`},
		{`{"id":"a","method":"ping"}`, `"id":"a","error":{"code":-32600`},
		{`{"method":"ping","params":{"id":1,"x":"` + huge + `"},"jsonrpc":"2.0","id":7}`, `"id":7,"error":{"code":-32600`},
		{`{"jsonrpc":"2.0","id":8,"method":"ping"}`, `"id":8,"result"`},
	} {
		if _, err := io.WriteString(requests, c[0]+"\n"); err != nil || !answers.Scan() || !strings.Contains(answers.Text(), c[1]) {
			t.Fatalf("%.60s got %s, %v; want %s", c[0], answers.Text(), err, c[1])
		}
	}
}

func TestAClientMaySendAllBeforeItReads(t *testing.T) {
	const count = 200
	requests, answers := serve(t)
	for id := range count {
		if _, err := fmt.Fprintf(requests, `{"jsonrpc":"2.0","id":%d,"method":"ping"}`+"\n", id); err != nil {
			t.Fatalf("the server stopped reading at request %d", id)
		}
	}
	for id := range count {
		if !answers.Scan() {
			t.Fatalf("only %d answers came", id)
		}
	}
}
