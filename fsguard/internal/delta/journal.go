//go:build linux

package delta

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/internal/disk/beneath"
)

const (
	formatVersion = 1
	journalName   = "journal"
	filesName     = "files"
	// slack is how far the journal may grow past twice its compact size.
	slack = 256 << 10
)

// record is one line of the journal. Its parts take effect in this order.
type record struct {
	Version int    `json:"version,omitzero"` // on the first line
	About   *About `json:"about,omitzero"`
	End     bool   `json:"end,omitzero"`
	Begin   *About `json:"begin,omitzero"`
	Set     []item `json:"set,omitzero"`
}

type item struct {
	// Path is percent-encoded, since JSON cannot carry every file name.
	Path  string `json:"path"`
	Entry *Entry `json:"entry,omitzero"`
}

func encodeBatch(batch Batch) []item {
	items := make([]item, 0, len(batch))
	for path, e := range batch {
		items = append(items, item{(&url.URL{Path: path}).EscapedPath(), e})
	}
	return items
}

// Open loads the delta in dir, or makes an empty one. It also returns the paths
// whose content is gone, as it can be after a power cut.
func Open(dir string) (d *Delta, lost []string, err error) {
	if err := os.MkdirAll(filepath.Join(dir, filesName), 0o700); err != nil {
		return nil, nil, err
	}
	d = &Delta{dir: dir, entries: map[string]*Entry{}, names: map[string]map[string]struct{}{}, touched: map[string]int64{}}
	if d.Files, err = beneath.Open(filepath.Join(dir, filesName)); err != nil {
		return nil, nil, err
	}
	if lost, err = d.load(); err != nil {
		d.Close()
		return nil, nil, fmt.Errorf("%s: %w", filepath.Join(dir, journalName), err)
	}
	return d, lost, nil
}

// Close releases the delta's descriptors.
func (d *Delta) Close() {
	d.Files.Close()
	d.journal.Close()
}

func (d *Delta) load() (lost []string, err error) {
	path := filepath.Join(d.dir, journalName)
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	files := map[uint64]*File{}
	for line := range bytes.Lines(data) {
		// A crash can cut the last line short, and a power cut can leave zeros.
		if line[len(line)-1] != '\n' || bytes.IndexByte(line, 0) >= 0 {
			break
		}
		if err := d.replay(line, files); err != nil {
			return nil, err
		}
		d.journalSize += int64(len(line))
	}
	if lost, err = d.reconcile(files); err != nil {
		return nil, err
	}
	if d.journal, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600); err != nil {
		return nil, err
	}
	if d.journalSize < int64(len(data)) {
		if err := d.journal.Truncate(d.journalSize); err != nil {
			return nil, err
		}
	}
	d.compactAt = d.journalSize + slack
	d.behind = len(lost) > 0
	if d.journalSize == 0 {
		err = d.log(record{Version: formatVersion})
	}
	return lost, err
}

func (d *Delta) replay(line []byte, files map[uint64]*File) error {
	var r record
	err := json.Unmarshal(line, &r)
	switch {
	case r.Version > formatVersion:
		return fmt.Errorf("it has format version %d and this Towline reads up to %d; upgrade Towline", r.Version, formatVersion)
	case err != nil:
		return fmt.Errorf("it is damaged at byte %d: %w", d.journalSize, err)
	case d.journalSize == 0 && r.Version < 1:
		return errors.New("it is damaged: it has no format version")
	}
	if r.About != nil {
		d.About = *r.About
	}
	if r.End || r.Begin != nil {
		d.releaseCheckpoint(d.checkpoint)
		d.checkpoint = nil
	}
	if r.Begin != nil {
		d.Begin(*r.Begin)
	}
	batch := Batch{}
	for _, it := range r.Set {
		path, err := url.PathUnescape(it.Path)
		if err != nil || !filepath.IsLocal(path) {
			return fmt.Errorf("it is damaged: bad path %q", it.Path)
		}
		if e := it.Entry; e != nil {
			if (e.File != nil) != (e.Mode != 0 && !e.IsDir()) {
				return fmt.Errorf("it is damaged: bad entry for %q", path)
			}
			e.File, e.BaseFile = d.intern(files, e.File), d.intern(files, e.BaseFile)
		}
		batch[path] = it.Entry
	}
	d.apply(batch)
	return nil
}

func (d *Delta) intern(files map[uint64]*File, f *File) *File {
	if f == nil {
		return nil
	}
	if files[f.id] == nil {
		files[f.id] = f
		d.lastID.Store(max(d.lastID.Load(), f.id))
	}
	return files[f.id]
}

// reconcile measures the files that entries name, removes the rest, and drops
// the entries whose files are missing.
func (d *Delta) reconcile(files map[uint64]*File) (lost []string, err error) {
	listing, err := d.Files.ReadDir(".")
	if err != nil {
		return nil, err
	}
	present, bases := map[*File]bool{nil: true}, map[*File]bool{}
	for _, e := range d.entries {
		bases[e.BaseFile] = true
	}
	for _, entry := range listing {
		id, _ := strconv.ParseUint(entry.Name, 10, 64)
		d.lastID.Store(max(d.lastID.Load(), id))
		f := files[id]
		if f == nil || f.refs == 0 {
			_ = d.Files.Unlink(entry.Name) // it only wastes space
			continue
		}
		stat, err := d.Files.Lstat(entry.Name)
		if err != nil {
			return nil, err
		}
		present[f] = true
		f.shared = stat.Nlink > 1
		if !bases[f] {
			d.Wrote(f, stat.Size)
		}
	}
	gone := Batch{}
	for path, e := range d.entries {
		if !present[e.File] {
			gone[path] = nil
			lost = append(lost, path)
		} else if !present[e.BaseFile] {
			e.BaseFile = nil
		}
	}
	d.apply(gone)
	if d.checkpoint != nil {
		for path, e := range d.checkpoint.before {
			if e != nil && !present[e.File] {
				d.checkpoint.before[path] = nil
			}
		}
	}
	return lost, nil
}

func (d *Delta) log(r record) error {
	if err := d.CatchUp(); err != nil {
		return err
	}
	line, err := json.Marshal(r)
	if err != nil {
		return err
	}
	n, err := d.journal.WriteAt(append(line, '\n'), d.journalSize)
	if err != nil {
		d.behind = d.journal.Truncate(d.journalSize) != nil
		return err
	}
	d.journalSize += int64(n)
	return nil
}

// CatchUp writes the journal afresh, if an earlier failure left it behind.
func (d *Delta) CatchUp() error {
	if d.behind {
		return d.compact()
	}
	return nil
}

// Sync puts the journal on the disk.
func (d *Delta) Sync() error { return unix.Fdatasync(int(d.journal.Fd())) }

func (d *Delta) compactIfLarge() {
	if d.journalSize > d.compactAt && d.checkpoint == nil && d.compact() != nil {
		d.compactAt += slack // the long journal is still right
	}
}

func (d *Delta) compact() error {
	first, since := Batch{}, Batch{}
	for path, e := range d.entries {
		first[path] = e
	}
	records := []record{{Version: formatVersion}}
	if c := d.checkpoint; c != nil && c.logged {
		for path, old := range c.before {
			first[path], since[path] = old, d.entries[path]
		}
		records = append(records, record{Begin: &c.about, Set: encodeBatch(since)})
	}
	records[0].Set = encodeBatch(first)
	if d.About.ID != "" {
		records[0].About = &d.About
	}
	var data bytes.Buffer
	for _, r := range records {
		if err := json.NewEncoder(&data).Encode(r); err != nil {
			return err
		}
	}

	path := filepath.Join(d.dir, journalName)
	out, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if _, err = out.Write(data.Bytes()); err == nil {
		err = os.Rename(out.Name(), path)
	}
	if err != nil {
		out.Close()
		os.Remove(out.Name())
		return err
	}
	d.journal.Close()
	d.journal, d.journalSize, d.behind = out, int64(data.Len()), false
	d.compactAt = 2*d.journalSize + slack
	return nil
}
