//go:build linux

// Package docker builds a sandbox as a container of an engine that runs as root on this
// machine. It drives the owner's own docker and fusermount3 programs.
//
// [Backend.Launch] mounts the workspace on the host, where the engine can see it, and
// takes that mount away once the container has its own. So nothing outlives the daemon.
package docker

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/runtime/internal/backend"
	"github.com/towline-dev/towline/runtime/internal/cgroup"
	"github.com/towline-dev/towline/runtime/internal/toolchain"
)

const (
	// patience bounds each wait for the engine.
	patience = 2 * time.Minute
	// grace is how long a container gets to end by itself.
	grace = 10 * time.Second
	// socketName is the helper's socket, in the state directory.
	socketName = "docker-helper.sock"
)

var errNoImage = errors.New("--runtime docker needs --image, such as --image debian:stable")

// Backend is the [backend.Backend] for Docker.
type Backend struct{}

// container is a sandbox that Docker runs. It is started with --rm, and its helper
// exits when the daemon does, so the engine removes it even after kill -9.
type container struct {
	owner  toolchain.Owner
	name   string
	socket *net.UnixConn
	group  *cgroup.Group // nil without limits

	client    *exec.Cmd         // docker run, which lasts as long as the container
	ended     chan struct{}     // closed when client has been waited for
	complaint backend.Complaint // the client's and the helper's errors; read after ended
}

// Launch builds a sandbox.
func (Backend) Launch(
	ctx context.Context, _ backend.Settings, makePlan func() (*backend.Plan, error),
) (backend.Machine, error) {
	p, err := makePlan()
	if err != nil {
		return nil, err
	}
	if p.Image == "" {
		return nil, errNoImage
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	owner := clientOwner(p.Settings)
	if _, err := owner.LookPath("docker"); err != nil {
		return nil, explain(ctx, p.Settings, err)
	}
	// The engine looks at the mount, so it must be served first.
	device, err := mountOnHost(ctx, owner, p.Mountpoint)
	if err != nil {
		return nil, err
	}
	var c *container
	err = p.Serve(device)
	if err == nil {
		c, err = startContainer(ctx, owner, p)
	}
	// The container has the mount now. With the host's copy gone, the kernel ends
	// it together with the container, however the daemon dies.
	detachErr := detachFromHost(owner, p.Mountpoint)
	if err := errors.Join(err, detachErr); err != nil {
		if c != nil {
			c.abandon()
		}
		return nil, err
	}
	return c, nil
}

func startContainer(ctx context.Context, owner toolchain.Owner, p *backend.Plan) (*container, error) {
	listener, err := listenPrivately(p.StateDir, socketName)
	if err != nil {
		return nil, fmt.Errorf("make the sandbox's socket: %w", err)
	}
	defer os.Remove(filepath.Join(p.StateDir, socketName))
	defer listener.Close()
	name := ContainerName(p.StateDir)
	args, err := runArgs(p, name)
	if err != nil {
		return nil, err
	}
	for {
		c := &container{owner: owner, name: name, ended: make(chan struct{})}
		if err := c.run(args); err != nil {
			return nil, err
		}
		err := c.greet(ctx, listener, p.Limits)
		if err == nil {
			return c, nil
		}
		c.abandon()
		if ctx.Err() != nil {
			return nil, fmt.Errorf("start the container: %w", context.Cause(ctx))
		}
		if c.socket != nil {
			return nil, err
		}
		if !strings.Contains(c.complaint.String(), "is already in use") {
			return nil, explain(ctx, p.Settings, fmt.Errorf("the container did not start: %s", &c.complaint))
		}
		// An earlier daemon's container had the name. abandon has removed it, so try again.
	}
}

// ContainerName is the same at each start of a session. A container that an earlier
// daemon left then makes docker run fail, so a clean start need not look for one.
func ContainerName(stateDir string) string {
	return fmt.Sprintf("towline-%.8x", sha256.Sum256([]byte(stateDir)))
}

func (c *container) run(args []string) error {
	// No context: the container outlives the launch.
	client, err := c.owner.Command(context.Background(), "docker", args...)
	if err != nil {
		return err
	}
	client.Stderr = &c.complaint
	client.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // away from the owner's terminal
	client.WaitDelay = time.Second
	if err := client.Start(); err != nil {
		return err
	}
	c.client = client
	go func() {
		_ = client.Wait() // Stop reads the status
		close(c.ended)
	}()
	return nil
}

// greet waits for the helper to dial in, and checks that its limits hold.
func (c *container) greet(ctx context.Context, listener *net.UnixListener, limits cgroup.Limits) error {
	_ = listener.SetDeadline(time.Time{})
	accepted := make(chan struct{})
	var acceptErr error
	go func() {
		defer close(accepted)
		c.socket, acceptErr = listener.AcceptUnix()
	}()
	select {
	case <-accepted:
	case <-c.ended:
	case <-ctx.Done():
	}
	_ = listener.SetDeadline(time.Now()) // ends an Accept that still waits
	<-accepted
	if acceptErr != nil || limits == (cgroup.Limits{}) {
		return acceptErr
	}
	pid, err := peerPid(c.socket)
	if err == nil {
		c.group, err = cgroup.Watch(pid)
	}
	if err == nil {
		err = c.group.Enforces(limits)
	}
	if err != nil {
		return fmt.Errorf("this Docker engine cannot enforce --memory, --cpus or --pids (%w); "+
			"`docker info` lists what the kernel lacks", err)
	}
	return nil
}

func (c *container) Conn() *net.UnixConn { return c.socket }

func (c *container) LimitHits() cgroup.Hits { return c.group.Hits() }

func (c *container) Stop() error {
	select {
	case <-c.ended:
		if c.client.ProcessState.Success() {
			return nil // the client waited for the removal
		}
	case <-time.After(grace):
	}
	c.abandon()
	return fmt.Errorf("the container ended badly (%v) %s", c.client.ProcessState, c.complaint.String())
}

// abandon removes the container by force, whatever state it is in.
func (c *container) abandon() {
	if c.socket != nil {
		c.socket.Close()
	}
	// A client that is cut short may still get its container made, so let it finish.
	deadline := time.After(grace)
	for {
		c.remove()
		select {
		case <-c.ended:
			c.remove()
			return
		case <-deadline:
			_ = c.client.Process.Kill()
			<-c.ended
			return
		case <-time.After(200 * time.Millisecond):
		}
	}
}

func (c *container) remove() {
	ctx, cancel := context.WithTimeout(context.Background(), grace)
	defer cancel()
	// It fails if there is no container, or no engine; the next start tries again.
	_, _ = runOutside(ctx, c.owner, "docker", "rm", "--force", "--volumes", c.name)
}

// clientOwner is the owner as the Docker client should see them: without proxy
// variables, which may hold a password. See runArgs.
func clientOwner(settings backend.Settings) toolchain.Owner {
	owner := settings.Owner
	owner.Environ = slices.DeleteFunc(slices.Clone(owner.Environ), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains(proxyVariables, strings.ToUpper(name))
	})
	return owner
}

// runOutside runs one of the owner's programs. Its error is what the program said.
func runOutside(ctx context.Context, owner toolchain.Owner, name string, args ...string) (string, error) {
	cmd, err := owner.Command(ctx, name, args...)
	if err != nil {
		return "", err
	}
	var said backend.Complaint
	cmd.Stderr, cmd.WaitDelay = &said, time.Second
	output, err := toolchain.Output(cmd)
	if err != nil && said.String() != "" {
		err = errors.New(said.String())
	}
	return strings.TrimSpace(string(output)), err
}

// listenPrivately listens on a socket in dir, whose path may be longer than a
// socket's address can be. The caller removes the socket.
func listenPrivately(dir, name string) (*net.UnixListener, error) {
	handle, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	defer handle.Close()
	address := fmt.Sprintf("/proc/self/fd/%d/%s", handle.Fd(), name)
	os.Remove(address)
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: address})
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false)
	return listener, nil
}

func peerPid(conn *net.UnixConn) (int, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0, err
	}
	var peer *unix.Ucred
	controlErr := raw.Control(func(fd uintptr) {
		peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
	})
	if err := errors.Join(controlErr, err); err != nil {
		return 0, err
	}
	return int(peer.Pid), nil
}
