//go:build linux

package git

import (
	"io/fs"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/internal/disk/beneath"
	"github.com/towline-dev/towline/internal/disk/subpath"
)

// host is the machine's file system, by absolute paths, since git's settings lead to
// both sides of the folder's edge. The agent can make links in the folder, so what
// lies there is reached through package beneath, and a link that leads out is absent.
type host struct {
	// folder has its links resolved.
	folder string
	// root is nil if the folder cannot be opened.
	root *beneath.Root
	// shared is that of [Layout].
	shared string
}

func openLayout(layout Layout) *host {
	h := openHost(layout.Folder)
	h.shared = layout.Shared
	return h
}

func openHost(folder string) *host {
	h := &host{folder: realPath(folder)}
	if root, err := beneath.Open(h.folder); err == nil {
		h.root = root
	}
	return h
}

func (h *host) close() {
	if h.root != nil {
		h.root.Close()
	}
}

// relative returns an absolute path as seen from the folder, if it lies in it.
func (h *host) relative(name string) (string, bool) { return subpath.Relative(name, h.folder) }

// inWorkspace is relative, for the shared git directory too.
func (h *host) inWorkspace(name string) (string, bool) {
	return Layout{h.folder, h.shared}.relative(name)
}

// resolve follows the links in a path that exists.
func (h *host) resolve(name string) (string, error) {
	resolved := "/"
	if inner, inside := h.relative(name); inside {
		resolved, name = h.folder, inner
	}
	for links := 0; name != ""; {
		var first string
		first, name, _ = strings.Cut(name, "/")
		next := path.Join(resolved, first)
		target, err := h.readLink(next)
		if beneath.Errno(err) == unix.EINVAL { // it is no link
			resolved = next
			continue
		}
		if err != nil {
			return "", err
		}
		if !path.IsAbs(target) {
			target = resolved + "/" + target
		}
		leadsOut := subpath.Within(next, h.folder) && !subpath.Within(path.Clean(target), h.folder)
		if leadsOut || links == maxLinks {
			return "", &fs.PathError{Op: "resolve", Path: next, Err: unix.ENOENT}
		}
		resolved, name = "/", target+"/"+name
		links++
	}
	return resolved, nil
}

// readLink and open take a path whose parents are resolved.
func (h *host) readLink(name string) (string, error) {
	inner, inside := h.relative(name)
	switch {
	case !inside:
		return os.Readlink(name)
	case h.root == nil:
		return "", unix.ENOENT
	}
	return h.root.Readlink(inner)
}

func (h *host) open(name string, flags int) (*os.File, error) {
	inner, inside := h.relative(name)
	switch {
	case !inside:
		return os.OpenFile(name, flags|unix.O_NOFOLLOW, 0)
	case h.root == nil:
		return nil, unix.ENOENT
	}
	return h.root.OpenFile(inner, flags, 0)
}

func (h *host) resolveParents(name string) (string, error) {
	dir, err := h.resolve(path.Dir(name))
	return path.Join(dir, path.Base(name)), err
}

func (h *host) Open(name string) (fs.File, error) {
	name, err := h.resolve(name)
	if err != nil {
		return nil, err
	}
	return h.open(name, unix.O_RDONLY|unix.O_NONBLOCK)
}

func (h *host) Stat(name string) (fs.FileInfo, error) {
	name, err := h.resolve(name)
	if err != nil {
		return nil, err
	}
	return h.Lstat(name)
}

func (h *host) Lstat(name string) (fs.FileInfo, error) {
	name, err := h.resolveParents(name)
	if err != nil {
		return nil, err
	}
	file, err := h.open(name, unix.O_PATH)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return file.Stat()
}

func (h *host) ReadLink(name string) (string, error) {
	name, err := h.resolveParents(name)
	if err != nil {
		return "", err
	}
	return h.readLink(name)
}

// list returns up to limit entries of a directory, or none if it cannot be read.
func (h *host) list(dir string, limit int) []fs.DirEntry {
	dir, err := h.resolve(dir)
	if err != nil {
		return nil
	}
	file, err := h.open(dir, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return nil
	}
	defer file.Close()
	entries, _ := file.ReadDir(limit)
	return entries
}
