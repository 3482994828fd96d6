//go:build linux

package history

import (
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/internal/disk/beneath"
)

// A file is made in the state directory and renamed into the folder, so the kernel
// gives it nothing of the file that it replaces, or of its directory. This file does.

const (
	accessACL  = "system.posix_acl_access"
	defaultACL = "system.posix_acl_default"
)

// contentXattrs vouch for a file's content, and so must not pass to other content.
var contentXattrs = []string{"security.capability", "security.ima", "security.evm"}

// access is who a file belongs to, and its extended attributes. An ID of -1 is left alone.
type access struct {
	uid, gid int
	xattrs   map[string][]byte
}

var noAccess = access{uid: -1, gid: -1}

// access returns what a file passes on to its copy or its replacement.
func (f File) access() access {
	stat, err := f.Root.Lstat(f.Path)
	if err != nil {
		return noAccess
	}
	a := noAccess
	if int(stat.Uid) != os.Geteuid() {
		a.uid = int(stat.Uid)
	}
	if int(stat.Gid) != os.Getegid() {
		a.gid = int(stat.Gid)
	}
	a.xattrs, _ = f.Root.Xattrs(f.Path) // not every filesystem has them
	return a
}

// grant gives a file as much of a as this user and its filesystem allow, and leaves it with mode.
func (f File) grant(a access, mode uint32) error {
	if len(a.xattrs) > 0 && (Identity{Mode: mode}).isRegular() {
		if err := f.setXattrs(a.xattrs, mode); err != nil {
			return err
		}
	}
	// Apart, since only root may give a file away.
	if a.gid != -1 {
		if err := unlessRefused(f.Root.Chown(f.Path, -1, a.gid)); err != nil {
			return err
		}
	}
	if a.uid != -1 {
		return unlessRefused(f.Root.Chown(f.Path, a.uid, -1))
	}
	return nil
}

func (f File) setXattrs(xattrs map[string][]byte, mode uint32) error {
	// Setting one needs the right to write, and an ACL may take that away, so it comes last.
	if err := f.Root.Chmod(f.Path, 0o600); err != nil {
		return err
	}
	for key, value := range xattrs {
		if key == accessACL || slices.Contains(contentXattrs, key) {
			continue
		}
		if err := unlessRefused(f.Root.SetXattr(f.Path, key, value)); err != nil {
			return err
		}
	}
	if acl := xattrs[accessACL]; acl != nil {
		if err := unlessRefused(f.Root.SetXattr(f.Path, accessACL, acl)); err != nil {
			return err
		}
	}
	return f.Root.Chmod(f.Path, mode&0o777)
}

func unlessRefused(err error) error {
	switch beneath.Errno(err) {
	case unix.EPERM, unix.EACCES, unix.EOPNOTSUPP, unix.ENOSYS, unix.EINVAL:
		return nil
	}
	return err
}

// inherited returns what a new file gets from the file that it replaces, or else from its directory.
func (s *staging) inherited(e *entry) access {
	if e.Before.isRegular() && e.After.isRegular() {
		return s.place(e).access()
	}
	return s.directoryAccess(path.Dir(e.path()))
}

// directoryAccess returns the group of a setgid directory, and its default ACL. One
// that is yet to be made will have those of its parent.
func (s *staging) directoryAccess(dir string) access {
	a, known := s.accessIn[dir]
	if known {
		return a
	}
	a = noAccess
	stat, err := s.folder.Lstat(dir)
	if err == nil && Identify(&stat).isDir() {
		if stat.Mode&unix.S_ISGID != 0 {
			a.gid = int(stat.Gid)
		}
		xattrs, _ := s.folder.Xattrs(dir) // not every filesystem has them
		if acl := xattrs[defaultACL]; acl != nil {
			a.xattrs = map[string][]byte{accessACL: acl}
		}
	} else if dir != "." {
		a = s.directoryAccess(path.Dir(dir))
	}
	s.accessIn[dir] = a
	return a
}
