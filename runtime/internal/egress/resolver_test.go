//go:build linux

package egress

import (
	"errors"
	"fmt"
	"testing"
)

// noSockets is a sandbox in which nothing can listen.
type noSockets struct{ Inside }

func (noSockets) Socket(int, int, int) (int, error) { return -1, errors.ErrUnsupported }

func TestTheResolverAsksNobodyAndStaysBounded(t *testing.T) {
	network := &fakeNetwork{}
	p := newProxy(t, Config{Allow: []string{"*.example.test"}}, network)
	r := &resolver{proxy: p, inside: noSockets{}, last: standIns.Addr()}
	for _, name := range []string{"other.test.", "example.test.", "machine.", "1.0.0.127.in-addr.arpa.", "\x1b.test."} {
		if addr, known := r.resolve(name); known {
			t.Errorf("%q is at %v", name, addr)
		}
	}
	if refused := p.RefusedSince(0); len(refused) != 2 {
		t.Errorf("it recorded %v", refused)
	}
	kept, _ := r.resolve("kept.example.test.")
	for i := range 2 * maxStandIns {
		addr, _ := r.resolve(fmt.Sprintf("n%d.example.test.", i))
		if again, _ := r.resolve("KEPT.example.test."); again != kept || addr == kept || !addr.IsLoopback() {
			t.Fatalf("name %d is at %v, and the one in use moved from %v to %v", i, addr, kept, again)
		}
	}
	if lookups, dials := network.seen(); len(r.hosts) != maxStandIns || lookups != nil || dials != nil {
		t.Errorf("it keeps %d names, looked up %v and dialled %v", len(r.hosts), lookups, dials)
	}
}
