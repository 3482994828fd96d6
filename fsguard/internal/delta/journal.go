//go:build linux

package delta

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

const (
	formatVersion = 1
	journalName   = "journal"
	filesName     = "files"
	// slack is how far the journal may grow past twice its compact size.
	slack = 256 << 10
	// maxLine bounds a line, which may hold the whole delta: some five million paths.
	maxLine = 1 << 30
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
	if e := it.Entry; e != nil {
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

func encodeBatch(batch Batch) []item {
	items := make([]item, 0, len(batch))
	for path, e := range batch {
		items = append(items, item{(&url.URL{Path: path}).EscapedPath(), e})
	}
	return items
}

func (d *Delta) log(r record) error {
	if err := d.CatchUp(); err != nil {
		return err
	}
	line, err := r.encode()
	if err != nil {
		return err
	}
	n, err := d.journal.WriteAt(line, d.journalSize)
	if err != nil {
		truncateErr := d.journal.Truncate(d.journalSize)
		d.behind = truncateErr != nil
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
	if d.journalSize <= d.compactAt || d.checkpoint != nil {
		return
	}
	if err := d.compact(); err != nil {
		d.compactAt = 2*d.journalSize + slack // the long journal is still right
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
		line, err := r.encode()
		if err != nil {
			return err
		}
		data.Write(line)
	}

	path := filepath.Join(d.dir, journalName)
	out, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = out.Write(data.Bytes())
	if err == nil {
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
