//go:build linux

package egress

import (
	"fmt"
	"net/netip"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestALateReportIsAwaitedAndAMissingOneOnlyOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		procNet, err := os.Open(dir)
		check(t, err)
		defer procNet.Close()
		p := newProxy(t, Config{}, &fakeNetwork{})
		f := &failures{proxy: p, names: new(resolver), procNet: procNet}
		f.dependable.Store(true)
		p.failures = f
		// refused has the kernel count so many failures in all, and returns the advice and the time it took.
		refused := func(count int) (string, time.Duration) {
			writeFile(t, dir+"/snmp", fmt.Sprintf("Tcp: AttemptFails\nTcp: %d\n", count))
			began := time.Now()
			advice := p.RefusedSince(p.Mark())
			return fmt.Sprint(advice), time.Since(began)
		}

		time.AfterFunc(2*time.Second, func() {
			f.refusedAt(netip.MustParseAddrPort("127.0.0.1:5432"))
			f.reported.Add(1)
		})
		if advice, _ := refused(1); !strings.Contains(advice, "--host-port 5432") {
			t.Errorf("a late report gave %s", advice)
		}
		refused(2)
		if advice, took := refused(3); !strings.Contains(advice, "with its port") || took > 2*shortReportWait {
			t.Errorf("a second missing report gave %s after %v", advice, took)
		}
	})
}
