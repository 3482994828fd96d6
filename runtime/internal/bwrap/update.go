//go:build linux

package bwrap

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/internal/disk/beneath"
	"github.com/towline-dev/towline/runtime/internal/backend"
)

// Only a process of the mounter's user namespace may change the sandbox's mounts, and Go cannot join
// one. So the mounter leaves a shell behind, outside the sandbox, which costs the start next to
// nothing. For each line break on its socket it runs this binary as the updater, which reads one
// request from the same socket and answers it.
const (
	updaterArgument = "--towline-sandbox-updater"
	updaterLoop     = "while read -r line; do /proc/self/fd/3 " + updaterArgument + " || exit; done"

	updatePatience = 30 * time.Second
)

type updateRequest struct {
	backend.Update
	StateDir string
	Pid      int // of a process in the sandbox
}

// Update implements [backend.Updater].
func (m *machine) Update(update backend.Update) error {
	pid, err := m.sandboxPid()
	if err != nil {
		return fmt.Errorf("find the sandbox's process: %w", err)
	}
	request, err := json.Marshal(updateRequest{Update: update, StateDir: m.stateDir, Pid: pid})
	if err != nil {
		return err
	}
	_ = m.updates.SetDeadline(time.Now().Add(updatePatience)) // if it is closed, the write says so
	var failure string
	_, err = m.updates.Write(append([]byte("\n"), request...))
	if err == nil {
		err = json.NewDecoder(m.updates).Decode(&failure)
	}
	if err != nil {
		m.updates.Close() // a late answer would be taken for the next one's
		return err
	}
	if failure != "" {
		return errors.New(failure)
	}
	return nil
}

// leaveUpdater starts the shell. Without it, Update fails.
func leaveUpdater() {
	const closed = ^uintptr(0)
	// The shell gets none of the mounter's other descriptors. It finds the binary as number 3.
	files := []uintptr{mounterUpdates, mounterUpdates, closed, mounterBinary, closed, closed, closed}
	args := []string{"sh", "-c", updaterLoop + " 2>/dev/null"}
	_, _ = syscall.ForkExec("/bin/sh", args, &syscall.ProcAttr{Files: files})
}

func runUpdater() error {
	var request updateRequest
	if err := json.NewDecoder(os.Stdin).Decode(&request); err != nil {
		return err
	}
	failure := ""
	if err := request.apply(); err != nil {
		failure = err.Error()
	}
	return json.NewEncoder(os.Stdout).Encode(failure)
}

// apply needs a locked thread, which it moves into the sandbox's mount namespace. There no link
// that a command has made can lead to the host's files.
func (r updateRequest) apply() error {
	stage := stage{r.StateDir}
	for _, target := range r.Reread {
		// A remount drops what the kernel has cached. It fails for a tree that got no layer, and has no such cache.
		_ = stage.reread(target)
	}
	for _, target := range r.Remove {
		stage.clear(target)
	}
	var copies []int
	for _, tree := range r.Add {
		detached, err := stage.copyOf(tree)
		if err != nil {
			return err
		}
		copies = append(copies, detached)
	}
	if err := enterMounts(r.Pid); err != nil {
		return fmt.Errorf("enter the sandbox: %w", err)
	}
	var errs []error
	for _, target := range r.Remove {
		errs = append(errs, replaceMount(target, -1))
	}
	for i, tree := range r.Add {
		errs = append(errs, replaceMount(tree[0].Target, copies[i]))
	}
	return errors.Join(errs...)
}

func (s stage) reread(target string) error {
	var stat unix.Statfs_t
	if err := unix.Statfs(s.path(target), &stat); err != nil || stat.Type != unix.OVERLAYFS_SUPER_MAGIC {
		return err
	}
	return unix.Mount("", s.path(target), "", unix.MS_REMOUNT|unix.MS_NOSUID|unix.MS_NODEV, "")
}

// clear takes a tree off the stage, if it is there.
func (s stage) clear(target string) {
	_ = unix.Unmount(s.path(target), unix.MNT_DETACH)
	_ = os.Remove(s.path(target))
}

// copyOf returns the descriptor of a tree that is mounted nowhere.
func (s stage) copyOf(tree backend.Tree) (int, error) {
	path := s.path(tree[0].Target)
	s.clear(tree[0].Target)
	layered, err := s.assemble(tree)
	if err == nil && !layered {
		err = makeReadOnly(path)
	}
	if err != nil {
		return -1, err
	}
	return unix.OpenTree(unix.AT_FDCWD, path, unix.OPEN_TREE_CLONE|unix.AT_RECURSIVE)
}

func enterMounts(pid int) error {
	namespace, err := os.Open(fmt.Sprintf("/proc/%d/ns/mnt", pid))
	if err != nil {
		return err
	}
	defer namespace.Close()
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return err
	}
	return unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNS)
}

// replaceMount unmounts target, and puts a detached tree there unless that is -1. It follows no
// link, which could lead to a mount that hides something.
func replaceMount(target string, tree int) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("mount %s: %w", target, err)
		}
	}()
	root, err := beneath.Open("/")
	if err != nil {
		return err
	}
	defer root.Close()
	dir, name := "."+filepath.Dir(target), filepath.Base(target)
	if err := root.MkdirAll(filepath.Clean(dir), 0o755); err != nil {
		return err
	}
	parent, err := root.Sub(filepath.Clean(dir))
	if err != nil {
		return err
	}
	defer parent.Close()
	if err := unix.Fchdir(parent.FD()); err != nil {
		return err
	}
	_ = unix.Unmount(name, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW) // there may be none
	if tree < 0 {
		return nil
	}
	var stat unix.Stat_t
	if err := unix.Fstat(tree, &stat); err != nil {
		return err
	}
	// If the mount point is not there after this, the move fails.
	if stat.Mode&unix.S_IFMT == unix.S_IFDIR {
		_ = unix.Mkdir(name, 0o755)
	} else {
		_ = unix.Mknod(name, unix.S_IFREG|0o644, 0)
	}
	return unix.MoveMount(tree, "", unix.AT_FDCWD, name, unix.MOVE_MOUNT_F_EMPTY_PATH)
}
