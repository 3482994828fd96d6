//go:build linux

package fleet

import (
	"testing"
	"time"

	"github.com/towline-dev/towline/internal/testkit/testenv"
)

// If this fails, the watchdog kills the test's process.
func TestARenewalThatIsAnsweredTooLateOnlyLapses(t *testing.T) {
	f := &Fleet{config: settings(t), life: t.Context(), replica: &replica{Cluster: Cluster{Lease: time.Second}}}
	must(t, f.extendTerm(time.Now().Add(-time.Minute)))
	testenv.Eventually(t, "the term to lapse", func() bool { return f.replica.lapses.Load() == 1 })
}
