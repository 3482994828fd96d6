//go:build linux

package docker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/runtime/internal/backend"
	"github.com/towline-dev/towline/runtime/internal/helper"
	"github.com/towline-dev/towline/runtime/internal/toolchain"
)

const (
	fixFusermount = "install the package fuse3"
	fixAllowOther = "add the line user_allow_other to /etc/fuse.conf, so that the Docker engine may enter the mount"
)

// mountOnHost makes the FUSE mount in the host's own namespace, where the engine
// can see it. The engine is another user, hence allow_other; the mode of the
// mount point's parent keeps everyone else out.
func mountOnHost(ctx context.Context, owner toolchain.Owner, mountpoint string) (device int, err error) {
	// A daemon that was killed while it started its container left its mount here.
	// Unlike stat, statfs is never answered from a cache.
	err = unix.Statfs(mountpoint, new(unix.Statfs_t))
	if errors.Is(err, unix.ENOTCONN) {
		if err := detachFromHost(owner, mountpoint); err != nil {
			return -1, err
		}
	}
	device, err = runFusermount(ctx, owner, mountpoint)
	if err != nil {
		// It may have been cut short with the mount made.
		_ = detachFromHost(owner, mountpoint)
		return -1, err
	}
	return device, nil
}

// runFusermount has fusermount3 mount, and pass /dev/fuse back over a socket.
func runFusermount(ctx context.Context, owner toolchain.Owner, mountpoint string) (int, error) {
	const options = "allow_other,nosuid,nodev,fsname=towline," + backend.FUSEOptions
	cmd, err := owner.Command(ctx, "fusermount3", "-o", options, "--", mountpoint)
	if err != nil {
		return -1, fmt.Errorf("%w; %s", err, fixFusermount)
	}
	ours, theirs, err := helper.SocketPair()
	if err != nil {
		return -1, err
	}
	defer ours.Close()
	var complaint backend.Complaint
	cmd.ExtraFiles = []*os.File{theirs}
	cmd.Env = append(cmd.Env, "_FUSE_COMMFD=3")
	cmd.Stderr = &complaint
	cmd.WaitDelay = time.Second
	err = cmd.Run()
	theirs.Close() // so that the read below ends if nothing was sent
	if err != nil && strings.Contains(complaint.String(), "user_allow_other") {
		return -1, errors.New("the workspace cannot be mounted for Docker: " + fixAllowOther)
	}
	if err != nil {
		return -1, fmt.Errorf("mount the workspace for Docker: %w: %s", err, &complaint)
	}
	_ = ours.SetReadDeadline(time.Now().Add(grace)) // in case it left a child that holds the socket
	device, err := helper.ReceiveDevice(ours)
	if err != nil {
		return -1, fmt.Errorf("fusermount3 passed no descriptor back: %w", err)
	}
	return device, nil
}

// detachFromHost unmounts the host's copy of the mount, and leaves a container's.
func detachFromHost(owner toolchain.Owner, mountpoint string) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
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
