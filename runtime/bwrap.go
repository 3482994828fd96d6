//go:build linux

package runtime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	goruntime "runtime"
	"strings"
	"syscall"
	"time"
	"unicode"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/runtime/internal/cgroup"
	"github.com/towline-dev/towline/runtime/internal/helper"
)

// stopPatience is how long a helper whose connection closed may take to exit.
const stopPatience = 5 * time.Second

// A bwrapMachine is a mounter (see mounter.go) that has become bubblewrap.
type bwrapMachine struct {
	socket *net.UnixConn
	group  *cgroup.Group // nil without limits
	cmd    *exec.Cmd
	// exited is closed when cmd has ended, and log is complete.
	exited chan struct{}
	log    *Output
}

func launchBwrap(ctx context.Context, p *plan) (machine, error) {
	program, err := p.owner().LookPath("bwrap")
	if err != nil {
		return nil, diagnose(noBwrap)
	}
	m := &bwrapMachine{exited: make(chan struct{}), log: newOutput(p.StateDir, 4<<10, false)}
	if m.group, err = cgroup.New(p.limits()); err != nil {
		return nil, err
	}
	if err := m.start(append([]string{mounterArgument, p.mountpoint, p.shm, p.shmSize(), program}, bwrapArgs(p)...)); err != nil {
		m.group.Close()
		return nil, diagnose(fmt.Sprintf("%s: %v", cannotUnshare, err))
	}
	defer context.AfterFunc(ctx, func() { m.socket.Close() })()
	if err := m.adoptMount(p); err != nil {
		m.socket.Close()
		if cause := m.stop(); errors.Is(err, errNoMount) {
			return nil, cmp.Or(ctx.Err(), cause, err)
		}
		return nil, err
	}
	return m, nil
}

// bwrapArgs uses only options that bubblewrap 0.6 has.
func bwrapArgs(p *plan) []string {
	args := []string{
		"--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try",
		"--as-pid-1", "--die-with-parent", "--new-session", "--cap-drop", "ALL",
		"--proc", "/proc", "--dev", "/dev", "--bind", p.shm, "/dev/shm", "--remount-ro", "/dev",
	}
	if keys := "/proc/keys"; exists(keys) {
		args = append(args, "--ro-bind", os.DevNull, keys) // it lists the owner's
	}
	if os.Geteuid() == 0 {
		args = append(args, coverProc()...)
	}
	if p.Network != NetworkHost {
		args = append(args, "--unshare-net", "--hostname", hostname)
	}
	for _, dir := range systemDirs {
		if target, err := os.Readlink(dir); err == nil && !filepath.IsAbs(target) {
			args = append(args, "--symlink", target, dir)
		}
	}
	args = append(args, "--symlink", "../tmp", "/var/tmp")
	for _, m := range p.mounts {
		option := "--ro-bind"
		if m.writable {
			option = "--bind"
		}
		args = append(args, option, m.source, m.target)
	}
	// The binary is passed open, so an upgrade or removal since changes nothing.
	args = append(args, "--remount-ro", "/", "--chdir", "/", "--", fmt.Sprint("/proc/self/fd/", mounterBinary))
	return append(args, helper.Args(fmt.Sprint(mounterSocket))...)
}

// coverProc keeps the kernel's own files from root, who owns them and so needs no
// capability. bubblewrap leaves /proc/sys writable, and core_pattern there runs any
// program on the host.
func coverProc() (args []string) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		path := "/proc/" + entry.Name()
		if unicode.IsDigit(rune(entry.Name()[0])) || entry.Type() == fs.ModeSymlink {
			continue
		}
		if entry.IsDir() {
			args = append(args, "--ro-bind", path, path)
		} else if info, err := entry.Info(); err != nil || info.Mode().Perm() != 0o444 {
			args = append(args, "--ro-bind", os.DevNull, path)
		}
	}
	return args
}

// start runs the mounter in new namespaces, where only this user is mapped.
func (m *bwrapMachine) start(args []string) error {
	binary, err := os.OpenFile("/proc/self/exe", unix.O_PATH, 0)
	if err != nil {
		return err
	}
	defer binary.Close()
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	theirs := os.NewFile(uintptr(pair[1]), "helper socket")
	defer theirs.Close()
	if m.socket, err = helper.Conn(pair[0]); err != nil {
		return err
	}
	m.cmd = &exec.Cmd{
		Path: "/proc/self/exe", Args: append([]string{"towline"}, args...), Dir: "/", Env: []string{},
		ExtraFiles: []*os.File{theirs, binary}, Stderr: logWriter{m.log},
		SysProcAttr: &syscall.SysProcAttr{
			Setsid:      true, // Ctrl-C is for this process to handle
			Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS,
			UidMappings: []syscall.SysProcIDMap{{ContainerID: os.Geteuid(), HostID: os.Geteuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{ContainerID: os.Getegid(), HostID: os.Getegid(), Size: 1}},
			AmbientCaps: []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_SYS_RESOURCE},
		},
	}
	started := make(chan error)
	go func() {
		// --die-with-parent follows the thread that forked, so it must last.
		goruntime.LockOSThread()
		defer goruntime.UnlockOSThread()
		err := m.cmd.Start()
		if started <- err; err == nil {
			_ = m.cmd.Wait() // stop reads ProcessState
			close(m.exited)
		}
	}()
	if err = <-started; err != nil {
		m.socket.Close()
	}
	return err
}

type logWriter struct{ *Output }

func (w logWriter) Write(data []byte) (int, error) {
	w.write(stderr, data)
	return len(data), nil
}

var errNoMount = errors.New("the sandbox ended before it made its mount; does main call Init first?")

// adoptMount takes the mounter's FUSE device, has it served, and lets the mounter go on.
func (m *bwrapMachine) adoptMount(p *plan) error {
	device, err := receiveDevice(m.socket)
	if err != nil {
		return errNoMount
	}
	if err := p.serve(device); err != nil {
		return err
	}
	if err := m.group.Add(m.cmd.Process.Pid); err != nil {
		return err
	}
	_, err = m.socket.Write([]byte{0})
	return err
}

func (m *bwrapMachine) conn() *net.UnixConn { return m.socket }

func (m *bwrapMachine) limitHits() (memory, pids int64) {
	hits := m.group.Hits()
	return int64(hits.Memory), int64(hits.Pids)
}

func (m *bwrapMachine) stop() error {
	defer time.AfterFunc(stopPatience, func() { _ = m.cmd.Process.Kill() }).Stop()
	<-m.exited
	m.group.Close()
	defer m.log.Release()
	if m.cmd.ProcessState.Success() {
		return nil
	}
	return diagnose(cmp.Or(strings.TrimSpace(string(m.log.View(2<<10).Stderr)), "bwrap: "+m.cmd.ProcessState.String()))
}
