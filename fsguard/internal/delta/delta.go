//go:build linux

package delta

import (
	"maps"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/internal/disk/beneath"
)

// EntrySize is what an entry counts for in [Delta.Used], besides its file.
const EntrySize = 4096

// Batch is a change to several paths. A nil Entry takes a path out of the delta.
type Batch map[string]*Entry

// Delta is a set of changes, stored in a directory.
type Delta struct {
	// Files is the directory that holds each [File].
	Files *beneath.Root
	// About says why a set-aside group was made.
	About About

	dir     string
	entries map[string]*Entry
	// names lists, for each directory, the names in it that have entries at or beneath them.
	names map[string]map[string]struct{}
	// spellings, unless nil, finds each of those names by its letters.
	spellings map[letters][]string
	// shared holds the files that have an Origin.
	shared map[*File]struct{}
	// touched holds when each directory in names last gained or lost a name.
	touched map[string]int64
	// subdirs counts the subdirectories that each directory has gained, less those that it has lost.
	subdirs map[string]int
	lastID  atomic.Uint64
	used    int64

	// Readers do not look at authorship, so changing only that need not keep them out.
	claims  claims
	acting  []*Author
	ties    map[uint64]map[string]struct{}
	lastTie uint64
	// kept counts, for each file, the claims that would go back to it.
	kept        map[*File]int
	interrupted []*Author

	// generation counts the times that the journal has been written afresh, from 1.
	generation  uint64
	journal     *os.File // nil while loading
	journalSize int64
	compactAt   int64
	// behind means that the journal lacks something, and must be written afresh.
	behind bool
}

// Get returns the entry of a path, or nil.
func (d *Delta) Get(path string) *Entry { return d.entries[path] }

// Len counts the entries.
func (d *Delta) Len() int { return len(d.entries) }

// Used returns the bytes that the delta takes, counting a block for each entry.
func (d *Delta) Used() int64 { return d.used + EntrySize*int64(len(d.entries)) }

// Paths returns every changed path, sorted.
func (d *Delta) Paths() []string { return slices.Sorted(maps.Keys(d.entries)) }

// Names returns the names in dir that have entries at or beneath them. The
// caller must not change the map.
func (d *Delta) Names(dir string) map[string]struct{} { return d.names[dir] }

// Beneath appends the changed paths at and beneath path to list.
func (d *Delta) Beneath(list []string, path string) []string {
	if d.entries[path] != nil {
		list = append(list, path)
	}
	for name := range d.names[path] {
		list = d.Beneath(list, Join(path, name))
	}
	return list
}

// Implies reports whether something exists beneath dir, which is then a
// directory even if the owner has removed it.
func (d *Delta) Implies(dir string) bool {
	for name := range d.names[dir] {
		path := Join(dir, name)
		e := d.entries[path]
		if e != nil && e.Mode != 0 || e == nil && d.Implies(path) {
			return true
		}
	}
	return false
}

// Touched returns when dir last gained or lost a name in the delta, or 0.
func (d *Delta) Touched(dir string) int64 { return d.touched[dir] }

// Untouch forgets that time, because dir's has been set.
func (d *Delta) Untouch(dir string) { delete(d.touched, dir) }

// Set makes a change, as the acting authors. After an error nothing has changed.
func (d *Delta) Set(batch Batch) error { return d.set(batch, d.claimsFor(batch)) }

// Move is Set for a rename, whose paths it gives a [Delta.Tie].
func (d *Delta) Move(batch Batch) error {
	next := d.claimsFor(batch)
	d.tieTogether(next)
	return d.set(batch, next)
}

func (d *Delta) set(batch Batch, next claims) error {
	if err := d.logChange(batch, next); err != nil {
		return err
	}
	d.apply(batch, next)
	d.compactIfLarge()
	return nil
}

// Clear takes paths out of the delta, whoever changed them. It does so even if it
// cannot write the journal, which the error then reports: the paths' files may be
// the folder's by now.
func (d *Delta) Clear(paths []string) error {
	batch, next := make(Batch, len(paths)), make(claims, len(paths))
	for _, path := range paths {
		batch[path], next[path] = nil, nil
	}
	if d.About.ID != "" {
		d.unshareRemaining(batch)
	}
	return d.force(batch, next)
}

// apply changes entries and claims. Files are retained first and released last, so that
// one which only moves is never seen unused.
func (d *Delta) apply(batch Batch, next claims) {
	var dropped []*Entry
	for path, c := range next {
		old := d.claims[path]
		if c == old {
			continue
		}
		if c != nil {
			d.retain(c.before)
		}
		if old != nil && old.before != nil {
			dropped = append(dropped, old.before)
		}
		d.setClaim(path, c)
	}
	d.applyEntries(batch)
	for _, e := range dropped {
		d.release(e)
	}
}

func (d *Delta) applyEntries(batch Batch) {
	for _, e := range batch {
		d.retain(e)
	}
	d.dropFilePaths(batch)
	now := time.Now().UnixNano()
	for path, e := range batch {
		old := d.entries[path]
		if e == nil {
			delete(d.entries, path)
			d.unindex(path)
		} else {
			d.entries[path] = e
			d.index(path)
			if e.File != nil {
				e.File.Paths = append(e.File.Paths, path)
			}
		}
		dir, _ := Split(path)
		if d.names[dir] != nil && changesListing(old, e) {
			d.touched[dir] = now
		}
		d.countSubdirs(dir, addsDirectory(e)-addsDirectory(old))
		d.release(old)
	}
}

// dropFilePaths takes the batch's paths from the files that have them now. It makes
// one pass over the paths of each file, however many of them go.
func (d *Delta) dropFilePaths(batch Batch) {
	inBatch := func(path string) bool {
		_, found := batch[path]
		return found
	}
	done := map[*File]bool{}
	for path := range batch {
		old := d.entries[path]
		if old == nil || old.File == nil || done[old.File] {
			continue
		}
		if len(old.File.Paths) > 1 {
			done[old.File] = true
		}
		old.File.Paths = slices.DeleteFunc(old.File.Paths, inBatch)
	}
}

// Subdirs returns how many more subdirectories dir has than in the folder.
func (d *Delta) Subdirs(dir string) int { return d.subdirs[dir] }

func (d *Delta) countSubdirs(dir string, change int) {
	if change == 0 {
		return
	}
	d.subdirs[dir] += change
	if d.subdirs[dir] == 0 {
		delete(d.subdirs, dir)
	}
}

// addsDirectory is 1 if an entry adds a directory, -1 if it removes one, and otherwise 0.
func addsDirectory(e *Entry) int {
	switch {
	case e == nil || e.IsDir() == (e.Base.Mode&unix.S_IFMT == unix.S_IFDIR):
		return 0
	case e.IsDir():
		return 1
	}
	return -1
}

// changesListing reports whether a path's new entry adds a name to its directory,
// removes one or changes its type.
func changesListing(old, e *Entry) bool {
	switch {
	case e == nil:
		return true
	case old == nil:
		return e.Mode&unix.S_IFMT != e.Base.Mode&unix.S_IFMT
	}
	return e.Mode&unix.S_IFMT != old.Mode&unix.S_IFMT
}

func (d *Delta) index(path string) {
	for path != "." {
		dir, name := Split(path)
		d.indexSpelling(dir, name)
		if names := d.names[dir]; names != nil {
			names[name] = struct{}{}
			return
		}
		d.names[dir] = map[string]struct{}{name: {}}
		path = dir
	}
}

func (d *Delta) unindex(path string) {
	for path != "." && d.entries[path] == nil && d.names[path] == nil {
		dir, name := Split(path)
		d.unindexSpelling(dir, name)
		delete(d.names[dir], name)
		if len(d.names[dir]) > 0 {
			return
		}
		delete(d.names, dir)
		delete(d.touched, dir)
		path = dir
	}
}
