//go:build linux

package gitsettings

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/internal/disk/beneath"
	"github.com/towline-dev/towline/internal/disk/git"
)

// install makes s.dir hold a mirror's files. Each appears whole, since commands may be running.
func (s *Settings) install(mirror *git.Mirror) error {
	lastGlobal, _ := os.ReadFile(filepath.Join(s.dir, git.GlobalFile)) // there is none at first
	// By name, copies and includes come before the system's and the overriding files, which name them.
	for _, name := range slices.Sorted(maps.Keys(mirror.Files)) {
		if err := s.put(name, mirror.Files[name]); err != nil {
			return err
		}
	}
	if err := s.updateHome(lastGlobal, mirror.Files[git.GlobalFile].Content); err != nil {
		return err
	}
	return fs.WalkDir(os.DirFS(s.dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if _, wanted := mirror.Files[name]; err != nil || wanted || entry.IsDir() {
			return err
		}
		if name == git.AboveFile {
			return os.Truncate(filepath.Join(s.dir, name), 0) // a running sandbox may have it mounted
		}
		return os.Remove(filepath.Join(s.dir, name))
	})
}

func (s *Settings) put(name string, file git.File) error {
	target := filepath.Join(s.dir, name)
	mode := fs.FileMode(0o600)
	if file.Executable {
		mode = 0o700
	}
	if file.Link == "" && holds(target, file.Content, mode) {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(target), 0o700); err != nil {
		return err
	}
	if name == git.AboveFile {
		return os.WriteFile(target, file.Content, mode) // it is mounted alone, so it must stay the same file
	}
	temporary := filepath.Join(s.dir, "new")
	err := os.RemoveAll(temporary)
	if err != nil {
		return err
	}
	if file.Link != "" {
		err = os.Symlink(file.Link, temporary)
	} else {
		err = os.WriteFile(temporary, file.Content, mode)
	}
	if err != nil {
		return err
	}
	return os.Rename(temporary, target)
}

func holds(name string, content []byte, mode fs.FileMode) bool {
	info, err := os.Lstat(name)
	if err != nil || !info.Mode().IsRegular() || (info.Mode()^mode)&0o100 != 0 {
		return false
	}
	old, err := os.ReadFile(name)
	return err == nil && bytes.Equal(old, content)
}

// updateHome puts the global settings in the sandbox's own ~/.gitconfig. There git config --global and
// other tools find them, and a test suite that changes HOME is rid of them, as on the owner's side.
// The agent writes that directory, so no link in it is followed.
func (s *Settings) updateHome(last, next []byte) error {
	const name, temporary, maxSize = ".gitconfig", ".gitconfig.towline", 4 << 20
	if err := os.MkdirAll(s.home, 0o700); err != nil {
		return err
	}
	home, err := beneath.Open(s.home)
	if err != nil {
		return err
	}
	defer home.Close()
	var old []byte
	if file, err := home.OpenFile(name, unix.O_RDONLY|unix.O_NONBLOCK, 0); err == nil {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			old, _ = io.ReadAll(io.LimitReader(file, maxSize))
		}
		file.Close()
	}
	updated := git.UpdateConfig(old, last, next)
	if bytes.Equal(old, updated) {
		return nil
	}
	_ = home.Unlink(temporary) // a crash may have left one
	file, err := home.OpenFile(temporary, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(updated)
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	return home.Rename(temporary, home, name, 0)
}
