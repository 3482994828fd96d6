//go:build linux

package delta

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Export makes a new Delta in dir with the entries of paths, which the caller
// must then clear or roll back. It appears whole or not at all. If dir exists, an
// earlier call got that far before a crash, and Export does nothing.
func (d *Delta) Export(dir string, about About, paths []string) (err error) {
	if _, err := os.Lstat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	temp := filepath.Join(filepath.Dir(d.dir), "export")
	defer os.RemoveAll(temp)
	if err := os.RemoveAll(temp); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o700); err != nil {
		return err
	}
	group, _, err := Open(temp)
	if err != nil {
		return err
	}
	defer group.Close()

	copies := map[*File]*File{}
	batch := Batch{}
	for _, path := range paths {
		e := *d.entries[path]
		// A link will do for a file that the workspace is about to drop, or never writes.
		dropped := e.File != nil && !e.File.frozen && d.kept[e.File] == 0 && len(e.File.Paths) == 1
		e.File, err = group.take(d, e.File, dropped, copies)
		if err != nil {
			return err
		}
		e.BaseFile, err = group.take(d, e.BaseFile, true, copies)
		if err != nil {
			return err
		}
		batch[path] = &e
	}
	group.About = about
	group.apply(batch, nil)
	if err := group.compact(); err != nil {
		return err
	}
	return os.Rename(temp, dir)
}

// take returns d's own copy of a file of from, or nil for nil. Copies holds those made so far.
func (d *Delta) take(from *Delta, f *File, linkable bool, copies map[*File]*File) (*File, error) {
	if f == nil || copies[f] != nil {
		return copies[f], nil
	}
	if linkable {
		link, err := d.link(from.Files, f.Name())
		if err == nil {
			copies[f] = link
			return link, nil
		}
	}
	stat, err := from.Files.Lstat(f.Name())
	if err != nil {
		return nil, err
	}
	copies[f], err = d.Copy(from.Files, f.Name(), &stat)
	return copies[f], err
}
