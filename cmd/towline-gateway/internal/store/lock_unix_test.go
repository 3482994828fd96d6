//go:build unix

package store

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// Release e870b1a takes flock(2) on the file "lock", and the two must exclude each other.
func TestTheLockIsTheReleasedOne(t *testing.T) {
	root := t.TempDir()
	d := openDir(t, root)
	released, err := os.OpenFile(filepath.Join(root, "lock"), os.O_RDWR, 0)
	must(t, err)
	defer released.Close()
	lock := func() error { return unix.Flock(int(released.Fd()), unix.LOCK_EX|unix.LOCK_NB) }
	if err := lock(); err != unix.EWOULDBLOCK {
		t.Fatalf("the released gateway got %v", err)
	}
	must(t, d.Close())
	must(t, lock())
	if _, err := OpenDir(root); err == nil || !strings.Contains(err.Error(), "another gateway") {
		t.Fatalf("this gateway got %v", err)
	}
}
