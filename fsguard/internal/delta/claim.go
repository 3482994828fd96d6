//go:build linux

package delta

import (
	"maps"
	"slices"
)

// claim says who changed a path. It is never changed once it is in the delta.
//
// A claim is open while one of its authors is unfinished. It then also holds what the
// path goes back to if their work is set aside, and outlasts the path's entry.
type claim struct {
	// by lists the authors in the order of their first changes. In an open claim they
	// are those since it opened, and earlier has the rest.
	by, earlier []*Author
	// before is the entry that the path had when the claim opened.
	before *Entry
	// tie, unless zero, is shared by the paths of a rename.
	tie uint64
}

// claims is a change to several paths' claims. Nil removes one.
type claims map[string]*claim

func (c *claim) isOpen() bool { return c != nil && slices.ContainsFunc(c.by, (*Author).Unfinished) }

func (c *claim) has(authors []*Author) bool {
	for _, a := range authors {
		if c == nil || !slices.Contains(c.by, a) {
			return false
		}
	}
	return true
}

// Unfinished reports whether an unfinished author has changed the path.
func (d *Delta) Unfinished(path string) bool { return d.claims[path].isOpen() }

// Authors returns who changed a path: if it is Unfinished, those whose changes a rollback
// would take. It is empty for a change of format version 1. The caller must not change it.
func (d *Delta) Authors(path string) []*Author {
	if c := d.claims[path]; c != nil {
		return c.by
	}
	return nil
}

// Finished returns the changed paths that are not Unfinished, sorted.
func (d *Delta) Finished() (paths []string) {
	for path := range d.entries {
		if !d.Unfinished(path) {
			paths = append(paths, path)
		}
	}
	slices.Sort(paths)
	return paths
}

// Claimed reports whether a change to path by the acting authors would not be their first.
func (d *Delta) Claimed(path string) bool { return d.claims[path].has(d.acting) }

// Tie returns a number that is the same for all the paths of a rename, or 0.
func (d *Delta) Tie(path string) uint64 {
	if c := d.claims[path]; c != nil {
		return c.tie
	}
	return 0
}

// Tied returns the paths of a Tie. The caller must not change the map.
func (d *Delta) Tied(tie uint64) map[string]struct{} { return d.ties[tie] }

// claimWith returns the path's claim with authors added.
func (d *Delta) claimWith(path string, authors []*Author) *claim {
	old := d.claims[path]
	if old.has(authors) {
		return old
	}
	var c claim
	if old != nil {
		c = *old
	}
	if !old.isOpen() && slices.ContainsFunc(authors, (*Author).Unfinished) {
		c.earlier, c.by, c.before = c.by, nil, d.entries[path]
	}
	c.by = withAuthors(c.by, authors)
	return &c
}

// claimsFor returns the claims that follow from a batch by the acting authors.
func (d *Delta) claimsFor(batch Batch) claims {
	next := make(claims, len(batch))
	for path, e := range batch {
		authors := d.acting
		// A file that gets a new name still holds what was written under its old one.
		if e != nil && e.File != nil && len(e.File.Paths) > 0 {
			if source := d.claims[e.File.Paths[0]]; source.isOpen() && !slices.Equal(source.by, authors) {
				authors = withAuthors(source.by, authors)
			}
		}
		c := d.claimWith(path, authors)
		if e == nil && c != nil && c.before == nil {
			c = nil
		}
		next[path] = c
	}
	return next
}

// tieTogether gives the claims one tie, which it shares with all that their paths were tied to.
func (d *Delta) tieTogether(next claims) {
	var tie uint64
	existing := map[uint64]bool{}
	remaining := 0
	for path, c := range next {
		if c != nil {
			remaining++
		}
		if old := d.Tie(path); old != 0 {
			existing[old] = true
			if len(d.ties[old]) > len(d.ties[tie]) {
				tie = old // keeping the largest rewrites the fewest
			}
		}
	}
	if tie == 0 && remaining < 2 {
		return
	}
	if tie == 0 {
		tie = d.lastTie + 1
	}
	delete(existing, tie)
	for old := range existing {
		for path := range d.ties[old] {
			if _, changing := next[path]; !changing {
				next[path] = d.claims[path]
			}
		}
	}
	for path, c := range next {
		if c != nil && c.tie != tie {
			tied := *c
			tied.tie = tie
			next[path] = &tied
		}
	}
}

// Touch records that the acting authors have changed the file at path without a new
// entry. The file has changed already, so a journal that fails is only left behind.
func (d *Delta) Touch(path string) {
	if !d.Claimed(path) && d.entries[path] != nil {
		_ = d.force(nil, claims{path: d.claimWith(path, d.acting)})
	}
}

// Join adds authors to those of the paths that are Unfinished, which then share the fate
// of their work. Like Clear, it takes effect even when it fails.
func (d *Delta) Join(paths []string, authors ...*Author) error {
	next := claims{}
	for _, path := range paths {
		if c := d.claims[path]; c.isOpen() && !c.has(authors) {
			next[path] = d.claimWith(path, authors)
		}
	}
	return d.force(nil, next)
}

// Supersede makes a the only author of its paths, which hold nothing of what others wrote.
// Like Clear, it takes effect even when it fails.
func (d *Delta) Supersede(a *Author) error {
	next := claims{}
	for path := range a.paths {
		c := d.claims[path]
		if len(c.by) > 1 || c.tie != 0 {
			next[path] = &claim{by: []*Author{a}}
		}
	}
	return d.force(nil, next)
}

// Release takes the paths from their unfinished authors, and keeps what those wrote. Like
// Clear, it takes effect even when it fails.
func (d *Delta) Release(paths []string) error {
	next := claims{}
	for _, path := range paths {
		if c := d.claims[path]; c.isOpen() {
			remaining := slices.DeleteFunc(slices.Clone(c.by), (*Author).Unfinished)
			next[path] = d.closedClaim(path, c.earlier, remaining)
		}
	}
	return d.force(nil, next)
}

// closedClaim returns the claim of a path that can no longer be rolled back.
func (d *Delta) closedClaim(path string, earlier, by []*Author) *claim {
	if d.entries[path] == nil {
		return nil
	}
	return &claim{by: withAuthors(earlier, by)}
}

// Rollback gives the sorted paths the entries that they had before their unfinished
// authors came. Other paths leave the delta. Like Clear, it takes effect even when it fails.
func (d *Delta) Rollback(paths []string) error {
	batch, next := Batch{}, claims{}
	for _, path := range slices.Backward(paths) {
		batch[path], next[path] = nil, nil
		if c := d.claims[path]; c.isOpen() && c.before != nil {
			batch[path], next[path] = c.before, &claim{by: c.earlier}
			continue
		}
		// A new directory passes to whoever has something left in it.
		if e := d.entries[path]; e != nil && e.IsDir() && e.Base.Mode == 0 {
			if heir := d.survivorIn(path, batch, next); heir != nil {
				batch[path], next[path] = e, &claim{by: heir.by}
			}
		}
	}
	return d.force(batch, next)
}

// survivorIn returns the claim of something that is in dir once a change is made, or nil.
func (d *Delta) survivorIn(dir string, batch Batch, next claims) *claim {
	for _, name := range slices.Sorted(maps.Keys(d.names[dir])) {
		path := Join(dir, name)
		e, c := d.entries[path], d.claims[path]
		if _, changing := batch[path]; changing {
			e, c = batch[path], next[path]
		}
		if e != nil && e.Mode != 0 && c != nil {
			return c
		}
	}
	return nil
}

// preserved reports whether f's content may be needed for a rollback, now or once the
// acting authors have changed it.
func (d *Delta) preserved(f *File) bool {
	if d.kept[f] > 0 {
		return true
	}
	isFinished := func(path string) bool { return !d.Unfinished(path) }
	return slices.ContainsFunc(d.acting, (*Author).Unfinished) && slices.ContainsFunc(f.Paths, isFinished)
}

// setClaim replaces a path's claim. The caller retains and releases what the two go back to.
func (d *Delta) setClaim(path string, c *claim) {
	if old := d.claims[path]; old != nil {
		for _, a := range old.by {
			delete(a.paths, path)
		}
		delete(d.ties[old.tie], path)
		if len(d.ties[old.tie]) == 0 {
			delete(d.ties, old.tie)
		}
		d.countKept(old.before, -1)
		delete(d.claims, path)
	}
	if c == nil {
		return
	}
	d.claims[path] = c
	for _, a := range c.by {
		if a.Unfinished() {
			a.paths = withPath(a.paths, path)
		}
	}
	if c.tie != 0 {
		d.ties[c.tie] = withPath(d.ties[c.tie], path)
		d.lastTie = max(d.lastTie, c.tie)
	}
	d.countKept(c.before, 1)
}

func (d *Delta) countKept(e *Entry, change int) {
	if e == nil || e.File == nil {
		return
	}
	d.kept[e.File] += change
	if d.kept[e.File] == 0 {
		delete(d.kept, e.File)
	}
}

func withPath(set map[string]struct{}, path string) map[string]struct{} {
	if set == nil {
		set = map[string]struct{}{}
	}
	set[path] = struct{}{}
	return set
}

// WasFile reports whether a rollback would put something other than a directory at path.
func (d *Delta) WasFile(path string) bool {
	c := d.claims[path]
	return c != nil && c.before != nil && c.before.File != nil
}
