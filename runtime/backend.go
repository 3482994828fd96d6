//go:build linux

package runtime

import (
	"context"
	"net"
	"strconv"
)

// A backend builds one sandbox. It makes the FUSE mount and passes it to
// plan.serve, lays out plan.mounts, and runs this binary as process 1 with the
// arguments from helper.Args. The helper needs /proc, a /dev with pts and a
// writable /dev/shm, and no capabilities. It exits when its connection closes.
//
// ctx bounds the launch only. On failure a backend leaves nothing behind.
type backend func(ctx context.Context, p *plan) (machine, error)

// A machine is a sandbox that a backend has built.
type machine interface {
	// conn is the stream socket to the helper.
	conn() *net.UnixConn
	// limitHits counts the processes killed for memory and the forks refused so
	// far. It is called around each command if a limit is set, so it must be cheap.
	limitHits() (memory, pids int64)
	// stop is called once, after conn was closed. It returns when no process is
	// left and the FUSE mount is detached. The error explains an unexpected end.
	stop() error
}

// plan is what a backend has to build.
type plan struct {
	// Config has its defaults filled in and its paths resolved.
	Config
	// mountpoint is an empty directory for the FUSE mount, under one of mode 0700.
	mountpoint string
	// shm is another, for a backend that makes /dev/shm itself.
	shm string
	// serve hands over the mount's /dev/fuse descriptor. The caller of the backend
	// stops the server, after a failed launch too.
	serve func(device int) error
	// mounts are in the order in which to make them, parents first. Targets inside
	// the private HOME and /tmp exist already.
	mounts []mount
}

// mount is one entry of the sandbox's file tree. The workspace's entries have
// plan.mountpoint as their source.
type mount struct {
	// source is a resolved host path. A directory is hidden by mounting over it an
	// empty one from the state directory, so every entry is a plain bind mount.
	source, target string
	writable       bool
	// fixed marks a file for which a copy would do.
	fixed bool
	// optional marks a toolchain, which the owner may remove before a restart.
	optional bool
}

// shmSize bounds the sandbox's /dev/shm, in bytes. Its files count as memory that no
// kill frees, so with all of the limit they would leave none even to remove them.
func (p *plan) shmSize() string {
	const most = 1 << 30
	if p.Memory == 0 {
		return strconv.Itoa(most)
	}
	return strconv.FormatInt(min(p.Memory/2, most), 10)
}

// fuseOptions are the mount options that Config.ServeMount promises, besides
// nosuid, nodev and noatime.
const fuseOptions = "default_permissions,max_read=1048576"
