//go:build linux

package browser

import (
	"testing"
	"time"
)

// SetIdleLife holds for a test that is not parallel.
func SetIdleLife(t *testing.T, life time.Duration) {
	usual := idleLife
	idleLife = life
	t.Cleanup(func() { idleLife = usual })
}
