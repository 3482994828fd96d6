//go:build linux

package delta

import (
	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/internal/disk/beneath"
)

// Origin says how a file came to share its inode with the folder.
type Origin struct {
	// Path is the inode's name in the folder. It is empty if that is not known.
	Path string `json:"path,omitzero"`
	// Size and Mtime tell whether it has been written since.
	Size  int64 `json:"size"`
	Mtime int64 `json:"mtime"`
	// Links is how many names it had then, the delta's included.
	Links uint64 `json:"links"`
}

func originOf(path string, stat *unix.Stat_t) *Origin {
	return &Origin{Path: path, Size: stat.Size, Mtime: stat.Mtim.Nano(), Links: uint64(stat.Nlink)}
}

// Unchanged reports whether the file, which stat describes, holds what it did.
func (o *Origin) Unchanged(stat *unix.Stat_t) bool {
	return stat.Size == o.Size && stat.Mtim.Nano() == o.Mtime
}

// Restore makes stat describe what the file held.
func (o *Origin) Restore(stat *unix.Stat_t) {
	stat.Size, stat.Blocks = o.Size, (o.Size+511)/512
	stat.Mtim = unix.NsecToTimespec(o.Mtime)
	stat.Ctim = stat.Mtim
}

// Share hard-links the folder's file at path, which stat describes. That takes no
// time and no space. The result is always [Delta.Frozen].
func (d *Delta) Share(folder *beneath.Root, path string, stat *unix.Stat_t) (*File, error) {
	f, err := d.link(folder, path)
	f.Origin = originOf(path, stat)
	f.Origin.Links++
	return f, err
}

func (d *Delta) link(root *beneath.Root, path string) (*File, error) {
	f := &File{id: d.lastID.Add(1), frozen: true}
	return f, root.Link(path, d.Files, f.Name())
}

// SetOrigin records that f, which an entry names, is now the folder's too.
func (d *Delta) SetOrigin(f *File, origin *Origin) {
	f.Origin, f.frozen = origin, true
	d.shared[f] = struct{}{}
	d.relog(f)
}

// Shared returns the files that have an Origin and a path.
func (d *Delta) Shared() []*File {
	var files []*File
	for f := range d.shared {
		if len(f.Paths) > 0 {
			files = append(files, f)
		}
	}
	return files
}

// Unshare moves the inode of private, a copy of f that no entry names, into f's place.
func (d *Delta) Unshare(f, private *File) error {
	if err := d.Files.Rename(private.Name(), d.Files, f.Name(), 0); err != nil {
		return err
	}
	d.Wrote(f, private.size)
	f.Origin = nil
	delete(d.shared, f)
	d.relog(f)
	return nil
}

// unshareRemaining is for a set-aside group of which the batch's paths have been
// committed. A hard link to one of them that stays behind gets a copy, since no
// tree looks after a group's files.
func (d *Delta) unshareRemaining(batch Batch) {
	leaving := map[*File]int{}
	for path := range batch {
		if e := d.entries[path]; e != nil && e.File != nil {
			leaving[e.File]++
		}
	}
	for f, names := range leaving {
		if names == len(f.Paths) {
			continue
		}
		stat, err := d.Files.Lstat(f.Name())
		if err != nil || stat.Nlink == 1 {
			continue
		}
		private, err := d.Copy(d.Files, f.Name(), &stat)
		if err == nil && d.Unshare(f, private) != nil {
			d.Abandon(private)
		}
	}
}
