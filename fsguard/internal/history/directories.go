//go:build linux

package history

import (
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/internal/disk/beneath"
)

// removesDirectory reports whether a directory must go.
func (e *entry) removesDirectory() bool {
	return e.Status.changed() && e.Before.isDir() && !e.After.isDir()
}

// makesDirectory reports whether a directory must be made.
func (e *entry) makesDirectory() bool {
	return e.Status.changed() && e.After.isDir() && !e.Before.isDir()
}

// keepDirectory settles an entry that would remove a directory which has to stay.
func (e *entry) keepDirectory() {
	if e.After.exists() {
		e.leave(Refused, reasonDirectory)
	} else {
		e.leave(Retained, "")
	}
}

// keepFullDirectories spares each directory that the plan would not leave empty.
func (j *judge) keepFullDirectories() {
	occupied := map[string]bool{}
	for _, e := range slices.Backward(j.record.entries) {
		if e.removesDirectory() && (occupied[e.path()] || j.holdsUnplanned(e.path())) {
			e.keepDirectory()
		}
		for dir := path.Dir(e.path()); e.After.exists() && !occupied[dir]; dir = path.Dir(dir) {
			occupied[dir] = true
		}
	}
}

func (j *judge) holdsUnplanned(dir string) bool {
	children, err := j.folder.ReadDir(dir)
	if err != nil {
		return false // rmdir will tell
	}
	return slices.ContainsFunc(children, func(child beneath.DirEntry) bool {
		return j.byPath[dir+"/"+child.Name] == nil
	})
}

// reach prepares for a change in dir, planning to make it or to make it
// writable. It returns why that cannot be done, or "".
func (j *judge) reach(dir string) string {
	reason, known := j.parents[dir]
	if !known {
		reason = j.reachOnce(dir)
		j.parents[dir] = reason
	}
	return reason
}

func (j *judge) reachOnce(dir string) string {
	e := j.byPath[dir]
	if e != nil && e.makesDirectory() {
		return j.reach(path.Dir(dir))
	}
	stat, err := j.folder.Lstat(dir)
	notDirectory := fmt.Sprintf("%q is not a directory in the folder", dir)
	switch {
	case err == nil && Identify(&stat).isDir():
		return j.enter(dir, &stat)
	case err != nil && !beneath.Absent(err):
		return err.Error()
	case e == nil && err == nil, e != nil && (e.After.isLeaf() || e.Status == Refused), dir == ".":
		return notDirectory
	}
	if reason := j.reach(path.Dir(dir)); reason != "" {
		return reason
	}
	const mode = unix.S_IFDIR | 0o755
	if e == nil {
		j.add(Change{Path: dir, Mode: mode})
		return ""
	}
	e.After.Mode = mode
	if !e.Status.changed() {
		e.Status = Applied
	}
	return ""
}

func (j *judge) enter(dir string, stat *unix.Stat_t) string {
	if stat.Dev != j.device {
		return fmt.Sprintf("%q is on another filesystem than the folder; share it by itself", dir)
	}
	if int(stat.Uid) == os.Geteuid() {
		if stat.Mode&0o700 != 0o700 {
			j.record.ReadOnly = append(j.record.ReadOnly, directory{Path: name(dir), Mode: stat.Mode})
		}
		return ""
	}
	fd, err := j.folder.OpenFD(dir, unix.O_PATH, 0)
	if err == nil {
		defer unix.Close(fd)
		err = unix.Faccessat(fd, ".", unix.W_OK|unix.X_OK, unix.AT_EACCESS)
	}
	if err != nil {
		return fmt.Sprintf("%q belongs to another user: %v", dir, beneath.Errno(err))
	}
	return ""
}

// directories lists, parents first, how directories are left once the commit
// has landed, or once it has been rolled back.
func (r *record) directories(landed bool) []directory {
	dirs := slices.Clone(r.ReadOnly)
	for _, e := range r.entries {
		if landed && e.Status.changed() && e.After.isDir() {
			dirs = append(dirs, directory{e.Path, e.After.Mode, e.After.Mtime})
		} else if !landed && e.Status.changed() && e.Before.isDir() {
			dirs = append(dirs, directory{Path: e.Path, Mode: e.Before.Mode})
		}
	}
	// Where a path is listed twice, its entry wins.
	slices.Reverse(dirs)
	slices.SortStableFunc(dirs, func(a, b directory) int { return strings.Compare(string(a.Path), string(b.Path)) })
	return slices.CompactFunc(dirs, func(a, b directory) bool { return a.Path == b.Path })
}

// openDirectories makes the read-only directories of a commit writable.
func (t *transaction) openDirectories() error {
	for _, dir := range slices.Concat(t.ReadOnly, t.directories(true)) {
		if dir.Mode&0o700 == 0o700 {
			continue
		}
		if err := t.setDirectory(directory{Path: dir.Path, Mode: dir.Mode | 0o700}); err != nil {
			return err
		}
	}
	return nil
}

// closeDirectories gives directories their final modes and times.
func (t *transaction) closeDirectories(landed bool) error {
	for _, dir := range slices.Backward(t.directories(landed)) {
		if err := t.setDirectory(dir); err != nil {
			return err
		}
	}
	return nil
}

func (t *transaction) setDirectory(dir directory) error {
	now, err := File{t.folder, string(dir.Path)}.identify()
	if err != nil || !now.isDir() {
		return err
	}
	if !samePermissions(now, Identity{Mode: dir.Mode}) {
		if err := t.step("chmod"); err != nil {
			return err
		}
		// A setgid bit that is already there is the owner's way of sharing the directory.
		mode := dir.Mode&(unix.S_ISVTX|0o777) | now.Mode&unix.S_ISGID
		if err := t.folder.Chmod(string(dir.Path), mode); err != nil {
			return err
		}
	}
	if dir.mtime == 0 {
		return nil
	}
	return t.folder.Utimes(string(dir.Path), unix.Timespec{Nsec: unix.UTIME_OMIT}, unix.NsecToTimespec(dir.mtime))
}
