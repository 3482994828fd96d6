//go:build linux

package bwrap

import (
	"encoding/gob"
	"fmt"
	"os"
	"runtime"
	"slices"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/runtime/internal/backend"
)

// The mounter is a re-exec of this binary in new user and mount namespaces. It
// makes the FUSE mount there, so the kernel removes it however the sandbox ends,
// sends the device back, and becomes bubblewrap. It starts while the sandbox is still being
// planned, so its orders come through a pipe.
const (
	mounterArgument = "--towline-sandbox-mounter"

	// The descriptors that it inherits, and passes on to the helper.
	mounterSocket = 3
	mounterBinary = 4
	// mounterInfo is where bubblewrap says which process it started.
	mounterInfo = 5
	// mounterUpdates is the updater's socket, and mounterOrders a pipe with the mounter's orders.
	mounterUpdates = 6
	mounterOrders  = 7
)

// orders are what the mounter is to do.
type orders struct {
	StateDir string
	Trees    []backend.Tree
	Updates  bool
	// Mountpoint is for the workspace, and Shm for shared memory.
	Mountpoint, Shm, ShmSize string
	// Bwrap is bubblewrap's command line.
	Bwrap []string
}

// Init returns at once, unless this process was started as a mounter or an updater.
func Init() {
	if len(os.Args) == 2 && os.Args[1] == updaterArgument {
		runtime.LockOSThread()
		if err := runUpdater(); err != nil {
			unix.Exit(1)
		}
		unix.Exit(0)
	}
	if len(os.Args) != 2 || os.Args[1] != mounterArgument {
		return
	}
	// Capabilities, keyrings, Landlock and seccomp belong to a thread.
	runtime.LockOSThread()
	err := runMounter()
	fmt.Fprintln(os.Stderr, err)
	unix.Exit(1)
}

// runMounter returns only if it fails.
func runMounter() error {
	pipe := os.NewFile(mounterOrders, "orders")
	var o orders
	err := gob.NewDecoder(pipe).Decode(&o)
	pipe.Close()
	if err != nil {
		return fmt.Errorf("read the mounter's orders: %w", err)
	}
	if err := o.stageTrees(); err != nil {
		return err
	}
	// The kernel insists that the device be opened in the namespace that mounts it.
	device, err := unix.Open("/dev/fuse", unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("%s: %w", cannotOpenFUSE, err)
	}
	options := fmt.Sprintf("fd=%d,rootmode=40000,user_id=%d,group_id=%d,%s",
		device, os.Geteuid(), os.Getegid(), backend.FUSEOptions)
	const flags = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOATIME
	if err := unix.Mount("towline", o.Mountpoint, "fuse.towline", flags, options); err != nil {
		return fmt.Errorf("%s: %w", cannotMount, err)
	}
	if err := unix.Sendmsg(mounterSocket, []byte{0}, unix.UnixRights(device), nil, 0); err != nil {
		return fmt.Errorf("send the FUSE device: %w", err)
	}
	unix.Close(device)
	// bubblewrap's own /dev/shm may take half the memory, and before 0.7 it has no option for a size.
	if err := unix.Mount("shm", o.Shm, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "size="+o.ShmSize); err != nil {
		return fmt.Errorf("mount /dev/shm: %w", err)
	}
	socket := os.NewFile(mounterSocket, "socket")
	defer socket.Close()
	if _, err := socket.Read(make([]byte, 1)); err != nil {
		return fmt.Errorf("wait for the mount to be served: %w", err)
	}
	if err := forbidNesting(); err != nil {
		return fmt.Errorf("%s: %w", cannotForbidNesting, err)
	}
	leaveKeyring()
	scopeAbstractSockets()
	if err := filterCalls(); err != nil {
		return fmt.Errorf("filter system calls, which needs seccomp in Linux 4.17 or later: %w", err)
	}
	// bubblewrap refuses to run with capabilities that it did not expect.
	if err := unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0); err != nil {
		return fmt.Errorf("drop capabilities: %w", err)
	}
	err = syscall.Exec(o.Bwrap[0], o.Bwrap, nil)
	return fmt.Errorf("run %s: %w", o.Bwrap[0], err)
}

// stageTrees makes bubblewrap's mount of each tree writable if the tree got a layer. It comes
// before the mounter joins the sandbox's cgroup, so the updater is outside that.
func (o *orders) stageTrees() error {
	stage := stage{o.StateDir}
	if err := os.RemoveAll(stage.dir()); err != nil {
		return err
	}
	for _, tree := range o.Trees {
		layered, err := stage.assemble(tree)
		if err != nil {
			return err
		}
		if layered {
			o.Bwrap[slices.Index(o.Bwrap, stage.path(tree[0].Target))-1] = "--bind"
		}
	}
	if o.Updates {
		leaveUpdater()
	}
	return unix.Close(mounterUpdates)
}

// forbidNesting allows only the user namespaces that bubblewrap makes: one, and a
// second to get from root back to an ordinary user. In one of its own, a command
// could mount its cgroup and lift its limits.
func forbidNesting() error {
	needed := "2"
	if os.Geteuid() == 0 && os.Getegid() == 0 {
		needed = "1"
	}
	return os.WriteFile("/proc/sys/user/max_user_namespaces", []byte(needed), 0)
}

// leaveKeyring swaps the owner's session keyring, which children inherit, for an
// empty one. It fails where keyrings are absent or filtered, and so out of reach.
func leaveKeyring() {
	_, _ = unix.KeyctlInt(unix.KEYCTL_JOIN_SESSION_KEYRING, 0, 0, 0, 0)
}

// scopeAbstractSockets keeps the host's abstract Unix sockets, such as X11's, from
// a sandbox that shares its network. It needs Linux 6.12; see [Backend.Check].
func scopeAbstractSockets() {
	attr := unix.LandlockRulesetAttr{Scoped: unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET}
	ruleset, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET,
		uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	if errno == 0 {
		_, _, _ = unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, ruleset, 0, 0)
		unix.Close(int(ruleset))
	}
}

// CanScopeAbstractSockets reports whether scopeAbstractSockets works on this kernel.
func CanScopeAbstractSockets() bool {
	version, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	return errno == 0 && version >= 6
}
