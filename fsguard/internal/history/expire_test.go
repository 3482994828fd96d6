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
			w.owner("echo mine >thesis")
			w.keepOutput()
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

	equal(t, w.kept(), []string{})
	equal(t, w.undo(Selection{Since: time.Unix(1, 0)}).DroppedUntil.IsZero(), false)
	equal(t, w.owner("cksum mine*"), before)
}

// atStep calls do at the first step with that label.
func (w *world) atStep(label string, do func()) {
	w.onStep = func(reached string) error {
		if reached == label {
			w.onStep = nil
			do()
		}
		return nil
	}
}

// keepOutput leaves two old build products of 400 KiB each in the history.
func (w *world) keepOutput() {
	w.owner("mkdir build; for f in a b; do head -c 400k /dev/urandom >build/$f; done")
	for _, path := range []string{"build/a", "build/b", "last"} {
		w.put("", path, "a", 1)
	}
}

func TestASizeThatIsLoweredDuringATrimAppliesFromTheNextCommit(t *testing.T) {
	w := newWorld(t, "together")
	w.keepOutput()
	check(t, w.SetLimits(Limits{Bytes: 800 << 10}))
	w.atStep("drop file", func() { check(t, w.SetLimits(Limits{Bytes: 300 << 10})) })
	check(t, w.Expire())
	equal(t, w.slots(), "2:build%2Fb")
	w.put("", "next", "a", 1)
	equal(t, w.slots(), "")
}

func TestAFileThatTwoStoresDropIsCountedOnce(t *testing.T) {
	w := newWorld(t, "together")
	w.keepOutput()
	check(t, w.SetLimits(Limits{Bytes: 400 << 10}))
	var left int64
	w.atStep("drop file", func() {
		check(t, openWorld(t, w.dir, w.state, "").Expire())
		left = w.readHead().Bytes
	})
	check(t, w.DropSpare())
	equal(t, []any{left > 0, w.readHead().Bytes}, []any{true, left})
}

func TestAVersionThatExpiresWhileItIsReadIsOmitted(t *testing.T) {
	w := newWorld(t, "together")
	w.owner("echo harmless >f; ln f .env")
	id := w.put("", "f", "a", 1).ID
	w.put("", "last", "a", 1)
	w.owner("echo the secret >.env")
	check(t, w.SetLimits(Limits{Age: time.Nanosecond}))
	w.atStep("version read", func() { check(t, w.Expire()) })
	var seen []any
	check(t, w.Versions(id, nil, func(v Version) error {
		seen = append(seen, string(v.Old), v.OldOmitted)
		return nil
	}))
	equal(t, seen, []any{"", true})
}
