// Package testenv holds what tests in several packages share: checks for the
// programs they need, and waiting without sleeping for a fixed time.
package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"
)

// Patience bounds a wait for something that should happen at once. It is long,
// so that a busy machine makes a test slow rather than flaky.
const Patience = 60 * time.Second

// Missing ends a test whose prerequisite is absent: it skips on a developer's
// machine and fails in CI, where a skip would hide that nothing was tested.
func Missing(t testing.TB, format string, args ...any) {
	t.Helper()
	reason := fmt.Sprintf(format, args...)
	if os.Getenv("CI") != "" {
		t.Fatalf("missing prerequisite: %s", reason)
	}
	t.Skipf("missing prerequisite: %s (make test installs it)", reason)
}

// Need ends the test unless every program is on the PATH.
func Need(t testing.TB, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			Missing(t, "%s is not on the PATH", program)
		}
	}
}

// Eventually polls done until it holds, and fails the test after Patience.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
