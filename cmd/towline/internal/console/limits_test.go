//go:build linux

package console

import (
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/internal/testkit/testenv"
)

func TestACallWhoseBodyStallsIsDropped(t *testing.T) {
	defer func(usual time.Duration) { readTime = usual }(readTime)
	readTime = 500 * time.Millisecond
	r := start(t, daemon.Config{}, nil)
	conn, err := net.Dial("tcp", r.console.Address())
	must(t, err)
	defer conn.Close()
	must(t, conn.SetDeadline(time.Now().Add(testenv.Patience)))
	const head = "POST /%s/api/pause HTTP/1.0\r\nHost: localhost\r\nOrigin: http://localhost\r\nContent-Length: 2\r\n\r\n"
	fmt.Fprintf(conn, head+"{", r.console.token)
	if answer, err := io.ReadAll(conn); err != nil || !strings.Contains(string(answer), "timeout") {
		t.Errorf("got %q, %v", answer, err)
	}
}
