//go:build linux

package delta

import (
	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/history"
)

// Entry is what a path has become. It is never changed once it has been Set.
type Entry struct {
	// Mode is st_mode, or 0 for a deletion. A deleted directory has an entry for
	// each thing that was in it, so nothing else beneath it is masked.
	Mode uint32 `json:"mode,omitzero"`
	// File holds anything but a directory. Hard links share one.
	File *File `json:"file,omitzero"`
	// ModTime is a directory's, in nanoseconds. Zero leaves the folder's. A file that was
	// touched while it was frozen has both of its times here, in each of its entries.
	ModTime    int64 `json:"mtime,omitzero"`
	AccessTime int64 `json:"atime,omitzero"`
	// Base is what the folder held when the path first changed, and BaseFile a
	// copy of it, if it could be needed for a merge.
	Base     history.Identity `json:"base,omitzero"`
	BaseFile *File            `json:"base_file,omitzero"`
}

// IsDir reports whether the path is now a directory.
func (e *Entry) IsDir() bool { return e.Mode&unix.S_IFMT == unix.S_IFDIR }
