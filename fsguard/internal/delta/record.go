//go:build linux

package delta

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// record is one line of the journal. Its parts take effect in this order.
type record struct {
	Version int    `json:"version,omitzero"` // on the first line
	About   *About `json:"about,omitzero"`
	// End and Begin are of version 1, where the changes between them are one command's.
	End   bool   `json:"end,omitzero"`
	Begin *About `json:"begin,omitzero"`
	// Authors describes those that the items name, and that no earlier line has.
	Authors []*Author `json:"authors,omitzero"`
	Set     []item    `json:"set,omitzero"`
	// Finish names an author that has become Done.
	Finish string `json:"finish,omitzero"`
}

// item is all that the delta holds for one path.
type item struct {
	// Path is percent-encoded, since JSON cannot carry every file name. So is an origin's.
	Path   string  `json:"path"`
	Entry  *Entry  `json:"entry,omitzero"`
	Origin *Origin `json:"origin,omitzero"`

	// The rest is the path's claim.
	By           []string `json:"by,omitzero"`
	Earlier      []string `json:"earlier,omitzero"`
	Before       *Entry   `json:"before,omitzero"`
	BeforeOrigin *Origin  `json:"before_origin,omitzero"`
	Tie          uint64   `json:"tie,omitzero"`
}

// UnmarshalJSON checks each item as it is read, so that a damaged line is refused
// at its first bad item, and not after all have been given memory.
func (it *item) UnmarshalJSON(data []byte) error {
	type unchecked item
	if err := json.Unmarshal(data, (*unchecked)(it)); err != nil {
		return err
	}
	path, err := url.PathUnescape(it.Path)
	if err != nil || !filepath.IsLocal(path) {
		return fmt.Errorf("bad path %.200q", it.Path)
	}
	for _, e := range []*Entry{it.Entry, it.Before} {
		if e == nil {
			continue
		}
		needsFile := e.Mode != 0 && !e.IsDir()
		if needsFile != (e.File != nil) {
			return fmt.Errorf("bad entry for %.200q", path)
		}
	}
	return nil
}

// encode returns a record's line, unless it is longer than Open would read.
func (r *record) encode() ([]byte, error) {
	line, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	if len(line) >= maxLine {
		return nil, fmt.Errorf("a change to %d paths is too large for the journal: %w", len(r.Set), unix.EFBIG)
	}
	return append(line, '\n'), nil
}

// recordOf describes a change for the journal of a generation. Next has all its paths,
// and batch those whose entries change.
func (d *Delta) recordOf(batch Batch, next claims, generation uint64) record {
	r := record{Set: make([]item, 0, len(next))}
	described := map[*Author]bool{}
	name := func(authors []*Author) (ids []string) {
		for _, a := range authors {
			if a.loggedIn != generation && !described[a] {
				described[a] = true
				r.Authors = append(r.Authors, a)
			}
			ids = append(ids, a.ID)
		}
		return ids
	}
	for path, c := range next {
		e, changing := batch[path]
		if !changing {
			e = d.entries[path]
		}
		it := item{Path: escape(path), Entry: e, Origin: storedOrigin(e)}
		if c != nil {
			it.By, it.Earlier, it.Tie = name(c.by), name(c.earlier), c.tie
			it.Before, it.BeforeOrigin = c.before, storedOrigin(c.before)
		}
		r.Set = append(r.Set, it)
	}
	return r
}

func escape(path string) string { return (&url.URL{Path: path}).EscapedPath() }

func storedOrigin(e *Entry) *Origin {
	if e == nil || e.File == nil || e.File.Origin == nil {
		return nil
	}
	origin := *e.File.Origin
	origin.Path = escape(origin.Path)
	return &origin
}

// loader holds what the lines that have been read so far refer to.
type loader struct {
	version int
	files   map[uint64]*File
	authors map[string]*Author
}

// replay applies a record.
func (d *Delta) replay(r *record, l *loader) error {
	if r.About != nil {
		d.About = *r.About
	}
	if l.version == 1 {
		d.replayCheckpoint(r, l)
	}
	for _, a := range r.Authors {
		if a == nil {
			return errors.New("an author is null")
		}
		a.loggedIn = d.generation
		l.authors[a.ID] = cmp.Or(l.authors[a.ID], a)
	}
	batch, next := Batch{}, claims{}
	for _, it := range r.Set {
		path, _ := url.PathUnescape(it.Path) // decoding has checked it
		c, err := l.claimOf(&it)
		if err != nil {
			return err
		}
		d.intern(l, it.Before, it.BeforeOrigin)
		d.intern(l, it.Entry, it.Origin)
		batch[path], next[path] = it.Entry, c
	}
	if l.version == 1 {
		next = d.claimsFor(batch)
	}
	d.apply(batch, next)
	if a := l.authors[r.Finish]; a != nil {
		d.finish(a)
	}
	return nil
}

// replayCheckpoint makes an author of each command in a journal of version 1.
func (d *Delta) replayCheckpoint(r *record, l *loader) {
	if r.End || r.Begin != nil {
		for _, a := range d.acting {
			d.finish(a)
		}
		d.acting = nil
	}
	if r.Begin != nil {
		a := &Author{About: *r.Begin, Status: Running}
		l.authors[a.ID] = a
		d.acting = []*Author{a}
	}
}

func (l *loader) claimOf(it *item) (*claim, error) {
	if len(it.By) == 0 {
		return nil, nil
	}
	var authors []*Author
	for _, id := range slices.Concat(it.Earlier, it.By) {
		if l.authors[id] == nil {
			return nil, fmt.Errorf("the author %.40q is unknown", id)
		}
		authors = append(authors, l.authors[id])
	}
	n := len(it.Earlier)
	return &claim{earlier: authors[:n], by: authors[n:], before: it.Before, tie: it.Tie}, nil
}

// intern gives e the one File for each of its numbers.
func (d *Delta) intern(l *loader, e *Entry, origin *Origin) {
	if e == nil {
		return
	}
	for _, f := range []**File{&e.File, &e.BaseFile} {
		if *f != nil {
			id := (*f).id
			l.files[id] = cmp.Or(l.files[id], *f)
			*f = l.files[id]
			d.lastID.Store(max(d.lastID.Load(), id))
		}
	}
	if e.File == nil {
		return
	}
	e.File.Origin = origin
	if origin == nil {
		delete(d.shared, e.File)
		return
	}
	origin.Path, _ = url.PathUnescape(origin.Path) // without a path, it is guarded more strictly
}

// stopUnfinished follows the last record.
func (d *Delta) stopUnfinished(l *loader) {
	d.acting = nil
	for _, a := range l.authors {
		if a.HasPaths() {
			a.Status = Stopped
			d.interrupted = append(d.interrupted, a)
		}
	}
	slices.SortFunc(d.interrupted, func(a, b *Author) int { return a.Time.Compare(b.Time) })
}
