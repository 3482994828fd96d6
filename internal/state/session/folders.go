//go:build linux

package session

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/internal/disk/beneath"
	"github.com/towline-dev/towline/internal/disk/statefile"
)

// This file is about a folder's state as a whole. Any of its sessions stands for the folder.

// Folders returns a session of each folder that has state in the default directory, by path.
// Strays are the directories there that do not say whose they are.
func Folders() (folders []Session, strays []string, err error) {
	root, err := statefile.Dir()
	if err != nil {
		return nil, nil, err
	}
	root, err = beneath.Resolve(root)
	if err != nil {
		return nil, nil, err
	}
	entries, err := os.ReadDir(filepath.Join(root, "folders"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, nil, err
	}
	for _, entry := range entries {
		dir := filepath.Join(root, "folders", entry.Name())
		if s, found := ownerOf(root, dir); found {
			folders = append(folders, s)
		} else {
			strays = append(strays, dir)
		}
	}
	slices.SortFunc(folders, func(a, b Session) int { return cmp.Compare(a.Folder, b.Folder) })
	return folders, strays, nil
}

func ownerOf(root, dir string) (Session, bool) {
	sessions, _ := os.ReadDir(filepath.Join(dir, "sessions"))
	for _, entry := range sessions {
		var policy Policy
		err := statefile.Load(filepath.Join(dir, "sessions", entry.Name(), "policy.json"), policyVersion, &policy)
		s := Session{Root: root, Folder: policy.Folder, Name: entry.Name()}
		if err == nil && s.folderDir() == dir {
			return s, true
		}
	}
	return Session{}, false
}

// Siblings returns all the folder's sessions, the default one first.
func (s Session) Siblings() []Session {
	var all []Session
	for _, name := range s.Names() {
		s.Name = name
		if name == DefaultName {
			all = slices.Insert(all, 0, s)
		} else {
			all = append(all, s)
		}
	}
	return all
}

// InPlace reports whether the folder's path still leads to a directory that its state was made for.
func (s Session) InPlace() bool {
	maybe, _ := s.madeFor(s.Folder)
	return maybe
}

// madeFor is [fsguard.MadeFor] for any of the folder's sessions.
func (s Session) madeFor(folder string) (maybe, sure bool) {
	for _, sibling := range s.Siblings() {
		thisMaybe, thisSure := fsguard.MadeFor(sibling.Path(deltaDir), folder)
		maybe, sure = maybe || thisMaybe, sure || thisSure
	}
	return maybe, sure
}

// FindMoved looks for state that was made for dir, or for a folder above it, under another path.
// It returns a session of that path, and where the folder is now.
func FindMoved(dir string) (old Session, now string, found bool) {
	folders, _, _ := Folders() // what cannot be listed cannot be offered
	folders = slices.DeleteFunc(folders, Session.InPlace)
	for now = dir; now != filepath.Dir(now); now = filepath.Dir(now) {
		for _, old := range folders {
			if _, sure := old.madeFor(now); sure {
				return old, now, true
			}
		}
	}
	return Session{}, "", false
}

type locks []io.Closer

func (l locks) Close() (err error) {
	for _, lock := range l {
		err = errors.Join(err, lock.Close())
	}
	return err
}

// LockAll takes the given sessions, or none of them.
func LockAll(sessions []Session) (io.Closer, error) {
	var held locks
	for _, s := range sessions {
		lock, err := s.Lock()
		if errors.Is(err, ErrRunning) {
			err = fmt.Errorf("%w: %s is being shared as %q; end that first with `towline stop`",
				ErrRunning, s.Folder, s.Name)
		}
		if err != nil {
			return nil, errors.Join(err, held.Close())
		}
		held = append(held, lock)
	}
	return held, nil
}

// MoveTo gives the folder's state to another, which must have none.
func (s Session) MoveTo(folder string) error {
	moved := Session{Root: s.Root, Folder: folder, Name: s.Name}
	if err := moved.checkPlace(); err != nil {
		return err
	}
	if _, err := os.Lstat(moved.folderDir()); err == nil {
		return fmt.Errorf("%s has state of its own; to drop that first, run `towline forget` there", folder)
	}
	held, err := LockAll(s.Siblings())
	if err != nil {
		return err
	}
	defer held.Close()
	if err := os.Rename(s.folderDir(), moved.folderDir()); err != nil {
		return err
	}
	_, same := moved.madeFor(folder)
	var errs []error
	if !same {
		errs = append(errs, fsguard.Disown(moved.HistoryDir()))
	}
	for _, sibling := range moved.Siblings() {
		if !same {
			errs = append(errs, fsguard.Disown(sibling.Path(deltaDir)))
		}
		policy, err := sibling.Policy()
		if err == nil {
			err = sibling.SavePolicy(policy)
		}
		if !errors.Is(err, fs.ErrNotExist) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// RemoveFolder deletes the state of all the folder's sessions, and its history. The caller must hold their locks.
func (s Session) RemoveFolder() error {
	// The sessions go last, since they say whose the directory is.
	if err := removeTree(s.HistoryDir()); err != nil {
		return err
	}
	for _, sibling := range s.Siblings() {
		if err := sibling.Remove(); err != nil {
			return err
		}
	}
	return removeTree(s.folderDir())
}

// HasOtherHistories reports whether the state also has the history of other directories that had the folder's path.
func (s Session) HasOtherHistories() bool {
	_, err := os.Stat(filepath.Join(s.HistoryDir(), "successors"))
	return err == nil
}
