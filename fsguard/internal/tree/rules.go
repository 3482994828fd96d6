//go:build linux

package tree

import "github.com/towline-dev/towline/fsguard/rules"

// Rules returns the rules in force. It needs no lock.
func (t *Tree) Rules() *rules.Set { return t.rules.Load() }

// SetRules puts other rules in force, and drops all that was derived from the old ones.
func (tx *Tx) SetRules(set *rules.Set) {
	t := tx.t
	// A walk that began under the old rules must not record what it found.
	t.links.walking.Lock()
	defer t.links.walking.Unlock()
	tx.locked(func() {
		old := t.rules.Swap(set)
		t.links.forget()
		t.filtered.forget()
		t.cache.RejudgeLocked(old)
	})
}

func (index *linkIndex) forget() {
	index.mu.Lock()
	defer index.mu.Unlock()
	index.walkedAt, index.rightAt = 0, nil
}

func (cache *filterCache) forget() {
	cache.mu.Lock()
	defer cache.mu.Unlock()
	cache.byPath = nil
}
