//go:build linux

package delta

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/internal/disk/beneath"
)

// Open loads the delta in dir, or makes an empty one. It also returns the paths
// whose content is gone, as it can be after a power cut.
func Open(dir string) (d *Delta, lost []string, err error) {
	if err := os.MkdirAll(filepath.Join(dir, filesName), 0o700); err != nil {
		return nil, nil, err
	}
	d = &Delta{
		dir:     dir,
		entries: map[string]*Entry{},
		names:   map[string]map[string]struct{}{},
		shared:  map[*File]struct{}{},
		touched: map[string]int64{},
	}
	d.Files, err = beneath.Open(filepath.Join(dir, filesName))
	if err != nil {
		return nil, nil, err
	}
	lost, err = d.load()
	if err != nil {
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
	journal, err := os.OpenFile(filepath.Join(d.dir, journalName), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	files := map[uint64]*File{}
	torn, err := d.replayAll(journal, files, maxLine)
	if err == nil {
		lost, err = d.reconcile(files)
	}
	d.journal = journal
	if err != nil {
		return nil, err
	}
	if torn {
		if err := journal.Truncate(d.journalSize); err != nil {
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

// replayAll applies the journal's lines. It reports whether the journal ends in
// something else: a crash can cut the last line short, and a power cut can leave zeros.
func (d *Delta) replayAll(journal *os.File, files map[uint64]*File, limit int) (torn bool, err error) {
	in := bufio.NewReaderSize(journal, 64<<10)
	for {
		// A line is measured before it is given memory.
		var line []byte
		length := 0
		for err = bufio.ErrBufferFull; err == bufio.ErrBufferFull; {
			line, err = in.ReadSlice('\n')
			length += len(line)
			if bytes.IndexByte(line, 0) >= 0 {
				return true, nil
			}
			if length > limit {
				return false, fmt.Errorf("it is damaged at byte %d: a line is over %d MiB", d.journalSize, limit>>20)
			}
		}
		if err == io.EOF {
			return length > 0, nil
		}
		if err != nil {
			return false, err
		}
		if length > len(line) {
			line = make([]byte, length)
			if _, err := journal.ReadAt(line, d.journalSize); err != nil {
				return false, err
			}
		}
		if err := d.replay(line, files); err != nil {
			return false, err
		}
		d.journalSize += int64(length)
	}
}

func (d *Delta) replay(line []byte, files map[uint64]*File) error {
	var r record
	err := json.Unmarshal(line, &r)
	switch {
	case r.Version > formatVersion:
		return fmt.Errorf("it has format version %d and this Towline reads up to %d; upgrade Towline",
			r.Version, formatVersion)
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
		path, _ := url.PathUnescape(it.Path) // decoding has checked it
		if e := it.Entry; e != nil {
			e.File, e.BaseFile = d.intern(files, e.File), d.intern(files, e.BaseFile)
		}
		batch[path] = it.Entry
	}
	d.apply(batch)
	return nil
}

// intern returns the one File for f's number.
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
		f.frozen = stat.Nlink > 1
		if f.frozen && !bases[f] && stat.Mode&unix.S_IFMT == unix.S_IFREG {
			d.SetOrigin(f, originOf("", &stat))
		}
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
