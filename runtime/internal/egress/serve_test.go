package egress

import (
	"bufio"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/towline-dev/towline/internal/testkit/testenv"
	"github.com/towline-dev/towline/runtime/internal/toolchain"
)

func listen(t *testing.T) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { listener.Close() })
	return listener
}

// serve starts the proxy, and returns its address.
func serve(t *testing.T, p *Proxy) string {
	listener := listen(t)
	go p.Serve(listener)
	return listener.Addr().String()
}

// startShouter starts a server that reads to the end, then answers in capitals.
func startShouter(t *testing.T) string {
	listener := listen(t)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				text, _ := io.ReadAll(conn)
				fmt.Fprint(conn, strings.ToUpper(string(text)))
			}()
		}
	}()
	return listener.Addr().String()
}

func startHTTP(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func send(t *testing.T, address, text string) *net.TCPConn {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	check(t, err)
	t.Cleanup(func() { conn.Close() })
	check(t, conn.SetDeadline(time.Now().Add(testenv.Patience)))
	fmt.Fprint(conn, text)
	return conn.(*net.TCPConn)
}

func finish(t *testing.T, conn *net.TCPConn) string {
	t.Helper()
	check(t, conn.CloseWrite())
	text, err := io.ReadAll(conn)
	check(t, err)
	return string(text)
}

// ask sends one request line, and returns the whole response.
func ask(t *testing.T, address, line string) string {
	t.Helper()
	conn := send(t, address, line+" HTTP/1.1\r\nHost: ignored.test\r\n\r\n")
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	check(t, err)
	text, err := httputil.DumpResponse(response, true)
	check(t, err)
	return string(text)
}

// openTunnel sends early along with the request, as eager clients do.
func openTunnel(t *testing.T, address, hostPort, early string) *net.TCPConn {
	t.Helper()
	const established = "HTTP/1.1 200 Connection established\r\n\r\n"
	conn := send(t, address, "CONNECT "+hostPort+" HTTP/1.1\r\nHost: "+hostPort+"\r\n\r\n"+early)
	answer := make([]byte, len(established))
	if _, err := io.ReadFull(conn, answer); err != nil || string(answer) != established {
		t.Fatalf("CONNECT got %q, %v", answer, err)
	}
	return conn
}

func exampleNetwork(servers map[string]string) *fakeNetwork {
	return &fakeNetwork{names: map[string][]string{"example.test": {public}, "inner.test": {"10.0.0.1"}},
		servers: servers}
}

func TestTunnelCarriesEveryByteAndEndsWithTheProxy(t *testing.T) {
	p := newProxy(t, Config{Allow: []string{"example.test"}},
		exampleNetwork(map[string]string{public + ":443": startShouter(t)}))
	address := serve(t, p)
	conn := openTunnel(t, address, "example.test:443", "early ")
	fmt.Fprint(conn, "late")
	if got := finish(t, conn); got != "EARLY LATE" {
		t.Errorf("got %q", got)
	}
	conn = openTunnel(t, address, "example.test:443", "")
	p.Close()
	if _, err := conn.Read(make([]byte, 1)); err != io.EOF {
		t.Errorf("after Close, a read gave %v", err)
	}
	testenv.Eventually(t, "every connection is released", func() bool { return len(p.slots) == 0 })
}

func TestPlainRequests(t *testing.T) {
	origin := startHTTP(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "origin saw %s %s forwarded=%q", r.Host, r.RequestURI, r.Header.Get("X-Forwarded-For"))
	})
	network := exampleNetwork(map[string]string{public + ":80": origin})
	address := serve(t, newProxy(t, Config{Allow: []string{"example.test", "inner.test", "unknown.test"}}, network))
	for line, want := range map[string][2]string{
		"GET http://example.test/a%2Fb?x=1;y": {"200", `origin saw example.test /a%2Fb?x=1;y forwarded=""`},
		"GET http://other.test/":              {"403", "--allow-host other.test:80"},
		"GET http://example.test@other.test/": {"403", "--allow-host other.test:80"},
		"CONNECT other.test:443":              {"403", "--allow-host other.test:443"},
		"GET http://inner.test/":              {"403", "--allow-host 10.0.0.1:80"},
		"CONNECT inner.test:443":              {"403", "--allow-host 10.0.0.1:443"},
		"GET http://unknown.test/":            {"502", "no address was found for unknown.test"},
		"CONNECT example.test:444":            {"502", "nothing listens there"},
		"CONNECT example.test:0":              {"400", "1 to 65535"},
		"GET /":                               {"400", "whole http:// URL"},
		"GET ftp://example.test/":             {"400", "whole http:// URL"},
		"TRACE http://example.test/":          {"405", "TRACE"},
	} {
		if got := ask(t, address, line); !strings.HasPrefix(got, "HTTP/1.1 "+want[0]) ||
			!strings.Contains(got, want[1]) {
			t.Errorf("%s: got %s\nwant %v", line, got, want)
		}
	}
	_, dials := network.seen()
	if slices.ContainsFunc(dials, func(dialled string) bool { return !strings.HasPrefix(dialled, public) }) {
		t.Errorf("dialled %v", dials)
	}
}

func TestHostPortIsForwardedUpToALimit(t *testing.T) {
	// The service listens on IPv6 loopback alone, as Node's often do.
	network := &fakeNetwork{servers: map[string]string{"[::1]:5432": startShouter(t)}}
	p := newProxy(t, Config{HostPorts: []int{5432, 5432}, Allow: []string{"127.0.0.1:6379", "example.test:80"}},
		network)
	if got := p.Settings().Ports(); !slices.Equal(got, []int{6379, 5432}) {
		t.Errorf("ports are %v", got)
	}
	p.slots = make(chan struct{}, 1)
	listener := listen(t)
	go p.Forward(listener, 5432)
	first := send(t, listener.Addr().String(), "select")
	if _, err := send(t, listener.Addr().String(), "").Read(make([]byte, 1)); err != io.EOF {
		t.Errorf("beyond the limit, a read gave %v", err)
	}
	if got := finish(t, first); got != "SELECT" {
		t.Errorf("got %q", got)
	}
}

// upstreamProxy wants a password, and like real proxies quotes a failed request.
func upstreamProxy(password, origin string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		given := r.Header.Get("Proxy-Authorization")
		switch {
		case given != password:
			http.Error(w, given, http.StatusProxyAuthRequired)
		case strings.HasPrefix(r.Host, "broken.test"):
			w.Header().Set("X-Request", given)
			http.Error(w, given, http.StatusServiceUnavailable)
		case r.Method != http.MethodConnect:
			fmt.Fprint(w, "upstream fetched ", r.RequestURI)
		default:
			inside, _, _ := http.NewResponseController(w).Hijack()
			fmt.Fprintf(inside, "HTTP/1.1 200 OK\r\n\r\n%s ", r.Host)
			if outside, err := net.Dial("tcp", origin); err == nil {
				new(Proxy).join(r.Context(), inside, outside)
			}
		}
	}
}

func TestTheOwnersProxyIsUsedAndItsPasswordKept(t *testing.T) {
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	handler := upstreamProxy("Basic "+encode("owner:CAN@RY"), startShouter(t))
	secure, bundle := startHTTPS(t, handler)
	network := exampleNetwork(map[string]string{"proxy.test:80": startHTTP(t, handler), "proxy.test:443": secure,
		public + ":443": startShouter(t)})
	start := func(upstream string, more ...string) (*Proxy, toolchain.Owner) {
		owner := toolchain.Owner{Environ: append(more, "http_proxy="+upstream, "HTTPS_PROXY="+upstream,
			"SSL_CERT_FILE="+bundle)}
		return newProxy(t, Config{Allow: []string{"*.test"}, Owner: owner}, network), owner
	}
	for _, upstream := range []string{"owner:CAN%40RY@proxy.test", "https://owner:CAN%40RY@proxy.test"} {
		p, owner := start(upstream)
		address := serve(t, p)
		// Only the upstream can resolve this name.
		if got := finish(t, openTunnel(t, address, "outer.test:443", "hi")); got != "outer.test:443 HI" {
			t.Errorf("through %s: got %q", upstream, got)
		}
		for line, want := range map[string]string{
			"GET http://outer.test/x": "upstream fetched http://outer.test/x",
			"CONNECT inner.test:443":  "local or private",
			"GET http://broken.test/": "HTTP/1.1 503", "CONNECT broken.test:443": "answered HTTP 503",
		} {
			if got := ask(t, address, line); !strings.Contains(got, want) ||
				strings.Contains(got, encode("owner:CAN@RY")) {
				t.Errorf("%s through %s: got %s", line, upstream, got)
			}
		}
		env := strings.Join(append(p.Env(address), DirectEnv(owner)...), " ")
		if strings.Contains(env, "CAN") || !strings.Contains(env, "://proxy.test") {
			t.Errorf("the environment is %s", env)
		}
	}

	p, _ := start("owner:wrong@proxy.test", "no_proxy=example.test")
	address := serve(t, p)
	for _, line := range []string{"GET http://outer.test/", "CONNECT outer.test:443"} {
		if got := ask(t, address, line); !strings.HasPrefix(got, "HTTP/1.1 502") ||
			strings.Contains(got, encode("owner:wrong")) {
			t.Errorf("%s with a wrong password: got %s", line, got)
		}
	}
	if got := finish(t, openTunnel(t, address, "example.test:443", "direct")); got != "DIRECT" {
		t.Errorf("for a host in NO_PROXY: got %q", got)
	}

	for _, bad := range []string{"ftp://owner:CANARY@proxy.test", "http://owner:CANARY/@proxy.test"} {
		if _, err := New(t.Context(), Config{Owner: toolchain.Owner{Environ: []string{"ALL_PROXY=" + bad}}}); err == nil || strings.Contains(err.Error(), "CANARY") {
			t.Errorf("%s: got %v", bad, err)
		}
	}
}

func TestASocksUpstream(t *testing.T) {
	socks := listen(t)
	go func() {
		conn, err := socks.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		greeting, request := make([]byte, 3), make([]byte, 5+len("outer.test")+2)
		_, _ = io.ReadFull(conn, greeting)
		fmt.Fprint(conn, "\x05\x00")
		_, _ = io.ReadFull(conn, request)
		fmt.Fprintf(conn, "\x05\x00\x00\x01\x00\x00\x00\x00\x00\x00%s", request[5:len(request)-2])
	}()
	owner := toolchain.Owner{Environ: []string{"ALL_PROXY=socks5h://proxy.test"}}
	p := newProxy(t, Config{Allow: []string{"outer.test"}, Owner: owner},
		exampleNetwork(map[string]string{"proxy.test:1080": socks.Addr().String()}))
	if got, _ := io.ReadAll(openTunnel(t, serve(t, p), "outer.test:443", "")); string(got) != "outer.test" {
		t.Errorf("got %q", got)
	}
}
