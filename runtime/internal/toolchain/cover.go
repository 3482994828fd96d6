//go:build unix

package toolchain

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// maxStandInMounts bounds the mounts on one stand-in, each of which slows the start.
const maxStandInMounts = 256

// A credentialFilter keeps credential files out of what is shown. It looks where tools keep them
// rather than walking the tree, which would take seconds.
//
// A cover hides only the file that is there now: one that the owner adds, or renames
// into its place, shows until the plan is made again. So a directory that keeps settings gets a
// stand-in, on which its other entries are mounted one by one.
type credentialFilter struct {
	scratch string
	stores  map[string]bool
	watched watchList
}

// apply returns mounts that show what mount would, less its credential files.
func (f credentialFilter) apply(mount Mount) ([]Mount, error) {
	if mount.Layered || !f.keepsSettings(mount) {
		return f.cover(mount)
	}
	var standIn standIn
	if err := f.describe(&standIn, ".", mount); err != nil {
		return nil, err
	}
	if len(standIn.mounts) > maxStandInMounts {
		return f.cover(mount)
	}
	dir, err := standIn.make(f.scratch)
	return append([]Mount{{Source: dir, Target: mount.Target}}, standIn.mounts...), err
}

// keepsSettings reports whether mount is the top of an installation, its etc, or a
// directory of installations.
func (f credentialFilter) keepsSettings(mount Mount) bool {
	name, parent := filepath.Base(mount.Target), filepath.Base(filepath.Dir(mount.Target))
	if !isDir(mount.Source) {
		return false
	}
	isInstallation := matchesAny(parent, "versions", "envs") || isDir(filepath.Join(mount.Source, "bin"))
	return isInstallation || f.stores[mount.Target] || matchesAny(name, "etc", "conf", "versions", "envs")
}

func isCredential(path string) bool {
	dir, name := filepath.Split(path)
	// conda keeps an environment's variables in the one, and its channels' addresses in the other.
	isCondas := filepath.Base(dir) == "conda-meta" && matchesAny(name, "state", "history")
	return isCondas || matchesAny(name, credentialNames...)
}

// A standIn is a directory of links and mount points, and the mounts that fill it.
type standIn struct {
	entries []standInEntry // parents first
	mounts  []Mount
}

type standInEntry struct {
	path, link string
	kind       fs.FileMode
	inode      uint64 // of what is mounted there
}

// describe adds mount to a stand-in, at dir.
func (f credentialFilter) describe(s *standIn, dir string, mount Mount) error {
	s.entries = append(s.entries, standInEntry{path: dir, kind: fs.ModeDir})
	f.watched.add(mount.Source)
	entries, _ := os.ReadDir(mount.Source)
	for _, entry := range entries {
		child, path := mount.child(entry.Name()), filepath.Join(dir, entry.Name())
		switch {
		case isCredential(child.Source):
		case entry.Type() == fs.ModeSymlink:
			// Mounting it would show what it leads to, wherever that is.
			if target, gone := os.Readlink(child.Source); gone == nil {
				s.entries = append(s.entries, standInEntry{path: path, kind: fs.ModeSymlink, link: target})
			}
		case entry.IsDir() && f.keepsSettings(child):
			if err := f.describe(s, path, child); err != nil {
				return err
			}
		case entry.IsDir() || entry.Type().IsRegular():
			mounts, err := f.cover(child)
			if err != nil {
				return err
			}
			s.entries = append(s.entries, standInEntry{path: path, kind: entry.Type(), inode: Inode(child.Source)})
			s.mounts = append(s.mounts, mounts...)
		}
	}
	return nil
}

// make names the directory for its content, so that an unchanged one is the same mount in the next plan.
func (s *standIn) make(scratch string) (dir string, err error) {
	digest := sha256.Sum256(fmt.Appendf(nil, "%#v %#v", s.entries, s.mounts))
	dir = fmt.Sprintf("%s/stand-in-%x", scratch, digest[:8])
	if isDir(dir) {
		return dir, nil
	}
	for _, entry := range s.entries {
		path := filepath.Join(dir, entry.path)
		switch entry.kind {
		case fs.ModeDir:
			err = os.MkdirAll(path, 0o755)
		case fs.ModeSymlink:
			err = os.Symlink(entry.link, path)
		default:
			err = os.WriteFile(path, nil, 0o644)
		}
		if err != nil {
			os.RemoveAll(dir)
			return "", err
		}
	}
	return dir, nil
}

// cover returns mount, and mounts that put something empty over the credential files that it has now.
func (f credentialFilter) cover(mount Mount) ([]Mount, error) {
	mounts := []Mount{mount}
	if !isDir(mount.Source) {
		return mounts, nil
	}
	for dirs := []Mount{mount}; len(dirs) > 0; dirs = dirs[1:] {
		f.watched.add(dirs[0].Source)
		entries, _ := os.ReadDir(dirs[0].Source)
		descend := f.keepsSettings(dirs[0])
		for _, entry := range entries {
			child := dirs[0].child(entry.Name())
			switch {
			case entry.Type() == fs.ModeSymlink:
				// What it leads to is either not shown, or is covered under its own name.
			case isCredential(child.Source):
				blank, err := makeBlank(f.scratch, child.Source, entry.IsDir())
				if err != nil {
					return nil, fmt.Errorf("hide %s from the sandbox: %w", child.Source, err)
				}
				mounts = append(mounts, Mount{Source: blank, Target: child.Target})
			case descend && entry.IsDir() && f.keepsSettings(child):
				dirs = append(dirs, child)
			}
		}
	}
	return mounts, nil
}

func (m Mount) child(name string) Mount {
	return Mount{Source: filepath.Join(m.Source, name), Target: filepath.Join(m.Target, name)}
}

// makeBlank returns an empty file or directory to put over hidden. Tools take that for no settings,
// where /dev/null on a mount without devices would be an error to them. A file that replaces hidden
// has lost its cover, so it gets another blank, and the plans differ.
func makeBlank(scratch, hidden string, dir bool) (string, error) {
	if err := os.MkdirAll(scratch, 0o700); err != nil {
		return "", err
	}
	if dir {
		path := fmt.Sprint(scratch, "/empty-dir-", Inode(hidden))
		return path, os.MkdirAll(path, 0o755)
	}
	path := fmt.Sprint(scratch, "/empty-file-", Inode(hidden))
	var content []byte
	if filepath.Base(hidden) == "settings.xml" {
		content = []byte("<settings/>\n") // Maven refuses an empty one
	}
	return path, os.WriteFile(path, content, 0o644)
}

// readSmall returns a regular file's text without any byte order mark, or nil if it is longer
// than limit or is a link.
func readSmall(path string, limit int64) []byte {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() || info.Size() > limit {
		return nil
	}
	text, _ := io.ReadAll(io.LimitReader(file, limit))
	return bytes.TrimPrefix(text, []byte("\ufeff"))
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
