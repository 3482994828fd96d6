package dispatch

import "time"

// A cancel that finds nothing running may have overtaken its target, so it is
// kept for longer than the link lets a request travel.
const (
	tombstoneLife = 5 * time.Minute
	maxTombstones = 4096
)

func (d *Dispatcher) cancel(target name) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if r := d.running[target]; r != nil {
		r.cancel(ErrCanceled)
	} else {
		d.canceled.add(target)
	}
}

// tombstones holds the latest names that were canceled while not running, in
// two generations so that the old are dropped without a scan.
type tombstones struct{ young, old map[name]time.Time }

func (t *tombstones) add(key name) {
	if t.young == nil || len(t.young) >= maxTombstones {
		t.young, t.old = map[name]time.Time{}, t.young
	}
	t.young[key] = time.Now()
}

// take reports whether key was canceled lately, and forgets it.
func (t *tombstones) take(key name) bool {
	when, found := t.young[key]
	if !found {
		when, found = t.old[key]
	}
	delete(t.young, key)
	delete(t.old, key)
	return found && time.Since(when) < tombstoneLife
}
