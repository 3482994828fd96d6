//go:build linux

package egress

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/sys/unix"
)

const (
	dnsPort = 53
	// maxQuery is the usual bound on a DNS message over UDP.
	maxQuery = 1232
	// maxStandIns bounds the names that have listeners. The one asked for longest ago gives way.
	maxStandIns = 128
)

// standIns are the addresses of the sandbox's loopback that stand for outside hosts.
var standIns = netip.MustParsePrefix("127.128.0.0/9")

// A resolver is a sandbox's name server. It never asks another: an allowed name gets an address
// on the sandbox's loopback, where the proxy listens for that host alone.
type resolver struct {
	proxy  *Proxy
	inside Inside
	// attached ends with the sandbox.
	attached   context.Context
	lowestPort uint16

	mu     sync.Mutex
	hosts  []*standIn // the latest last
	last   netip.Addr // the last address given out
	askers int        // the processes that are watched
}

type standIn struct {
	host      string
	addr      netip.Addr
	listeners map[uint16]net.Listener // by port
	// askers are the live processes that looked it up. With kept, its ports outlast them.
	askers map[int]bool
	kept   bool
}

func (s *standIn) close() {
	for _, listener := range s.listeners {
		listener.Close()
	}
}

func (r *resolver) start(ctx context.Context) error {
	// This is where programs ask when there is no resolv.conf.
	address := &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: dnsPort}
	file, err := bindInside(r.inside, unix.AF_INET, unix.SOCK_DGRAM, 0, address)
	if err != nil {
		return err
	}
	defer file.Close()
	conn, err := net.FilePacketConn(file)
	if err != nil {
		return err
	}
	r.proxy.whileAttached(ctx, func() { r.serve(conn) }, func() { conn.Close() })
	return nil
}

func (r *resolver) serve(conn net.PacketConn) {
	defer r.closeAll()
	query := make([]byte, maxQuery)
	for {
		n, client, err := conn.ReadFrom(query)
		if err != nil {
			return
		}
		if answer, err := r.answer(query[:n], client.(*net.UDPAddr).Port); err == nil {
			_, _ = conn.WriteTo(answer, client) // a client that misses it asks again
		}
	}
}

func (r *resolver) closeAll() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range r.hosts {
		s.close()
	}
}

func (r *resolver) answer(query []byte, clientPort int) ([]byte, error) {
	var parser dnsmessage.Parser
	header, err := parser.Start(query)
	if err != nil {
		return nil, err
	}
	question, err := parser.Question()
	if err != nil {
		return nil, err
	}
	reply := dnsmessage.Message{
		Header: dnsmessage.Header{
			ID: header.ID, Response: true, RecursionDesired: header.RecursionDesired, RecursionAvailable: true,
		},
		Questions: []dnsmessage.Question{question},
	}
	addr, known := r.resolve(question.Name.String())
	if !known {
		reply.RCode = dnsmessage.RCodeNameError
	} else if question.Type == dnsmessage.TypeA {
		r.open(addr, clientPort)
		reply.Answers = []dnsmessage.Resource{{
			Header: dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET},
			Body:   &dnsmessage.AResource{A: addr.As4()},
		}}
	}
	return reply.Pack()
}

func (r *resolver) resolve(name string) (addr netip.Addr, known bool) {
	t, err := parseTarget(name, 0)
	_, literal := t.addr()
	if err != nil || literal || t.port != 0 || strings.HasSuffix(t.host, ".arpa") {
		return addr, false
	}
	if t.isLoopback() || strings.HasSuffix(t.host, ".localhost") {
		return netip.AddrFrom4([4]byte{127, 0, 0, 1}), true
	}
	// Programs look up the machine's own name, which has no dot, with no wish to connect.
	qualified := strings.Contains(t.host, ".")
	if r.proxy.allowsHost(t.host) || qualified && r.proxy.Settings().ask != nil {
		return r.standInFor(t.host), true
	}
	if qualified {
		r.proxy.refuseName(t)
	}
	return addr, false
}

// standInFor returns a host's address.
func (r *resolver) standInFor(host string) netip.Addr {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.takeLocked(host)
	r.hosts = append(r.hosts, s)
	return s.addr
}

// open makes a stand-in ready for the process that asks for it from a UDP port.
func (r *resolver) open(addr netip.Addr, clientPort int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	i := slices.IndexFunc(r.hosts, func(s *standIn) bool { return s.addr == addr })
	if i < 0 {
		return // it is localhost
	}
	s := r.hosts[i]
	r.listenLocked(s)
	if !s.kept && slices.Max(r.proxy.directPorts(s.host)) >= r.lowestPort {
		r.noteAskerLocked(s, clientPort)
	}
}

// listenLocked gives s a listener on each port that may be used, and reports whether any is new.
func (r *resolver) listenLocked(s *standIn) (opened bool) {
	for _, port := range r.proxy.directPorts(s.host) {
		if s.listeners[port] != nil {
			continue
		}
		t := target{s.host, port}
		listener, err := listenInside(r.inside, s.addr, port)
		if err != nil {
			_ = r.proxy.record(t.String(), "A program that ignores HTTP_PROXY cannot reach %s, since that port "+
				"could not be opened in the sandbox (%v). A server there may have it on every address.", t, err)
			continue
		}
		s.listeners[port] = listener
		opened = true
		go r.proxy.guard.Do(func() { r.proxy.serveDirect(r.attached, listener, t) }, func() {})
	}
	return opened
}

// takeLocked removes a host's entry from the list and returns it, or makes room for a new one.
func (r *resolver) takeLocked(host string) *standIn {
	if i := slices.IndexFunc(r.hosts, func(s *standIn) bool { return s.host == host }); i >= 0 {
		s := r.hosts[i]
		r.hosts = slices.Delete(r.hosts, i, i+1)
		return s
	}
	if len(r.hosts) == maxStandIns {
		r.hosts[0].close()
		r.hosts = slices.Delete(r.hosts, 0, 1)
	}
	r.last = r.last.Next()
	if !standIns.Contains(r.last.Next()) { // the very last is loopback's broadcast address
		r.last = standIns.Addr().Next()
	}
	return &standIn{host: host, addr: r.last, listeners: map[uint16]net.Listener{}, askers: map[int]bool{}}
}

// hostAt returns the host for which an address stands, or "".
func (r *resolver) hostAt(addr netip.Addr) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range r.hosts {
		if s.addr == addr {
			return s.host
		}
	}
	return ""
}
