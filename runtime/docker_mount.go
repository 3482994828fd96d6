//go:build linux

package runtime

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/runtime/internal/toolchain"
)

const (
	fixFusermount = "install the package fuse3"
	fixAllowOther = "add the line user_allow_other to /etc/fuse.conf, so that the Docker engine may enter the mount"
)

// mountForDocker makes the FUSE mount in the host's own namespace, where the engine
// can see it. The engine is another user, hence allow_other; the mode of the
// mount point's parent keeps everyone else out.
func mountForDocker(ctx context.Context, owner toolchain.Owner, mountpoint string) (device int, err error) {
	// A daemon that was killed while it started its container left its mount here.
	// Unlike stat, statfs is never answered from a cache.
	if errors.Is(unix.Statfs(mountpoint, new(unix.Statfs_t)), unix.ENOTCONN) {
		if err := detachFromHost(owner, mountpoint); err != nil {
			return -1, err
		}
	}
	if device, err = runFusermount(ctx, owner, mountpoint); err != nil {
		// It may have been cut short with the mount made.
		_ = detachFromHost(owner, mountpoint)
		return -1, err
	}
	return device, nil
}

// runFusermount has fusermount3 mount, and pass /dev/fuse back over a socket.
func runFusermount(ctx context.Context, owner toolchain.Owner, mountpoint string) (int, error) {
	cmd, err := owner.Command(ctx, "fusermount3", "-o", "allow_other,nosuid,nodev,fsname=towline,"+fuseOptions, "--", mountpoint)
	if err != nil {
		return -1, fmt.Errorf("%w; %s", err, fixFusermount)
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	defer unix.Close(pair[0])
	theirs := os.NewFile(uintptr(pair[1]), "fusermount3")
	defer theirs.Close()
	var said headBuffer
	cmd.ExtraFiles, cmd.Env = []*os.File{theirs}, append(cmd.Env, "_FUSE_COMMFD=3")
	cmd.Stderr, cmd.WaitDelay = &said, time.Second
	if err := cmd.Run(); err != nil {
		if strings.Contains(said.String(), "user_allow_other") {
			return -1, errors.New("the workspace cannot be mounted for Docker: " + fixAllowOther)
		}
		return -1, fmt.Errorf("mount the workspace for Docker: %w: %s", err, said.String())
	}
	control := make([]byte, unix.CmsgSpace(4))
	_, size, _, _, err := unix.Recvmsg(pair[0], make([]byte, 1), control, unix.MSG_CMSG_CLOEXEC|unix.MSG_DONTWAIT)
	if err == nil {
		if messages, _ := unix.ParseSocketControlMessage(control[:size]); len(messages) == 1 {
			if fds, _ := unix.ParseUnixRights(&messages[0]); len(fds) == 1 {
				return fds[0], nil
			}
		}
	}
	return -1, errors.Join(errors.New("fusermount3 passed no descriptor back"), err)
}

// detachFromHost unmounts the host's copy of the mount, and leaves a container's.
func detachFromHost(owner toolchain.Owner, mountpoint string) error {
	ctx, cancel := context.WithTimeout(context.Background(), dockerPatience)
	defer cancel()
	if _, err := runOutside(ctx, owner, "fusermount3", "-u", "-z", "--", mountpoint); err != nil {
		return fmt.Errorf("unmount %s: %w", mountpoint, err)
	}
	// A mount namespace made meanwhile has a copy, which would keep the mount alive
	// after the container. Removing the directory detaches it everywhere.
	if err := os.Remove(mountpoint); err != nil {
		return err
	}
	return os.Mkdir(mountpoint, 0o700)
}
