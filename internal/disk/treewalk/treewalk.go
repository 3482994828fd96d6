//go:build linux

// Package treewalk visits a tree that a sandbox controls, and may be changing. It
// follows no symbolic link. Where the tree's modes would keep its own user out, it
// gives the permission back, so that nothing can be hidden from a measure or an export.
package treewalk

import (
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/internal/disk/beneath"
	"github.com/towline-dev/towline/protocol"
)

const (
	// MaxDepth bounds the levels of directories, each of which a walk holds open.
	MaxDepth = 256
	// EntryCost is the least that any entry counts against a [Budget]. Without it,
	// millions of empty files would be free.
	EntryCost = 4096
)

// Budget counts bytes against a sandbox's disk limit.
type Budget struct {
	Limit int64
	used  int64
}

// Spend counts size more bytes, or fails with [protocol.TooLarge].
func (b *Budget) Spend(size int64) error {
	if size > b.Limit-b.used {
		return protocol.Errorf(protocol.TooLarge,
			"the files take more than the %d bytes that a sandbox may hold", b.Limit)
	}
	b.used += size
	return nil
}

// Open opens the top of a tree. A sandbox can change its mode, but not replace it.
func Open(dir string) (*beneath.Root, error) {
	if err := unix.Access(dir, unix.R_OK|unix.X_OK); err == unix.EACCES {
		if err := os.Chmod(dir, 0o700); err != nil {
			return nil, err
		}
	}
	return beneath.Open(dir)
}

// Visitor is called for an entry of dir. The name is its path from the walk's prefix.
type Visitor func(dir *beneath.Root, name string, stat *unix.Stat_t) error

// Walk visits all that root holds, parents first, except the names in omit at its
// top. An entry that vanishes meanwhile is no error.
func Walk(root *beneath.Root, prefix string, omit []string, visit Visitor) error {
	return WalkWithin(MaxDepth, root, prefix, omit, visit)
}

// WalkWithin is Walk with another bound in place of [MaxDepth].
func WalkWithin(maxDepth int, root *beneath.Root, prefix string, omit []string, visit Visitor) error {
	depth := 0
	if prefix != "" {
		depth = 1
	}
	return walker{maxDepth, visit}.walk(root, prefix, depth, omit)
}

type walker struct {
	maxDepth int
	visit    Visitor
}

func (w walker) walk(dir *beneath.Root, prefix string, depth int, omit []string) error {
	if depth > w.maxDepth {
		return protocol.Errorf(protocol.TooLarge, "directories are nested more than %d deep", w.maxDepth)
	}
	entries, err := dir.ReadDir(".")
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if slices.Contains(omit, entry.Name) {
			continue
		}
		err := w.walkEntry(dir, path.Join(prefix, entry.Name), depth)
		replaced := beneath.Absent(err) || beneath.Errno(err) == unix.ELOOP
		if err != nil && !replaced {
			return err
		}
	}
	return nil
}

func (w walker) walkEntry(dir *beneath.Root, name string, depth int) error {
	base := path.Base(name)
	stat, err := dir.Lstat(base)
	if err != nil {
		return err
	}
	if err := w.visit(dir, name, &stat); err != nil {
		return err
	}
	if stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		return nil
	}
	if err := Allow(dir, base, &stat, 0o500); err != nil {
		return err
	}
	sub, err := dir.Sub(base)
	if err != nil {
		return err
	}
	defer sub.Close()
	return w.walk(sub, name, depth+1, nil)
}

// Allow adds permission bits to an entry of dir, if it lacks them.
func Allow(dir *beneath.Root, base string, stat *unix.Stat_t, bits uint32) error {
	if stat.Mode&bits == bits {
		return nil
	}
	return dir.Chmod(base, stat.Mode&0o777|bits)
}
