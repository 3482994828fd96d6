package egress

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/towline-dev/towline/internal/testkit/testenv"
	"github.com/towline-dev/towline/internal/wire/internet"
)

// public stands for an address on the internet. Like every address here, it is
// only ever given to a fake dialer.
const public = "1.2.3.4"

// fakeNetwork is a resolver and a dialer that never leave the test.
type fakeNetwork struct {
	mu      sync.Mutex
	names   map[string][]string // host to addresses
	servers map[string]string   // what is dialled to the test's own listener
	lookups []string
	dials   []string
}

func (n *fakeNetwork) lookup(_ context.Context, host string) ([]netip.Addr, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.lookups = append(n.lookups, host)
	var addrs []netip.Addr
	for _, text := range n.names[host] {
		addrs = append(addrs, netip.MustParseAddr(text))
	}
	return addrs, nil
}

func (n *fakeNetwork) dial(_ context.Context, address string) (net.Conn, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.dials = append(n.dials, address)
	if server, ok := n.servers[address]; ok {
		return net.Dial("tcp", server)
	}
	return nil, errors.New("nothing listens there")
}

func (n *fakeNetwork) seen() (lookups, dials []string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clone(n.lookups), slices.Clone(n.dials)
}

func newProxy(t *testing.T, config Config, network *fakeNetwork) *Proxy {
	t.Helper()
	p, err := New(t.Context(), config)
	check(t, err)
	p.lookup, p.dial = network.lookup, network.dial
	p.networks = func() ([]netip.Prefix, error) {
		return []netip.Prefix{netip.MustParsePrefix("5.6.7.8/24"), netip.MustParsePrefix("2a00:1::8/64")}, nil
	}
	t.Cleanup(p.Close)
	return p
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func planFor(ctx context.Context, p *Proxy, hostPort string) (route, error) {
	t, err := parseTarget(hostPort, 443)
	if err != nil {
		return route{}, err
	}
	return p.plan(ctx, "https", t)
}

func TestPatterns(t *testing.T) {
	p := newProxy(t, Config{Allow: []string{
		"Example.test.", "*.sub.test", " port.test:8443", "bücher.test", "1.2.3.4", "[2a00::1]:443", "2a00:0::2",
	}}, &fakeNetwork{})
	for hostPort, want := range map[string]bool{
		"example.test:443": true, "EXAMPLE.test.:22": true, "www.example.test": false, "notexample.test": false,
		"example.test.other.test": false,
		"a.sub.test":              true, "a.b.sub.test:80": true, "sub.test": false, "asub.test": false,
		"port.test:8443": true, "port.test:443": false, "xn--bcher-kva.test": true,
		"1.2.3.4:80": true, "[::ffff:1.2.3.4]:80": true, "1.2.3.40": false, "[2a00::1]:443": true,
		"[2a00::1]:80": false, "[2a00::2]": true,
	} {
		parsed, err := parseTarget(hostPort, 443)
		if got := p.allows(parsed); err != nil || got != want {
			t.Errorf("%s: allowed is %v (%v), want %v", hostPort, got, err, want)
		}
	}
}

func TestBadOptionsNameTheFix(t *testing.T) {
	for option, want := range map[string]string{
		"": "neither a host name", "*": "--net host", "https://example.test": "no scheme", "10.0.0.0/8": "range",
		"a.test,b.test": "repeat the option", "ex*.test": "*.example.com", ".example.test": "*.example.com",
		"example.test:0": "1 to 65535", "example.test:https": "1 to 65535", "*.1.2.3.4": "no subdomains",
		"localhost": "--host-port", "127.0.0.1": "--host-port", "0.0.0.0:80": "--host-port", "::1": "--host-port",
		"0x7f.1": "neither a host name", "2130706433": "neither a host name", "fe80::1%eth0": "neither a host name",
		"a\x1b[2J.test": "neither a host name", "user:CANARY@example.test": "no user name", strings.Repeat("a.",
			130) + "test": "neither a host name",
	} {
		_, err := New(t.Context(), Config{Allow: []string{option}})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "CANARY") {
			t.Errorf("%q: got %v, want an error with %q", option, err, want)
		}
	}
	if _, err := New(t.Context(), Config{HostPorts: []int{65536}}); err == nil {
		t.Error("port 65536 was taken")
	}
}

func TestANameMayNotLeadToALocalAddress(t *testing.T) {
	for _, addr := range []string{
		"127.0.0.1", "127.9.9.9", "0.0.0.0", "0.1.2.3", "10.0.0.1", "172.16.0.1", "172.31.255.1", "192.168.1.1",
		"169.254.1.1", "100.64.0.1",
		"192.0.0.8", "198.18.0.1", "224.0.0.1", "240.0.0.1", "255.255.255.255", "::", "::1", "fe80::1",
		"fe80::1%eth0", "fec0::1", "fd00::1", "ff02::1",
		"::ffff:127.0.0.1", "::ffff:10.0.0.1", "::10.0.0.1", "64:ff9b::10.0.0.1", "64:ff9b:1::1", "2002:a00:1::",
		"2001::1",
		"5.6.7.8", "5.6.7.1", "::ffff:5.6.7.8", "2a00:1::8", "2a00:1::1", // the machine's own, and its neighbours
	} {
		p := newProxy(t, Config{Allow: []string{"example.test"}},
			&fakeNetwork{names: map[string][]string{"example.test": {addr}}})
		if _, err := planFor(t.Context(), p, "example.test"); err == nil ||
			!strings.Contains(err.Error(), "local or private address") {
			t.Errorf("%s: got %v", addr, err)
		}
	}
	for _, addr := range []string{public, "172.32.0.1", "2a00:2::1", "64:ff9b::" + public} {
		if !internet.IsPublic(netip.MustParseAddr(addr), nil) {
			t.Errorf("%s counts as local", addr)
		}
	}
}

func TestOwnNetworksAreRead(t *testing.T) {
	networks, err := internet.OwnNetworks()
	if !slices.Contains(networks, netip.MustParsePrefix("127.0.0.1/8")) {
		t.Errorf("got %v, %v; want loopback among them", networks, err)
	}
}

func TestOnlyCheckedAddressesAreDialled(t *testing.T) {
	network := &fakeNetwork{names: map[string][]string{"example.test": {"10.0.0.1", "::ffff:10.0.0.2", public,
		"10.0.0.3"}}}
	p := newProxy(t, Config{Allow: []string{"example.test", "10.0.0.2", "10.0.0.3:80"}}, network)
	way, err := planFor(t.Context(), p, "example.test:443")
	check(t, err)
	network.names["example.test"] = []string{"10.0.0.1"}
	if _, err := p.connect(t.Context(), way); err == nil {
		t.Fatal("connected to nothing")
	}
	lookups, dials := network.seen()
	slices.Sort(dials)
	if len(lookups) != 1 || !slices.Equal(dials, []string{public + ":443", "10.0.0.2:443"}) {
		t.Errorf("looked up %v and dialled %v", lookups, dials)
	}
}

func TestASilentAddressDoesNotHoldUpTheNext(t *testing.T) {
	p := newProxy(t, Config{}, &fakeNetwork{})
	p.dial = func(ctx context.Context, address string) (net.Conn, error) {
		if address != public+":443" {
			<-ctx.Done()
			return nil, ctx.Err()
		}
		conn, _ := net.Pipe()
		return conn, nil
	}
	_, err := p.dialFirst(t.Context(), []netip.AddrPort{netip.MustParseAddrPort("[2a00::1]:443"),
		netip.MustParseAddrPort(public + ":443")})
	check(t, err)
}

func TestRefusalsAreRecordedAndLookNothingUp(t *testing.T) {
	network := &fakeNetwork{}
	p := newProxy(t, Config{}, network)
	refuse := func(host string) {
		if _, err := planFor(t.Context(), p, host); err == nil {
			t.Fatalf("%s was allowed", host)
		}
	}
	refuse("earlier.test")
	mark := p.Mark()
	for _, host := range []string{"a.test", "a.test", "localhost:5432"} {
		refuse(host)
	}
	want := []Refusal{
		{"a.test:443", "The sandbox may not reach a.test:443: ask the owner for --allow-host a.test:443."},
		{"localhost:5432", "The sandbox may not reach localhost:5432: ask the owner for --host-port 5432."},
	}
	if got := p.RefusedSince(mark); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	for i := range 3 * maxRefusals {
		refuse(fmt.Sprintf("h%d.test", i))
	}
	if lookups, _ := network.seen(); len(lookups) > 0 || len(p.RefusedSince(0)) != maxRefusals {
		t.Errorf("looked up %v, and remembered %d", lookups, len(p.RefusedSince(0)))
	}
}

func TestTheOwnerDecides(t *testing.T) {
	var asked []string
	network := &fakeNetwork{names: map[string][]string{"once.test": {public}, "inner.test": {"10.0.0.1"}}}
	p := newProxy(t, Config{Ask: func(_ context.Context, host string) error {
		if asked = append(asked, host); host == "never.test:443" {
			return errors.New("not that one")
		}
		return nil
	}}, network)
	for _, step := range [][2]string{
		{"once.test", "<nil>"}, {"once.test", "<nil>"},
		{"never.test", "not that one"}, {"never.test", "not that one"},
		{"inner.test", "local or private"}, {"10.0.0.1", "--allow-host 10.0.0.1:443"}, {"localhost", "--host-port"},
	} {
		if _, err := planFor(t.Context(), p, step[0]); !strings.Contains(fmt.Sprint(err), step[1]) {
			t.Errorf("%s: got %v, want %s", step[0], err, step[1])
		}
	}
	want := "once.test:443 once.test:443 never.test:443 never.test:443 inner.test:443"
	if got := strings.Join(asked, " "); got != want {
		t.Errorf("asked about %s, want %s", got, want)
	}
}

func TestWaitingConnectionsShareAQuestion(t *testing.T) {
	var asked, withdrawn atomic.Int32
	answer := make(chan struct{})
	p := newProxy(t, Config{Ask: func(ctx context.Context, _ string) error {
		asked.Add(1)
		select {
		case <-answer:
			return nil
		case <-ctx.Done():
			withdrawn.Add(1)
			return ctx.Err()
		}
	}}, &fakeNetwork{})
	host := target{"example.test", 443}
	wait := func(ctx context.Context, count int) chan error {
		results := make(chan error, count)
		for range count {
			go func() { results <- p.admit(ctx, host) }()
		}
		testenv.Eventually(t, "all are waiting", func() bool {
			p.mu.Lock()
			defer p.mu.Unlock()
			return p.questions[host] != nil && p.questions[host].waiting == count
		})
		return results
	}

	ctx, hangUp := context.WithCancel(t.Context())
	results := wait(ctx, 1)
	hangUp()
	if err := <-results; err == nil {
		t.Error("a connection got through without an answer")
	}
	testenv.Eventually(t, "the question is withdrawn", func() bool { return withdrawn.Load() == 1 })

	results = wait(t.Context(), 5)
	close(answer)
	for range 5 {
		check(t, <-results)
	}
	if asked.Load() != 2 {
		t.Errorf("asked %d times, want 2", asked.Load())
	}
}
