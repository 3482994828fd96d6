//go:build linux

package bwrap

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/runtime/internal/backend"
	"github.com/towline-dev/towline/runtime/internal/toolchain"
)

// A stage is where trees are put together, in the mounter's namespace and out of the sandbox's
// sight. Each then goes in as one mount. That also spares bubblewrap, which rereads the whole mount
// table for every mount that it makes.
type stage struct{ stateDir string }

func (s stage) dir() string { return s.stateDir + "/stage" }

func (s stage) path(target string) string { return backend.DirFor(s.dir(), target) }

// stagedTrees returns those that are more than bubblewrap can make in one step.
func stagedTrees(p *backend.Plan) []backend.Tree {
	return slices.DeleteFunc(slices.Clone(p.Trees), func(tree backend.Tree) bool {
		return len(tree) == 1 && !tree[0].Layered
	})
}

// assemble mounts a tree on the stage, and reports whether it has a layer on top. All else in such a
// tree is read-only. Any other tree is for the caller to make so.
func (s stage) assemble(tree backend.Tree) (layered bool, err error) {
	top := s.path(tree[0].Target)
	if err := makeMountPoint(top, tree[0].Source); err != nil {
		return false, err
	}
	for i, m := range tree {
		at := top + strings.TrimPrefix(m.Target, tree[0].Target)
		if m.Layered && (i == 0 || layered) && s.mountLayer(m, at) == nil {
			layered = true
			continue
		}
		err := unix.Mount(m.Source, at, "", unix.MS_BIND|unix.MS_REC, "")
		if errors.Is(err, unix.ENOENT) && i > 0 {
			continue // the owner has removed it since
		}
		if err == nil && layered {
			err = makeReadOnly(at)
		}
		if err != nil {
			return false, fmt.Errorf("mount %s: %w", m.Target, err)
		}
	}
	return layered, nil
}

// mountLayer fails before Linux 5.12, and where the state directory's filesystem cannot hold a layer.
func (s stage) mountLayer(m toolchain.Mount, at string) error {
	options, err := backend.LayerOptions(s.stateDir, m)
	if err != nil {
		return err
	}
	if err := unix.MountSetattr(-1, "", 0, &unix.MountAttr{}); errors.Is(err, unix.ENOSYS) {
		return err // the covers on it could not be made read-only
	}
	// Unless it is volatile, unmounting waits for the whole filesystem to be written out. That option
	// leaves a mark which would refuse the next mount.
	mark := backend.LayerDir(s.stateDir, m.Target) + "/work/work/incompat"
	os.RemoveAll(mark)
	defer os.RemoveAll(mark)
	return unix.Mount("overlay", at, "overlay", unix.MS_NOSUID|unix.MS_NODEV, options+",userxattr,volatile")
}

func makeReadOnly(path string) error {
	attr := unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY | unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV}
	return unix.MountSetattr(unix.AT_FDCWD, path, unix.AT_RECURSIVE, &attr)
}

// makeMountPoint makes a file or a directory, whichever source is, unless something is there.
func makeMountPoint(path, source string) error {
	info, err := os.Stat(source)
	if err != nil {
		return err
	}
	if info.IsDir() {
		return os.MkdirAll(path, 0o755)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	if err := unix.Mknod(path, unix.S_IFREG|0o644, 0); !errors.Is(err, unix.EEXIST) {
		return err
	}
	return nil
}
