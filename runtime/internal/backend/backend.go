// Package backend is what package runtime asks of a way to isolate a sandbox.
// Packages bwrap and docker each provide one. Start with [Backend].
package backend

import (
	"context"
	"net"
	"strconv"

	"github.com/towline-dev/towline/runtime/internal/cgroup"
	"github.com/towline-dev/towline/runtime/internal/toolchain"
)

// FUSEOptions are the options of the workspace's mount, besides nosuid, nodev and noatime.
const FUSEOptions = "default_permissions,max_read=1048576"

// A Backend builds sandboxes of one kind.
type Backend interface {
	// Launch makes the FUSE mount and passes it to Plan.Serve, lays out Plan.Mounts, and
	// runs this binary as process 1 with the arguments from helper.Args. The helper needs
	// /proc, a /dev with pts and a writable /dev/shm, and no capabilities. It exits when
	// its connection closes.
	//
	// It calls makePlan at most once. That takes a while, so a backend first starts what needs only the settings.
	//
	// ctx bounds the launch only. A launch that fails leaves nothing behind.
	Launch(ctx context.Context, settings Settings, makePlan func() (*Plan, error)) (Machine, error)
	// Check reports on each thing that Launch needs of the host. It builds no sandbox.
	Check(ctx context.Context, settings Settings) []Finding
}

// A Machine is a sandbox that a backend has built.
type Machine interface {
	// Conn is the stream socket to the helper.
	Conn() *net.UnixConn
	// LimitHits is called around each command if a limit is set, so it must be cheap.
	LimitHits() cgroup.Hits
	// Stop is called once, after Conn was closed. It returns when no process is
	// left and the FUSE mount is detached. The error explains an unexpected end.
	Stop() error
}

// Settings are what the owner chose.
type Settings struct {
	// Owner finds the programs that the backend runs.
	Owner       toolchain.Owner
	Image       string
	HostNetwork bool
	Limits      cgroup.Limits
}

// Plan is what a backend has to build.
type Plan struct {
	Settings
	StateDir string
	// Mountpoint is an empty directory for the FUSE mount, under one of mode 0700.
	Mountpoint string
	// Shm is another, for a backend that makes /dev/shm itself.
	Shm string
	// Serve hands over the mount's /dev/fuse descriptor. The caller of the backend
	// stops the server, after a failed launch too.
	Serve func(device int) error
	// Mounts are bind mounts in the order in which to make them, parents first. Those of
	// the workspace have Mountpoint as their source. Targets inside the private HOME and
	// /tmp exist already.
	Mounts []toolchain.Mount
	// Trees groups those of Mounts that are toolchains. Updates means that they may change.
	Trees   []Tree
	Updates bool
	// SystemDirs are the host's directories that a sandbox without an image shows. Those
	// that are relative links, as /bin often is, are not among Mounts.
	SystemDirs []string
	// Hostname names a sandbox without an image, unless it is on the host's network.
	Hostname string
}

// ShmSize bounds the sandbox's /dev/shm, in bytes. Its files count as memory that no
// kill frees, so with all of the limit they would leave none even to remove them.
func (p *Plan) ShmSize() string {
	const most = 1 << 30
	if p.Limits.Memory == 0 {
		return strconv.Itoa(most)
	}
	return strconv.FormatInt(min(p.Limits.Memory/2, most), 10)
}
