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

	"github.com/towline-dev/towline/internal/disk/beneath"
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
	layered = tree[0].Layered && s.mountLayer(tree[0], top) == nil
	if !layered {
		if err := bind(tree[0].Source, top); err != nil {
			return false, fmt.Errorf("mount %s: %w", tree[0].Target, err)
		}
	}
	if len(tree) == 1 {
		return layered, nil
	}
	root, err := beneath.Open(top)
	if err != nil {
		return false, err
	}
	defer root.Close()
	for _, m := range tree[1:] {
		err := s.mountBeneath(root, strings.TrimPrefix(m.Target, tree[0].Target+"/"), m, layered)
		// Either the owner has removed it since, or a command has put something else there, which hides it.
		if err != nil && !beneath.Absent(err) && !errors.Is(err, unix.ELOOP) {
			return false, fmt.Errorf("mount %s: %w", m.Target, err)
		}
	}
	return layered, nil
}

// mountBeneath follows no link. Commands write the layer, and a link there could lead the mount onto
// any of the host's paths in this namespace, from which bubblewrap itself is about to be run.
func (s stage) mountBeneath(root *beneath.Root, path string, m toolchain.Mount, inLayer bool) error {
	point, err := root.OpenFD(path, unix.O_PATH, 0)
	if err != nil {
		return err
	}
	defer unix.Close(point)
	var stat unix.Stat_t
	if err := unix.Fstat(point, &stat); err != nil {
		return err
	}
	if stat.Mode&unix.S_IFMT == unix.S_IFLNK {
		return unix.ELOOP
	}
	if m.Layered && inLayer && s.mountLayer(m, descriptorPath(point)) == nil {
		return nil
	}
	if err := bind(m.Source, descriptorPath(point)); err != nil || !inLayer {
		return err
	}
	// The first descriptor still names what is under the new mount.
	mounted, err := root.OpenFD(path, unix.O_PATH, 0)
	if err != nil {
		return err
	}
	defer unix.Close(mounted)
	return makeReadOnly(descriptorPath(mounted))
}

func descriptorPath(fd int) string { return fmt.Sprint("/proc/self/fd/", fd) }

func bind(source, at string) error { return unix.Mount(source, at, "", unix.MS_BIND|unix.MS_REC, "") }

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
	work := backend.LayerDir(s.stateDir, m.Target) + "/work/work"
	mark := work + "/incompat"
	os.RemoveAll(mark)
	defer os.RemoveAll(mark)
	// The kernel makes it with mode 0, and the owner could then not delete the session's state.
	defer func() { _ = os.Chmod(work, 0o700) }()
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
