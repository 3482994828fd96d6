//go:build linux

package history

import (
	"slices"

	"github.com/towline-dev/towline/fsguard/internal/guard"
	"github.com/towline-dev/towline/fsguard/internal/merge"
)

// rewind is one path on its way back.
type rewind struct {
	start Identity // what the folder holds
	version
	ignored bool
	stuck   bool // a later edit cannot be merged
	// goal is the earliest of the changes that are taken back, and goalCommit its commit.
	goal       *entry
	goalCommit uint64
}

// version is one that a path has had. Its content is a file, merged text, or missing.
type version struct {
	Identity
	file File
	// isPrefix means that the content is only the first Size bytes of file.
	isPrefix bool
	text     []byte
	// missing means that the content is no longer kept. An earlier version's may still be.
	missing bool
}

func (v *version) content() ([]byte, bool) {
	if v.file.Root == nil {
		return v.text, v.isRegular() && !v.missing
	}
	data, ok := v.file.content()
	if ok && v.isPrefix {
		return data[:min(int64(len(data)), v.Size)], int64(len(data)) >= v.Size
	}
	return data, ok
}

// lineage maps a version to the earlier ones that had its content. An undo and a touch
// give a file another time, which must not pass for an edit.
type lineage map[Identity][]Identity

func (l lineage) learn(rec *record) {
	for _, e := range rec.entries {
		for _, earlier := range []Identity{e.Was, e.Restores} {
			if earlier.exists() && e.Status.changed() {
				l[dataOf(e.After)] = append(l[dataOf(e.After)], dataOf(earlier))
			}
		}
	}
}

// same reports whether a version has the content of an earlier one.
func (l lineage) same(later, earlier Identity) bool {
	found := []Identity{dataOf(later)}
	for i := 0; i < len(found); i++ {
		if alike(found[i], earlier) {
			return true
		}
		for _, next := range l[found[i]] {
			if !slices.Contains(found, next) {
				found = append(found, next)
			}
		}
	}
	return false
}

// rewindOf returns a path's way back, which starts at what the folder holds.
func (u *undoing) rewindOf(p string, ignored bool) (*rewind, error) {
	if u.paths[p] == nil {
		place := File{u.folder, p}
		now, err := place.identify()
		if err != nil {
			return nil, err
		}
		u.paths[p] = &rewind{start: now, version: version{Identity: now, file: place}, ignored: ignored}
	}
	return u.paths[p], nil
}

// stepBack takes one path back over one commit.
func (u *undoing) stepBack(rec *record, e *entry, undone map[name]bool) error {
	p := u.stored(e)
	r, err := u.rewindOf(p, e.Ignored)
	if err != nil {
		return err
	}
	if !e.InPlace {
		r.goal, r.goalCommit = e, rec.Seq
	}
	if _, skipped := u.skipped[p]; skipped || r.stuck {
		return nil
	}
	if e.InPlace {
		r.unalter(e)
		return nil
	}
	old, err := u.displaced(rec, e, r)
	if err != nil {
		return err
	}
	if e.Before.kind() == e.After.kind() && r.kind() == e.After.kind() && !samePermissions(r.Identity, e.After) {
		old.Mode = r.Mode // keep a later chmod
	}
	from := rec.movedFrom(e)
	goesBack := from != nil && !undone[from.Path] && u.covers(from.path()) && u.denial(rec, from) == ""
	if goesBack && r.isRegular() && r.Ino == e.After.Ino {
		r.version = old // whatever was written to it since goes back to its old name with it
		return nil
	}
	u.rewindTo(old, r, rec, e)
	return nil
}

// unalter takes back a chmod or a touch, but for what has been changed again since.
func (r *rewind) unalter(e *entry) {
	if !r.isRegular() {
		return
	}
	if samePermissions(r.Identity, e.After) {
		r.Mode = e.Before.Mode
	}
	if alike(r.Identity, e.After) {
		r.Mtime = e.Before.Mtime
	}
}

// displaced returns the version that an entry replaced. R is the path's, after the commit.
func (u *undoing) displaced(rec *record, e *entry, r *rewind) (version, error) {
	old := version{Identity: e.Before}
	if !e.displaces() {
		return old, nil
	}
	slot := u.inCommit(rec.Seq, e.slot)
	kept, err := slot.identify()
	isKept := kept.exists()
	if err == nil && !isKept {
		isKept, err = u.refill(rec.Seq, e)
	}
	switch {
	case isKept:
		old.file = slot
		if rec.moves(e) && kept.exists() && !u.lineage.same(kept, e.Before) {
			old.Size, old.Mtime = kept.Size, kept.Mtime // it was edited under its new name
		}
	case e.Appended && r.file.Root != nil && u.lineage.same(r.Identity, e.After):
		old.file, old.isPrefix = r.file, true
	case !e.Appended || r.missing:
		old.missing = true
	default:
		r.stuck = true
	}
	return old, err
}

// committed returns the content that a commit installed, if that is known.
func (u *undoing) committed(rec *record, e *entry) ([]byte, bool) {
	from := rec.movedFrom(e)
	if from == nil || e.Saved != nil {
		return u.saved(rec.Seq, e)
	}
	slot := u.inCommit(rec.Seq, from.slot)
	data, ok := slot.content()
	kept, _ := slot.identify()
	return data, ok && u.lineage.same(kept, e.After)
}

// rewindTo makes old the version of r, or merges it with the edits since e's commit.
func (u *undoing) rewindTo(old version, r *rewind, rec *record, e *entry) {
	var ours []byte
	base, haveBase := u.committed(rec, e)
	haveOurs := false
	unchanged := u.lineage.same(r.Identity, e.After)
	if r.hasContent() && (haveBase || !unchanged) {
		ours, haveOurs = r.content()
	}
	asCommitted := r.kind() == e.After.kind()
	if asCommitted && haveBase && haveOurs {
		asCommitted = guard.SameContent(e.path(), base, ours)
	} else if asCommitted && r.hasContent() && !isObject(e.path()) {
		asCommitted = unchanged
	}
	switch {
	case asCommitted:
		r.version = old
		return
	case r.kind() == old.kind() && (!r.hasContent() || u.lineage.same(r.Identity, old.Identity)):
		r.stuck = false
		return // it is already back
	case !r.exists() && old.isDir() && e.After.isDir():
		return // the commit changed a directory's mode, and the directory has gone since
	case r.missing || old.missing:
		r.version = version{Identity: Identity{Mode: r.Mode}, missing: true}
		return
	}
	theirs, haveTheirs := old.file.content()
	if !haveOurs || !haveTheirs || r.kind() != old.kind() {
		r.stuck = true
		return
	}
	if guard.SameContent(e.path(), ours, theirs) {
		return
	}
	r.stuck = inRepository(e.path()) || !haveBase || !r.isRegular() || !e.After.isRegular()
	if !r.stuck {
		merged, clean := merge.Text(base, ours, theirs)
		r.version = version{Identity: Identity{Mode: old.Mode, Size: int64(len(merged))}, text: merged}
		r.stuck = !clean
	}
}
