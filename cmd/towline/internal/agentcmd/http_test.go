package agentcmd

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/towline-dev/towline/internal/testkit/testenv"
)

func TestABodyHasADeadlineAndAnAnswerHasNone(t *testing.T) {
	defer func(usual time.Duration) { readTime = usual }(readTime)
	readTime = 500 * time.Millisecond
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	slow := func(w http.ResponseWriter, r *http.Request) {
		if _, err := io.ReadAll(r.Body); err != nil {
			fmt.Fprint(w, "late body")
			return
		}
		select {
		case <-time.After(time.Second):
			fmt.Fprint(w, "slow answer")
		case <-r.Context().Done():
		}
	}
	ctx, stop := context.WithCancel(t.Context())
	served := make(chan error)
	go func() { served <- serveHTTP(ctx, listener, http.HandlerFunc(slow)) }()
	for body, want := range map[string]string{"a": "late body", "ab": "slow answer"} {
		conn, err := net.Dial("tcp", listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		_ = conn.SetDeadline(time.Now().Add(testenv.Patience))
		fmt.Fprint(conn, "POST / HTTP/1.0\r\nContent-Length: 2\r\n\r\n", body)
		if answer, err := io.ReadAll(conn); !strings.HasSuffix(string(answer), want) {
			t.Errorf("got %q, %v; want %s", answer, err, want)
		}
		conn.Close()
	}
	stop()
	if err := <-served; err != nil {
		t.Error(err)
	}
}
