//go:build linux

package history

import (
	"fmt"
	"sync"
	"testing"
	"time"
)

// isUnlocked reports whether a commit could begin now.
func (w *world) isUnlocked() bool {
	if !w.mu.TryLock() {
		return false
	}
	w.mu.Unlock()
	return true
}

func TestCommitsAndUndosGoOnDuringAnExpiry(t *testing.T) {
	for name, limits := range map[string]Limits{"size": {Bytes: 400 << 10}, "age": {Age: time.Nanosecond}} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "together")
			w.owner("echo mine >thesis; mkdir build; for f in a b; do head -c 400k /dev/urandom >build/$f; done")
			for _, path := range []string{"build/a", "build/b", "last"} {
				w.put("", path, "a", 1)
			}
			check(t, w.SetLimits(limits))

			other, interruptions := openWorld(t, w.dir, w.state, ""), 0
			other.options.OverLimits = nil
			w.onStep = func(label string) error {
				if label != "drop file" && label != "drop commit" {
					return nil
				}
				if !w.isUnlocked() {
					t.Fatalf("the history is locked before %q", label)
				}
				interruptions++
				other.put("", "thesis", "a", 300)
				other.undo(Selection{})
				return nil
			}
			check(t, w.Expire())

			equal(t, []any{interruptions, w.owner("cat thesis")}, []any{2, "mine"})
			equal(t, w.slots(), "4:thesis 5:thesis 6:thesis 7:thesis")
			if counted := w.readHead().Bytes; counted < 600<<10 {
				t.Errorf("%d bytes are counted, though the undos kept 600 KiB meanwhile", counted)
			}
		})
	}
}

func TestStoresThatExpireTogetherLoseNoOnlyCopy(t *testing.T) {
	w := newWorld(t, "together")
	w.options.OverLimits = nil
	w.owner("mkdir build; for i in $(seq 20); do echo $i >mine$i; done")
	before := w.owner("cksum mine*")
	check(t, w.SetLimits(Limits{Bytes: 64 << 10}))

	var expiring sync.WaitGroup
	for i := 1; i <= 20; i++ {
		for _, path := range []string{fmt.Sprint("mine", i), "build/out", "draft"} {
			w.put("", path, fmt.Sprint(i%10), 40)
		}
		for range 2 {
			other := openWorld(t, w.dir, w.state, "")
			expiring.Go(func() { _ = other.Expire() }) // one may fail over what the other has removed
		}
	}
	expiring.Wait()

	equal(t, w.undo(Selection{Since: time.Unix(1, 0)}).DroppedUntil.IsZero(), false)
	equal(t, []any{w.owner("cksum mine*"), w.kept()}, []any{before, []string{}})
}
