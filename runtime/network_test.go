//go:build linux

package runtime

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// hostServer starts an HTTP server on the host's loopback, and returns its port.
func (f *fixture) hostServer() int {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter,
		_ *http.Request) {
		fmt.Fprint(w, "from the host")
	}))
	f.Cleanup(server.Close)
	return server.Listener.Addr().(*net.TCPAddr).Port
}

// expectDial starts a server in the sandbox, and checks that Dial reaches it.
func (f *fixture) expectDial(address string) {
	f.Helper()
	p := f.spawn(ProcessConfig{Script: `exec python3 -c "
import socket
server = socket.create_server(('` + address + `', 0))
print(server.getsockname()[1], flush=True)
conn, _ = server.accept()
conn.sendall(conn.makefile('rb').read().upper())"`})
	f.awaitOutput(p.Output(), "\n")
	port, err := strconv.Atoi(strings.TrimSpace(string(p.Output().View(100).Stdout)))
	f.must(err)
	conn, err := f.Dial(f.ctx(), port)
	f.must(err)
	defer conn.Close()
	fmt.Fprint(conn, "ping")
	f.must(conn.CloseWrite())
	if answer, err := io.ReadAll(conn); string(answer) != "PING" {
		f.Errorf("the server on %s answered %q, %v", address, answer, err)
	}
}

func (f *fixture) expectNoDial(port int) {
	f.Helper()
	if _, err := f.Dial(f.ctx(), port); !errors.Is(err, syscall.ECONNREFUSED) {
		f.Errorf("dialling the host's port gave %v", err)
	}
}

func testDial(f *fixture) {
	f.expectDial("localhost")
	port := f.hostServer()
	f.expectNoDial(port)
	const couldNotConnect = 7
	if got := f.run(fmt.Sprintf("curl -s http://127.0.0.1:%d", port)); got.Code != couldNotConnect {
		f.Errorf("a command that called the host's listener gave %+v", got)
	}
	if _, err := f.Dial(f.ctx(), 70000); !errors.Is(err, ErrInvalid) {
		f.Errorf("an impossible port gave %v", err)
	}
}

func testHostNetwork(f *fixture) {
	f.config.Network = NetworkHost
	f.start()
	port := f.hostServer()
	f.expect(f.Sandbox, fmt.Sprintf("curl -s --noproxy '*' http://127.0.0.1:%d", port), "from the host")
	f.expectNoDial(port)
	f.expectDial("127.0.0.1")

	name := fmt.Sprint("towline-test-", port)
	abstract, err := net.Listen("unix", "@"+name)
	f.must(err)
	defer abstract.Close()
	got := f.run(`python3 -c "import socket; socket.socket(socket.AF_UNIX).connect('\0` + name + `')"`)
	if reached, warned := got.Code == 0, len(f.Notes()) > 0; reached != warned {
		f.Errorf("the host's abstract socket gave %+v, with the notes %q", got, f.Notes())
	}
}

func testProxy(f *fixture) {
	allowed, forwarded := f.hostServer(), f.hostServer()
	f.config.AllowHosts, f.config.HostPorts = []string{fmt.Sprint("127.0.0.1:", allowed)}, []int{forwarded}
	asked := make(chan string, 1)
	f.config.AskHost = func(_ context.Context, host string) error {
		asked <- host
		return errors.New("not today")
	}
	f.start()
	f.expect(f.Sandbox, fmt.Sprintf("curl -sf --noproxy '' http://127.0.0.1:%d", allowed), "from the host")
	f.expect(f.Sandbox, fmt.Sprintf("curl -sf http://127.0.0.1:%d", forwarded), "from the host")
	f.expectNoDial(forwarded)
	const host = "blocked.invalid:80"
	if got := f.run("curl -sf http://" + host); got.Code == 0 || len(got.Refusals) != 1 ||
		!strings.Contains(got.Refusals[0], "--allow-host "+host) {
		f.Errorf("a blocked host gave %+v", got)
	}
	if len(asked) != 1 || <-asked != host {
		f.Error("the owner was not asked")
	}
	if got := f.run("true"); got.Refusals != nil || !slices.Contains(f.AllowedHosts(), f.config.AllowHosts[0]) {
		f.Errorf("a later command gave %+v, with %q allowed", got, f.AllowedHosts())
	}
}
