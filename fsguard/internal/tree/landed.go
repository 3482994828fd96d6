//go:build linux

package tree

// Landed is a file that a commit has put in the folder. The mount goes on showing the inode number and
// change time that it had before, so that tools do not read it again. Times are in nanoseconds.
type Landed struct {
	ShownInode, Inode uint64
	ShownCtime, Ctime int64
}

// landedCache is a [Cache] that shows files so.
type landedCache interface {
	AsLandedLocked(path string) (Landed, bool)
}

// AsLanded describes a file that has landed, if the kernel knows it and it has not changed since.
func (tx *Tx) AsLanded(path string) (file Landed, ok bool) {
	tx.locked(func() {
		if cache, mounted := tx.t.cache.(landedCache); mounted {
			file, ok = cache.AsLandedLocked(path)
		}
	})
	return file, ok
}
