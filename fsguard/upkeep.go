//go:build linux

package fsguard

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/towline-dev/towline/internal/disk/beneath"
	"github.com/towline-dev/towline/internal/disk/statefile"
)

// HistoryHoldings returns the bytes of disk that [Workspace.DropSpareHistory] would free, and the
// paths at which the history has the only copy of a version of the owner's.
func (w *Workspace) HistoryHoldings() (spare int64, onlyCopies []string, err error) {
	holdings, err := w.history.Holdings()
	return holdings.Spare, holdings.OnlyCopies, err
}

// DropSpareHistory drops the dependencies and build output that are kept for undo, but for the latest commit's.
func (w *Workspace) DropSpareHistory() error { return w.history.DropSpare() }

// MadeFor reports whether the state in dir, a Config's StateDir or HistoryDir, may have been made for the
// directory that is now at folder, whatever its path was then. Sure means that it is known to have been.
func MadeFor(dir, folder string) (maybe, sure bool) {
	root, err := beneath.Open(folder)
	if err != nil {
		return false, false
	}
	defer root.Close()
	var recorded folderID
	if err := statefile.Load(folderFile(dir), folderFileVersion, &recorded); err != nil {
		return true, false
	}
	// Neither field is enough alone: inodes are reused, and a checkout makes many directories in one tick.
	now := identifyFolder(root)
	return !recorded.differs(now), recorded == now && now.Inode != 0 && now.Born != 0
}

// Disown makes the state in dir, which no workspace has open, belong to the next folder that is opened with it.
// That is for a folder that was copied to its new place, as between filesystems.
func Disown(dir string) error {
	if _, err := os.Stat(filepath.Join(dir, "successors")); err == nil {
		return nil // it holds the histories of several folders, and which is meant is not known
	}
	err := os.Remove(folderFile(dir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
