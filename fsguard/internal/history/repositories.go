//go:build linux

package history

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/guard"
	"github.com/towline-dev/towline/internal/disk/beneath"
	"github.com/towline-dev/towline/internal/disk/git"
)

// Git's files are merged by what they mean. A [git.Merger] rules on them, and this file
// turns its rulings into the changes of a commit, or the steps of an undo.

// witness is the folder as a merger reads it. It keeps the first version that it saw of
// each path, so that a later save is found like any other.
type witness struct {
	folder *beneath.Root
	seen   map[string]Identity
}

func (w *witness) identify(name string) Identity {
	id, known := w.seen[name]
	if !known {
		id, _ = File{w.folder, name}.identify() // the commit reports what cannot be looked at
		w.seen[name] = id
	}
	return id
}

func (w *witness) Open(name string) (fs.File, error) {
	w.identify(name)
	return File{w.folder, name}.open()
}

func (s *Store) newMerger() (*git.Merger, *witness) {
	folder := &witness{s.folder, map[string]Identity{}}
	locate := func(dir string) string { return File{s.folder, dir}.locate() }
	return &git.Merger{Files: folder, Folder: s.options.Folder, Locate: locate}, folder
}

// locate returns the absolute path of a file, or "" if it is absent or a link.
func (f File) locate() string {
	if f.Root == nil {
		return ""
	}
	file, err := f.open()
	if err != nil {
		return ""
	}
	defer file.Close()
	absolute, _ := os.Readlink(fmt.Sprint("/proc/self/fd/", file.Fd()))
	return absolute
}

// SameContent reports whether two files are known to say the same, as versions of a path.
func SameContent(path string, a, b File) bool {
	x, haveX := a.contentUpTo(MergeLimit(path))
	y, haveY := b.contentUpTo(MergeLimit(path))
	return haveX && haveY && guard.SameContent(path, x, y)
}

// sideOf describes a version to a merger. Only a regular file has content that it may read.
func sideOf(mode uint32, read func() ([]byte, bool), locate func() string) git.Side {
	id := Identity{Mode: mode}
	if !id.isRegular() {
		read = func() ([]byte, bool) { return nil, false }
	}
	return git.Side{IsFile: id.isLeaf(), IsDir: id.isDir(), Read: sync.OnceValues(read), Locate: locate}
}

// mergeRepositories returns a plan's changes with the merger's rulings, and notes what it has to say.
func (j *judge) mergeRepositories(plan *Plan) []Change {
	merger, folder := j.newMerger()
	edits, bases := map[string]git.Edit{}, map[string]Identity{}
	for _, c := range plan.Changes {
		if !plan.isUndo && inRepository(c.Path) {
			edits[c.Path], bases[c.Path] = editOf(c, folder.identify(c.Path)), c.Base
		}
	}
	if len(edits) == 0 {
		return plan.Changes
	}
	for p, edit := range edits {
		// Commits that were set aside may build on those that were applied. Their reflog will tell.
		if _, logged := edits[path.Dir(p)+"/logs/HEAD"]; logged && guard.IsIndex(p) && !edit.Untouched {
			edit.Untouched = j.wasApplied(p, bases[p], folder.identify(p))
			edits[p] = edit
		}
	}
	occasion := git.Commit
	if plan.Policy == Stop {
		occasion = git.Apply
	}
	rulings := merger.Merge(edits, occasion)
	j.record.notes, j.record.switches = merger.Notes, merger.Switches

	changes := slices.Clone(plan.Changes)
	for _, p := range slices.Sorted(maps.Keys(rulings)) {
		if _, planned := edits[p]; !planned {
			changes = append(changes, Change{Path: p})
		}
	}
	for i := range changes {
		c := &changes[i]
		c.ruling = rulings[c.Path]
		switch c.ruling.Action {
		case git.Take:
			c.Base, c.BaseContent = folder.identify(c.Path), File{}
			c.SameContent = c.SameContent && edits[c.Path].Untouched
		case git.Write:
			*c = written(c.Path, folder.identify(c.Path), c.ruling)
		}
	}
	return changes
}

func editOf(c Change, now Identity) git.Edit {
	readWanted := func() ([]byte, bool) {
		if c.Source.Root == nil {
			return c.Content, true
		}
		return c.Source.contentUpTo(git.MaxIndexSize)
	}
	edit := git.Edit{
		Base: sideOf(c.Base.Mode, c.baseContent, nil), Want: sideOf(c.Mode, readWanted, c.Source.locate),
		Untouched: sameData(now, c.Base), Time: time.Now(), BaseWritten: time.Unix(0, c.Base.Mtime),
	}
	if c.BaseContent.Root != nil {
		if copied, err := c.BaseContent.Root.Lstat(c.BaseContent.Path); err == nil {
			edit.BaseTaken = time.Unix(copied.Ctim.Unix())
		}
	}
	if c.Source.Root != nil && !isObject(c.Path) {
		source, _ := c.Source.identify() // staging reports it
		edit.Time = time.Unix(0, source.Mtime)
	}
	return edit
}

// written returns the change that puts a ruling's content in place of now.
func written(path string, now Identity, ruling git.Ruling) Change {
	change := Change{Path: path, Base: now, Content: ruling.Content, ruling: ruling}
	switch {
	case ruling.Content == nil:
	case now.isRegular():
		change.Mode = now.Mode
	default:
		change.Mode = unix.S_IFREG | beneath.Umasked(0o666)
	}
	if guard.IsIndex(path) && now.isRegular() {
		change.ModTime = time.Unix(0, now.Mtime) // git trusts no entry that is as recent as its index
	}
	return change
}

// obey settles an entry as the merger ruled, or else as any file. It fails if the owner's git
// has written to the path since the merger looked.
func (j *judge) obey(e *entry, policy Policy) error {
	switch ruling := e.change.ruling; ruling.Action {
	case git.Leave:
		e.leave(Unchanged, "")
	case git.Refuse:
		e.leave(Refused, ruling.Reason)
	case git.AsFile:
		j.decide(e)
		if e.Status == Overwrote && policy != Stop && guard.IsSetting(e.path()) {
			e.leave(Refused, reasonChanged) // the owner's git would act on it at once
		}
		if e.Status == Overwrote && j.standsAlone(e.path()) && j.wasApplied(e.path(), e.change.Base, e.Before) {
			e.Status = Applied
			j.record.superseded = append(j.record.superseded, e.path())
		}
	default:
		if !e.Before.isDir() && !sameData(e.Before, e.change.Base) {
			return fmt.Errorf("%w, at %q", errRaced, e.path())
		}
		j.decide(e)
		if e.Status == Applied && ruling.Content != nil {
			e.Status = Merged
		}
	}
	return nil
}

// stepBackRepositories takes back one commit's changes to git directories.
func (u *undoing) stepBackRepositories(rec *record, entries []*entry, undone map[name]bool) error {
	if len(entries) == 0 {
		return nil
	}
	edits, byPath := map[string]git.Edit{}, map[string]*entry{}
	for _, e := range entries {
		r, err := u.rewindOf(u.stored(e), e.Ignored)
		if err != nil {
			return err
		}
		edits[u.stored(e)], byPath[u.stored(e)] = u.reversed(rec, e, r), e
	}
	occasion := git.Undo
	if rec.Undoes != nil && !rec.Redo {
		occasion = git.Redo
	}
	rulings := u.merger.Merge(edits, occasion)
	for p, ruling := range rulings {
		r, err := u.rewindOf(p, false)
		switch {
		case err != nil, ruling.Action == git.Leave:
		case ruling.Action == git.Write:
			change := written(p, r.Identity, ruling)
			r.version = version{Identity: Identity{Mode: change.Mode, Size: int64(len(change.Content))}}
			r.text = change.Content
		case ruling.Action == git.Take && !edits[p].Untouched:
			r.version, err = u.displaced(rec, byPath[p], r)
		default:
			err = u.stepBack(rec, byPath[p], undone)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// reversed returns the edit that takes an entry back. R is its path's.
func (u *undoing) reversed(rec *record, e *entry, r *rewind) git.Edit {
	old := func() File {
		version, _ := u.displaced(rec, e, r) // taking it meets the same error
		return version.file
	}
	readCommitted := func() ([]byte, bool) { return u.committed(rec, e) }
	readOld := func() ([]byte, bool) { return old().contentUpTo(git.MaxIndexSize) }
	return git.Edit{
		Base:      sideOf(e.After.Mode, readCommitted, nil),
		Want:      sideOf(e.Before.Mode, readOld, func() string { return old().locate() }),
		Untouched: r.kind() == e.After.kind() && u.lineage.same(r.Identity, e.After), Time: rec.Time,
	}
}
