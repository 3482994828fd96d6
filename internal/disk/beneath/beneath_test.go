//go:build linux

package beneath

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func second[T any](_ T, err error) error { return err }

func TestNothingLeavesTheRoot(t *testing.T) {
	outer := t.TempDir()
	canary := filepath.Join(outer, "canary")
	must(t, os.WriteFile(canary, []byte("canary"), 0o600), os.Mkdir(filepath.Join(outer, "root"), 0o700))
	r, err := Open(filepath.Join(outer, "root"))
	must(t, err)
	defer r.Close()
	must(t, r.Symlink("..", "up"), r.Symlink(".", "here"), r.Symlink(canary, "link"), r.Mknod("file", unix.S_IFREG|0o600))

	for path, want := range map[string]unix.Errno{
		"up/canary": unix.ENOTDIR, "here/file": unix.ENOTDIR, "../canary": unix.EINVAL, "..": unix.EINVAL, canary: unix.EINVAL,
	} {
		for op, err := range map[string]error{
			"open": second(r.OpenFile(path, unix.O_WRONLY|unix.O_TRUNC, 0)), "lstat": second(r.Lstat(path)),
			"readdir": second(r.ReadDir(path)), "readlink": second(r.Readlink(path)),
			"mkdir": r.Mkdir(path, 0o700), "symlink": r.Symlink("x", path), "mknod": r.Mknod(path, unix.S_IFIFO),
			"chmod": r.Chmod(path, 0o777), "utimes": r.Utimes(path, unix.Timespec{}, unix.Timespec{}),
			"link from": r.Link(path, r, "new"), "link to": r.Link("file", r, path),
			"rename from": r.Rename(path, r, "new", 0), "rename to": r.Rename("file", r, path, 0),
			"unlink": r.Unlink(path), "rmdir": r.Rmdir(path),
		} {
			if !errors.Is(err, want) {
				t.Errorf("%s %s: got %v, want %v", op, path, err, want)
			}
		}
	}
	if err := second(r.OpenFile("link", unix.O_WRONLY|unix.O_CREAT|unix.O_TRUNC, 0)); !errors.Is(err, unix.ELOOP) {
		t.Errorf("opening a link: got %v, want ELOOP", err)
	}
	if err := r.Chmod("link", 0o777); !errors.Is(err, unix.EOPNOTSUPP) {
		t.Errorf("chmod of a link: got %v, want EOPNOTSUPP", err)
	}
	must(t, r.RemoveAll("."))
	if info, err := os.Stat(canary); err != nil || info.Mode() != 0o600 || info.Size() != 6 {
		t.Errorf("the file outside is now %v, %v", info, err)
	}
}

func TestWideAndDeepTrees(t *testing.T) {
	r, err := Open(t.TempDir())
	must(t, err)
	defer r.Close()
	deep := "top" + strings.Repeat("/"+strings.Repeat("d", 250), 20) // longer than PATH_MAX
	must(t, r.MkdirAll(deep, 0o700), r.Mknod(deep+"/\xff\n", unix.S_IFIFO|0o600), r.Chmod(deep, 0o500))
	if entries, err := r.ReadDir(deep); err != nil || len(entries) != 1 || entries[0].Name != "\xff\n" || entries[0].Type != unix.S_IFIFO {
		t.Errorf("got %v, %v; want the FIFO", entries, err)
	}
	for i := range 2000 { // more than one buffer holds
		must(t, r.Symlink("x", "top/"+strconv.Itoa(i)))
	}
	if entries, err := r.ReadDir("top"); err != nil || len(entries) != 2001 {
		t.Errorf("got %d entries, %v; want 2001", len(entries), err)
	}
	must(t, r.RemoveAll("top"))
	if err := second(r.Lstat("top")); !Absent(err) {
		t.Errorf("after RemoveAll: %v", err)
	}
}
