//go:build linux

// Package bwrap builds a sandbox with bubblewrap, as an ordinary user.
//
// [Backend.Launch] runs this binary again as the mounter (see mounter.go), which makes
// the workspace's FUSE mount in namespaces of its own and then becomes bubblewrap. Hosts
// forbid that in many ways, and diagnose.go tells them apart.
package bwrap

import (
	"cmp"
	"context"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/runtime/internal/backend"
	"github.com/towline-dev/towline/runtime/internal/cgroup"
	"github.com/towline-dev/towline/runtime/internal/helper"
)

// stopPatience is how long a helper whose connection closed may take to exit.
const stopPatience = 5 * time.Second

var errNoMount = errors.New("the sandbox ended before it made its mount; does main call Init first?")

// Backend is the [backend.Backend] for bubblewrap.
type Backend struct{}

// A machine is a mounter that has become bubblewrap.
type machine struct {
	socket *net.UnixConn
	group  *cgroup.Group // nil without limits
	cmd    *exec.Cmd
	// ordering is the pipe for the mounter's orders.
	ordering *os.File

	stateDir string
	updates  *net.UnixConn
	// info is where bubblewrap describes the sandbox, and sandboxPid is readInfo, done once.
	info       *os.File
	sandboxPid func() (int, error)

	// exited is closed when cmd has ended. Only then may complaint be read.
	exited    chan struct{}
	complaint backend.Complaint
}

// Launch builds a sandbox.
func (Backend) Launch(
	ctx context.Context, settings backend.Settings, makePlan func() (*backend.Plan, error),
) (backend.Machine, error) {
	program, err := settings.Owner.LookPath("bwrap")
	if err != nil {
		return nil, diagnose(noBwrap)
	}
	m := &machine{exited: make(chan struct{})}
	if err := m.start(); err != nil {
		m.closeFiles()
		return nil, diagnose(fmt.Sprintf("%s: %v", cannotUnshare, err))
	}
	p, err := makePlan()
	if err == nil {
		m.group, err = cgroup.New(p.Limits)
	}
	if err != nil {
		m.closeFiles()
		_ = m.Stop() // the mounter complains that it got no orders
		return nil, err
	}
	m.stateDir = p.StateDir
	go m.sendOrders(orders{
		StateDir: p.StateDir, Trees: stagedTrees(p), Updates: p.Updates,
		Mountpoint: p.Mountpoint, Shm: p.Shm, ShmSize: p.ShmSize(),
		Bwrap: append([]string{program}, arguments(p)...),
	})

	stopWatching := context.AfterFunc(ctx, func() { m.socket.Close() })
	defer stopWatching()
	if err := m.adoptMount(p); err != nil {
		m.socket.Close()
		cause := m.Stop()
		if errors.Is(err, errNoMount) {
			return nil, cmp.Or(ctx.Err(), cause, err)
		}
		return nil, err
	}
	m.sandboxPid = sync.OnceValues(m.readInfo)
	go m.sandboxPid() //nolint:errcheck // Update reports it; reading now frees the descriptor
	return m, nil
}

func (m *machine) readInfo() (pid int, err error) {
	defer m.info.Close()
	var sandbox struct {
		Pid int `json:"child-pid"`
	}
	err = json.NewDecoder(m.info).Decode(&sandbox)
	return sandbox.Pid, err
}

// start runs the mounter in new namespaces, where only this user is mapped. It then waits for its orders.
func (m *machine) start() error {
	binary, err := os.OpenFile("/proc/self/exe", unix.O_PATH, 0)
	if err != nil {
		return err
	}
	defer binary.Close()
	ours, theirs, err := helper.SocketPair()
	if err != nil {
		return err
	}
	defer theirs.Close()
	m.socket = ours
	var updates, info *os.File
	m.updates, updates, err = helper.SocketPair()
	if err != nil {
		return err
	}
	defer updates.Close()
	m.info, info, err = os.Pipe()
	if err != nil {
		return err
	}
	defer info.Close()
	var ordered *os.File
	ordered, m.ordering, err = os.Pipe()
	if err != nil {
		return err
	}
	defer ordered.Close()
	m.cmd = &exec.Cmd{
		Path:       "/proc/self/exe",
		Args:       []string{"towline", mounterArgument},
		Dir:        "/",
		Env:        []string{},
		ExtraFiles: []*os.File{theirs, binary, info, updates, ordered},
		Stderr:     &m.complaint,
		SysProcAttr: &syscall.SysProcAttr{
			Setsid:      true, // Ctrl-C is for this process to handle
			Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS,
			UidMappings: []syscall.SysProcIDMap{{ContainerID: os.Geteuid(), HostID: os.Geteuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{ContainerID: os.Getegid(), HostID: os.Getegid(), Size: 1}},
			// The updater needs the third to enter the sandbox, and overlayfs acts with the last two.
			AmbientCaps: []uintptr{
				unix.CAP_SYS_ADMIN, unix.CAP_SYS_RESOURCE, unix.CAP_SYS_CHROOT, unix.CAP_DAC_OVERRIDE, unix.CAP_FOWNER,
			},
		},
	}
	started := make(chan error)
	go m.run(started)
	return <-started
}

// sendOrders uses gob, since JSON would change paths that are not UTF-8.
func (m *machine) sendOrders(o orders) {
	defer m.ordering.Close()
	_ = gob.NewEncoder(m.ordering).Encode(o) // the mounter complains of what it lacks
}

// closeFiles also ends the updater's shell, which would keep the mounts alive.
func (m *machine) closeFiles() {
	for _, conn := range []*net.UnixConn{m.socket, m.updates} {
		if conn != nil {
			conn.Close()
		}
	}
	m.info.Close()
	m.ordering.Close()
}

// run keeps to one thread, because --die-with-parent kills the sandbox as soon as the
// thread that forked it ends.
func (m *machine) run(started chan<- error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	err := m.cmd.Start()
	started <- err
	if err != nil {
		return
	}
	_ = m.cmd.Wait() // Stop reads ProcessState
	close(m.exited)
}

// adoptMount takes the mounter's FUSE device, has it served, and lets the mounter go on.
func (m *machine) adoptMount(p *backend.Plan) error {
	device, err := helper.ReceiveDevice(m.socket)
	if err != nil {
		return errNoMount
	}
	if err := p.Serve(device); err != nil {
		return err
	}
	if err := m.group.Add(m.cmd.Process.Pid); err != nil {
		return err
	}
	_, err = m.socket.Write([]byte{0})
	return err
}

func (m *machine) Conn() *net.UnixConn { return m.socket }

func (m *machine) LimitHits() cgroup.Hits { return m.group.Hits() }

func (m *machine) Stop() error {
	defer m.closeFiles()
	killer := time.AfterFunc(stopPatience, func() { _ = m.cmd.Process.Kill() })
	<-m.exited
	killer.Stop()
	m.group.Close()
	if m.cmd.ProcessState.Success() {
		return nil
	}
	return diagnose(cmp.Or(m.complaint.String(), "bwrap: "+m.cmd.ProcessState.String()))
}
