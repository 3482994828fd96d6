//go:build linux

package delta

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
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
		subdirs: map[string]int{},
		claims:  claims{},
		ties:    map[uint64]map[string]struct{}{},
		kept:    map[*File]int{},

		generation: 1,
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
	l := &loader{files: map[uint64]*File{}, authors: map[string]*Author{}}
	torn, err := d.replayAll(journal, l, maxLine)
	if err == nil {
		lost, err = d.reconcile(l.files)
		d.stopUnfinished(l)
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
	// A journal of an older version is written afresh before anything is added to it.
	d.behind = len(lost) > 0 || d.journalSize > 0 && l.version < formatVersion
	if d.journalSize == 0 {
		err = d.log(record{Version: formatVersion})
	}
	return lost, err
}

// replayAll applies the journal's lines. It reports whether the journal ends in
// something else: a crash can cut the last line short, and a power cut can leave zeros.
func (d *Delta) replayAll(journal *os.File, l *loader, limit int) (torn bool, err error) {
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
		if err := d.replayLine(line, l); err != nil {
			return false, err
		}
		d.journalSize += int64(length)
	}
}

func (d *Delta) replayLine(line []byte, l *loader) error {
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
	if d.journalSize == 0 {
		l.version = r.Version
	}
	if err := d.replay(&r, l); err != nil {
		return fmt.Errorf("it is damaged at byte %d: %w", d.journalSize, err)
	}
	return nil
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
	for _, c := range d.claims {
		if c.before != nil {
			bases[c.before.BaseFile] = true
		}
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
		f.frozen = stat.Nlink > 1 || f.Origin != nil
		// A journal of version 1 has no origins, and a crash can come before one is written.
		if f.frozen && f.Origin == nil && !bases[f] && stat.Mode&unix.S_IFMT == unix.S_IFREG {
			d.SetOrigin(f, originOf("", &stat))
		}
		if !bases[f] {
			d.Wrote(f, stat.Size)
		}
	}
	return d.dropMissing(present), nil
}

// dropMissing forgets what depends on a file that is not present, and returns the paths that lose their entries.
func (d *Delta) dropMissing(present map[*File]bool) (lost []string) {
	gone, next := Batch{}, claims{}
	for path, c := range d.claims {
		if c.before != nil && !present[c.before.File] {
			next[path] = &claim{by: c.by, tie: c.tie}
		}
	}
	for path, e := range d.entries {
		if !present[e.File] {
			gone[path], next[path] = nil, nil
			lost = append(lost, path)
		} else if !present[e.BaseFile] {
			e.BaseFile = nil
		}
	}
	d.apply(gone, next)
	return lost
}
