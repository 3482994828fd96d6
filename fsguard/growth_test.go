//go:build linux

package fsguard_test

import (
	"fmt"
	"runtime"
	"testing"
)

// growsLinearly checks that ten times the size takes under twenty times the allocations.
// Prepare returns the work to count.
func growsLinearly(t *testing.T, size int, prepare func(size int) func()) {
	t.Helper()
	count := func(size int) uint64 {
		work := prepare(size)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		work()
		runtime.ReadMemStats(&after)
		return after.Mallocs - before.Mallocs
	}
	small, large := count(size), count(10*size)
	if large > 20*small {
		t.Errorf("%d allocations at size %d, and %d at ten times that", small, size, large)
	}
}

func TestRestoringConflictsIsLinear(t *testing.T) {
	growsLinearly(t, 20, func(size int) func() {
		b := newBench(t, nil)
		b.run(fmt.Sprintf("for f in {1..%d}; do echo agent > $f; echo owner > $FOLDER/$f; done", size))
		b.unmount()
		conflicts, _ := b.changes()
		equal(t, "conflicts", len(conflicts), size)
		return func() {
			must(b.Owner().Diff(conflicts))
			equal(t, "restored", len(must(b.Apply(conflicts)).Changed), size)
		}
	})
}
