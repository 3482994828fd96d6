//go:build linux

package session

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/internal/disk/beneath"
	"github.com/towline-dev/towline/internal/disk/treewalk"
)

// This file is what a server asks of a session that it hosts, so that the server
// need not know where a session keeps things.

// The parts of a session's directory that its agent can fill, and its mount.
const (
	deltaDir   = "workspace"
	uploadsDir = "uploads"
	homeDir    = "sandbox/home"
	tmpDir     = "sandbox/tmp"
	mountDir   = "sandbox/mount"
)

// Measure returns protocol.TooLarge if the folder and the agent's other files take
// more than limit bytes of disk. The history is left out, or deleting a file would
// free nothing. It has its own bound.
func (s Session) Measure(limit int64) error {
	room := treewalk.Budget{Limit: limit}
	count := func(_ *beneath.Root, _ string, stat *unix.Stat_t) error {
		return room.Spend(max(treewalk.EntryCost, stat.Blocks*512))
	}
	for _, dir := range []string{s.Folder, s.Path(deltaDir), s.Path(uploadsDir), s.Path(homeDir), s.Path(tmpDir)} {
		err := withTree(dir, func(root *beneath.Root) error { return treewalk.Walk(root, "", nil, count) })
		if err != nil {
			return err
		}
	}
	return nil
}

// DropCaches deletes the sandbox's /tmp and ~/.cache. No command may be running.
func (s Session) DropCaches() error {
	for _, cache := range []string{s.Path(tmpDir), filepath.Join(s.Path(homeDir), ".cache")} {
		if err := removeTree(cache); err != nil {
			return err
		}
	}
	return nil
}

// DropSetAside discards the changes of unfinished commands from the session's open workspace.
func (Session) DropSetAside(workspace *fsguard.Workspace) error {
	changes, err := workspace.Owner().Changes()
	if err != nil {
		return err
	}
	changes = slices.DeleteFunc(changes, func(change fsguard.Change) bool { return change.State != fsguard.SetAside })
	if len(changes) == 0 {
		return nil
	}
	return workspace.Discard(changes)
}

// Packer receives one tree of an export, less the names in omit at its top.
type Packer func(root *beneath.Root, omit ...string) error

// Export hands over the folder as the sandbox sees it, and then the sandbox's home
// if it has one yet. The session's workspace must be open, and its processes frozen.
func (s Session) Export(workspace *fsguard.Workspace, packFolder, packHome Packer) error {
	if err := applyVisible(workspace); err != nil {
		return err
	}
	err := withTree(s.Folder, func(root *beneath.Root) error { return packFolder(root, fsguard.ScratchName) })
	if err != nil {
		return err
	}
	return withTree(s.Path(homeDir), func(root *beneath.Root) error { return packHome(root) })
}

// applyVisible brings the folder up to what the sandbox sees. That includes held
// paths, since no owner's tools run in a hosted folder.
func applyVisible(workspace *fsguard.Workspace) error {
	changes, err := workspace.Owner().Changes()
	if err != nil {
		return err
	}
	changes = slices.DeleteFunc(changes, func(change fsguard.Change) bool {
		return change.State == fsguard.SetAside || change.State == fsguard.Conflict
	})
	if len(changes) == 0 {
		return nil
	}
	_, err = workspace.Apply(changes)
	return err
}

// Adopt prepares a session that has never run, and whose folder came from an
// untrusted archive. Unless home is empty, that directory becomes the sandbox's home.
func (s Session) Adopt(home string) error {
	// The workspace would take what it found there for its own unfinished commit.
	if err := removeTree(filepath.Join(s.Folder, fsguard.ScratchName)); err != nil {
		return err
	}
	if home == "" {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(s.Path(homeDir)), 0o700); err != nil {
		return err
	}
	return os.Rename(home, s.Path(homeDir))
}

// Remove deletes the state of a session that is not running. It leaves the folder,
// and the history that the folder's sessions share.
func (s Session) Remove() error {
	// A process that was killed while it started a container left its mount behind.
	mount := s.Path(mountDir)
	if err := unix.Statfs(mount, new(unix.Statfs_t)); err == unix.ENOTCONN {
		_ = exec.Command("fusermount3", "-u", "-z", "--", mount).Run() // if it fails, so does the removal
	}
	return removeTree(s.Path("."))
}

func removeTree(path string) error {
	remove := func(parent *beneath.Root) error { return parent.RemoveAll(filepath.Base(path)) }
	return withTree(filepath.Dir(path), remove)
}

// withTree calls use with a directory, unless that does not exist.
func withTree(dir string, use func(*beneath.Root) error) error {
	root, err := treewalk.Open(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer root.Close()
	return use(root)
}
