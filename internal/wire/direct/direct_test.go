package direct

import (
	"bufio"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/gorilla/websocket"

	"github.com/towline-dev/towline/internal/testkit/testenv"
	"github.com/towline-dev/towline/internal/wire/link"
)

// onInternet stands for a public address. Like every address here, it is only ever given to a fake dialer.
const onInternet = "1.2.3.4"

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// fakeNetwork is a daemon's dialer whose every connection leads to one server of the test's, or nowhere.
type fakeNetwork struct {
	Dialer
	server  string
	dialled []string
	changes []Change
}

func newNetwork(t *testing.T, mode Mode, addresses ...string) *fakeNetwork {
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"} {
		t.Setenv(name, "")
	}
	n := new(fakeNetwork)
	n.Mode = func() Mode { return mode }
	n.OnChange = func(change Change) { n.changes = append(n.changes, change) }
	n.Networks = func() ([]netip.Prefix, error) { return []netip.Prefix{netip.MustParsePrefix("5.6.7.8/24")}, nil }
	n.Lookup = func(context.Context, string, string) (found []netip.Addr, _ error) {
		for _, address := range addresses {
			found = append(found, netip.MustParseAddr(address))
		}
		return found, nil
	}
	n.Connect = func(_ context.Context, _, address string) (net.Conn, error) {
		n.dialled = append(n.dialled, address)
		if n.server == "" {
			return nil, errors.New("connection refused")
		}
		return net.Dial("tcp", n.server)
	}
	return n
}

// serve makes handler the server at every address, with a certificate for example.com.
func (n *fakeNetwork) serve(t *testing.T, handler http.HandlerFunc) {
	server := httptest.NewTLSServer(handler)
	t.Cleanup(server.Close)
	n.server = server.Listener.Addr().String()
	n.RootCAs = x509.NewCertPool()
	n.RootCAs.AddCert(server.Certificate())
}

func (n *fakeNetwork) offer(t *testing.T, url string) error {
	socket, err := n.Dial(t.Context(), append(make([]byte, len(ticket{})), url...))
	if err == nil {
		socket.Close()
	}
	return err
}

func TestAURLNamesOnlyAHostAndAPort(t *testing.T) {
	for text, want := range map[string]string{
		"wss://agent.example.com":              "wss://agent.example.com/towline/direct",
		" HTTPS://Agent.Example.com:8443/\r\n": "wss://agent.example.com:8443/towline/direct",
		"http://[::1]:80/towline/direct":       "ws://[::1]:80/towline/direct",
	} {
		got, err := ParseURL(text)
		if err != nil || got.String() != want {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
	for _, text := range []string{
		"", "agent.example.com", "ftp://a", "wss://", "wss://a/admin", "wss://a/towline/direct/../x", "wss://a?b=c",
		"wss://u:p@a", "wss://a#b", "wss://a:0", "wss://a:65536", "wss://[fe80::1%25eth0]", "wss://a\x1b[2J",
		"wss://" + strings.Repeat("a", maxURL),
	} {
		if got, err := ParseURL(text); err == nil {
			t.Errorf("%q was read as %v", text, got)
		}
	}
}

func TestTheModeDecidesWhatIsDialled(t *testing.T) {
	local := []string{"127.0.0.1", "10.0.0.1", "::ffff:192.168.0.1", "fe80::1", "100.64.0.1", "5.6.7.9"}
	for name, c := range map[string]struct {
		mode           Mode
		url            string
		found, dialled []string
	}{
		"public":       {Auto, "wss://a.test", []string{onInternet}, []string{onInternet + ":443"}},
		"no TLS":       {Auto, "ws://a.test", []string{onInternet}, nil},
		"local":        {Auto, "wss://a.test", local, nil},
		"mixed":        {Auto, "wss://a.test:9", append(local, onInternet), []string{onInternet + ":9"}},
		"no address":   {Auto, "wss://a.test", nil, nil},
		"no mode":      {"", "wss://a.test", local, nil},
		"off":          {Off, "wss://a.test", []string{onInternet}, nil},
		"any":          {Any, "ws://a.test", local, []string{"a.test:80"}},
		"another path": {Any, "wss://a.test/admin", []string{onInternet}, nil},
		"many addresses": {
			Auto, "wss://a.test", []string{"2a00::1", "2a00::2", "2a00::3", onInternet},
			[]string{"[2a00::1]:443", onInternet + ":443", "[2a00::3]:443"},
		},
	} {
		n := newNetwork(t, c.mode, c.found...)
		err := n.offer(t, c.url)
		if err == nil || !slices.Equal(n.dialled, c.dialled) {
			t.Errorf("%s: dialled %v, and got %v", name, n.dialled, err)
		}
	}
}

func TestTheRequestIsFixedAndNoRedirectIsFollowed(t *testing.T) {
	n := newNetwork(t, Auto, onInternet)
	requests := make(chan string, 9)
	n.serve(t, func(w http.ResponseWriter, r *http.Request) {
		requests <- r.Method + " " + r.Host + r.RequestURI
		http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
	})
	err := n.offer(t, "wss://example.com")
	if err == nil || len(requests) != 1 || <-requests != "GET example.com/towline/direct" {
		t.Errorf("got %v, with %d more requests", err, len(requests))
	}
	err = n.offer(t, "wss://other.test")
	if err == nil || !strings.Contains(err.Error(), "certificate") {
		t.Errorf("a certificate for another name gave %v", err)
	}
}

func TestAnEndlessAnswerIsCutOff(t *testing.T) {
	n := newNetwork(t, Auto, onInternet)
	n.serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Padding", strings.Repeat("a", 2*maxAnswer))
	})
	err := n.offer(t, "wss://example.com")
	if err == nil || !strings.Contains(err.Error(), "longer than 64 KiB") {
		t.Errorf("got %v", err)
	}
}

func TestAServerThatHangsUpIsReportedInWords(t *testing.T) {
	n := newNetwork(t, Auto, onInternet)
	n.serve(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	if err := n.offer(t, "wss://example.com"); !errors.Is(err, errHungUp) {
		t.Errorf("got %v", err)
	}
}

func TestADialThatIsCalledOffIsNotBlamedOnTheServer(t *testing.T) {
	for cause, want := range map[error]error{context.DeadlineExceeded: errNoAnswer, context.Canceled: errUnwanted} {
		n := newNetwork(t, Auto, onInternet)
		ctx, cancel := context.WithCancelCause(t.Context())
		n.serve(t, func(_ http.ResponseWriter, r *http.Request) {
			cancel(cause)
			<-r.Context().Done()
		})
		_, err := n.Dial(ctx, append(make([]byte, len(ticket{})), "wss://example.com"...))
		if err == nil || len(n.changes) != 1 || n.changes[0].Err != want {
			t.Errorf("after %v: got %v, and the owner was told %v", cause, err, n.changes)
		}
	}
}

func TestAProxyIsGivenTheCheckedAddress(t *testing.T) {
	for mode, want := range map[Mode]string{Auto: onInternet + ":443", Any: "example.com:443"} {
		n := newNetwork(t, mode, "10.0.0.1", onInternet)
		asked := make(chan string, 9)
		proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			asked <- r.Method + " " + r.Host
			w.WriteHeader(http.StatusForbidden)
		}))
		defer proxy.Close()
		n.server = proxy.Listener.Addr().String()
		t.Setenv("HTTPS_PROXY", "proxy.test:3128")
		err := n.offer(t, "wss://example.com")
		if !slices.Equal(n.dialled, []string{"proxy.test:3128"}) || len(asked) != 1 || <-asked != "CONNECT "+want {
			t.Errorf("%s: dialled %v, and got %v", mode, n.dialled, err)
		}
	}
}

func TestOnlyFailedDialsAreRationed(t *testing.T) {
	n := newNetwork(t, Auto, onInternet)
	n.serve(t, func(w http.ResponseWriter, r *http.Request) {
		if ws, err := upgrader.Upgrade(w, r, nil); err == nil {
			ws.Close()
		}
	})
	for range dialBurst + 1 {
		socket, err := n.Dial(t.Context(), append(make([]byte, len(ticket{})), "wss://example.com"...))
		check(t, err)
		socket.Proved()
		socket.Close()
	}
	n.server, n.dialled, n.changes = "", nil, nil
	for range 100 {
		_ = n.offer(t, "wss://example.com")
	}
	if len(n.dialled) != dialBurst || len(n.changes) != 2 || n.changes[1].Err != errTooOften {
		t.Errorf("dialled %d times, and told the owner %v", len(n.dialled), n.changes)
	}
	n.Mode = func() Mode { return Any }
	if err := n.offer(t, "wss://example.com"); err == errTooOften {
		t.Error("the ration outlasted a change of mode")
	}
}

// listenFor returns a listener with one client that no daemon has met, and that client's ticket.
func listenFor(t *testing.T) (*Listener, http.Header) {
	listener, err := Listen("127.0.0.1:0", "", nil)
	check(t, err)
	t.Cleanup(listener.Close)
	address, err := ParseURL(listener.URL)
	check(t, err)
	client := link.NewClient(link.Identity{Topic: "test"}, idlePath{})
	t.Cleanup(client.Close)
	acceptor := new(Acceptor)
	acceptor.Invite(client, address)
	header := http.Header{}
	for key := range acceptor.clients {
		header.Set(ticketHeader, key)
	}
	listener.Serve(acceptor)
	return listener, header
}

// idlePath is a path that never comes up.
type idlePath struct{ link.Path }

func (idlePath) Budget() link.Budget { return idleBudget{} }

type idleBudget struct{ link.Budget }

func (idleBudget) Cost(int) int { return 0 }

func TestATicketEarnsOnlyAFewUnprovedSockets(t *testing.T) {
	listener, header := listenFor(t)
	dial := func(path string, header http.Header) (*websocket.Conn, int) {
		ws, response, err := new(websocket.Dialer).Dial(listener.URL+path, header)
		if response == nil {
			t.Fatal(err)
		}
		if ws != nil {
			t.Cleanup(func() { ws.Close() })
		}
		return ws, response.StatusCode
	}
	_, without := dial(Path, nil)
	_, wrong := dial(Path, http.Header{ticketHeader: {strings.Repeat("0", 32)}})
	_, elsewhere := dial("/", header)
	if without != http.StatusNotFound || wrong != http.StatusNotFound || elsewhere != http.StatusNotFound {
		t.Errorf("strangers got %d, %d and %d", without, wrong, elsewhere)
	}
	var sockets []*websocket.Conn
	for range maxSockets {
		ws, _ := dial(Path, header)
		sockets = append(sockets, ws)
	}
	if _, status := dial(Path, header); status != http.StatusTooManyRequests {
		t.Errorf("one socket too many got %d", status)
	}
	for i, size := range []int{71, 4096} {
		_, _, err := sockets[i].ReadMessage()
		check(t, err)
		check(t, sockets[i].WriteMessage(websocket.BinaryMessage, make([]byte, size)))
		if _, packet, err := sockets[i].ReadMessage(); err == nil {
			t.Errorf("a wrong answer of %d bytes earned %x", size, packet)
		}
	}
}

func TestStrangersAreBounded(t *testing.T) {
	listener, _ := listenFor(t)
	send := func(request string) string {
		conn, err := net.Dial("tcp", listener.listener.Addr().String())
		check(t, err)
		defer conn.Close()
		_, _ = io.WriteString(conn, request) // it may be closed already
		status, _ := bufio.NewReader(conn).ReadString('\n')
		return strings.TrimSpace(status)
	}
	request := fmt.Sprintf("GET %s HTTP/1.1\r\nHost: a\r\n", Path)
	if got := send(request + "A: " + strings.Repeat("a", 2*maxHeader) + "\r\n\r\n"); !strings.Contains(got, "431") {
		t.Errorf("a long header got %q", got)
	}
	if got := send(request + "Content-Length: 100\r\n\r\n"); !strings.Contains(got, "404") {
		t.Errorf("a body that never comes got %q", got)
	}
	testenv.Eventually(t, "the strangers to be forgotten", func() bool { return listener.strangers.Load() == 0 })
	listener.strangers.Add(maxStrangers)
	if got := send(request + "\r\n"); got != "" {
		t.Errorf("one stranger too many got %q", got)
	}
}

func TestListenExplainsBadOptions(t *testing.T) {
	for want, options := range map[string][2]string{
		"needs --direct-listen":  {"", "wss://a.test"},
		"only a host and a port": {"127.0.0.1:0", "wss://a.test/agent"},
		"--direct-listen: ":      {"nonsense", ""},
	} {
		_, err := Listen(options[0], options[1], nil)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v", options, err)
		}
	}
}
