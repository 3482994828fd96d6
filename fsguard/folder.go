//go:build linux

package fsguard

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/internal/disk/beneath"
	"github.com/towline-dev/towline/internal/disk/statefile"
)

// ErrFolderGone means that the folder's path no longer leads to the directory that
// was shared, because that or a parent was moved, replaced or deleted.
var ErrFolderGone = errors.New("the shared folder was moved, replaced or deleted")

const (
	// folderCheckInterval is how soon the owner is warned while no request comes.
	folderCheckInterval = 2 * time.Second
	folderFileVersion   = 1
)

// CheckFolder returns an error that matches [ErrFolderGone] for as long as the folder
// is not in its place, and warns the owner once. File operations, commits and undo
// call it themselves. Call it before starting a command, or reading [Workspace.FS].
//
// It also fails once the workspace is closed, or has stopped after an internal error.
func (w *Workspace) CheckFolder() error {
	if err := w.tree.Err(); err != nil {
		return err
	}
	// The open descriptor keeps the inode's number from being used again.
	var now unix.Stat_t
	err := unix.Stat(w.config.Folder, &now)
	if err != nil && !beneath.Absent(err) {
		return fmt.Errorf("checking the shared folder: %w", err)
	}
	if err == nil && now.Dev == w.folderStat.Dev && now.Ino == w.folderStat.Ino {
		w.folderGone.Store(false)
		return nil
	}
	known := w.folderGone.Swap(true)
	if !known {
		w.warn(fmt.Sprintf("The folder %q was moved, replaced or deleted, so the agent's requests fail. "+
			"Put it back, or restart Towline to share what is there now.", w.config.Folder))
	}
	return fmt.Errorf("%w; its owner must put it back, or restart Towline", ErrFolderGone)
}

func (w *Workspace) watchFolder(ctx context.Context) {
	ticker := time.NewTicker(folderCheckInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			_ = w.CheckFolder() // for its warning
		}
	}
}

// folderID tells a directory from another that later takes its path, across restarts.
// A field is zero where the filesystem does not keep it. The device is left out,
// since its number can change at a reboot.
type folderID struct {
	Version int    `json:"version"`
	Inode   uint64 `json:"inode,omitzero"`
	// Born, in nanoseconds, tells two directories apart when an inode's number is reused.
	Born int64 `json:"born,omitzero"`
}

func identifyFolder(folder *beneath.Root) folderID {
	id := folderID{Version: folderFileVersion}
	var stat unix.Statx_t
	if err := unix.Statx(folder.FD(), "", unix.AT_EMPTY_PATH, unix.STATX_INO|unix.STATX_BTIME, &stat); err != nil {
		return id
	}
	if stat.Mask&unix.STATX_BTIME != 0 {
		id.Born = time.Unix(stat.Btime.Sec, int64(stat.Btime.Nsec)).UnixNano()
	}
	switch filesystemType(folder) {
	case unix.FUSE_SUPER_MAGIC, unix.MSDOS_SUPER_MAGIC, unix.EXFAT_SUPER_MAGIC, unix.OVERLAYFS_SUPER_MAGIC,
		unix.V9FS_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC:
		// These may number their inodes afresh each time that they are mounted.
	default:
		id.Inode = stat.Ino
	}
	return id
}

// filesystemType returns the magic number of statfs(2), or 0.
func filesystemType(folder *beneath.Root) uint32 {
	var stat unix.Statfs_t
	if err := unix.Fstatfs(folder.FD(), &stat); err != nil {
		return 0
	}
	return uint32(stat.Type)
}

func (id folderID) differs(other folderID) bool {
	inodeDiffers := id.Inode != 0 && other.Inode != 0 && id.Inode != other.Inode
	birthDiffers := id.Born != 0 && other.Born != 0 && id.Born != other.Born
	return inodeDiffers || birthDiffers
}

func folderFile(dir string) string { return filepath.Join(dir, "folder.json") }

// belongsElsewhere reports whether the state in dir was made for another directory
// at the folder's path. State that names none is claimed for this one.
func (w *Workspace) belongsElsewhere(dir string) (bool, error) {
	if w.config.Exclusive {
		return false, nil // whoever embeds it may move the folder and its state together
	}
	var recorded folderID
	err := statefile.Load(folderFile(dir), folderFileVersion, &recorded)
	if errors.Is(err, fs.ErrNotExist) {
		return false, statefile.Save(folderFile(dir), w.folderID)
	}
	return recorded.differs(w.folderID), err
}

// historyDir returns where this directory's history is. Each directory that has had
// the folder's path has its own, and finds it again if it is put back.
func (w *Workspace) historyDir() (string, error) {
	elsewhere, err := w.belongsElsewhere(w.config.HistoryDir)
	if !elsewhere {
		return w.config.HistoryDir, err
	}
	name := fmt.Sprintf("%d-%d", w.folderID.Inode, w.folderID.Born)
	return filepath.Join(w.config.HistoryDir, "successors", name), err
}
