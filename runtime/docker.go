//go:build linux

package runtime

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

	"github.com/towline-dev/towline/runtime/internal/cgroup"
	"github.com/towline-dev/towline/runtime/internal/toolchain"
)

const (
	// dockerPatience bounds each wait for the engine.
	dockerPatience = 2 * time.Minute
	// dockerGrace is how long a container gets to end by itself.
	dockerGrace = 10 * time.Second
	// dockerSocketName is the helper's socket, in the state directory.
	dockerSocketName = "docker-helper.sock"
)

var errNoImage = errors.New("--runtime docker needs --image, such as --image debian:stable")

// container is a sandbox that Docker runs. It is started with --rm, and its helper
// exits when the daemon does, so the engine removes it even after kill -9.
type container struct {
	owner  toolchain.Owner
	name   string
	socket *net.UnixConn
	group  *cgroup.Group // nil without limits

	client *exec.Cmd     // docker run, which lasts as long as the container
	ended  chan struct{} // closed when client has been waited for
	said   headBuffer    // the client's and the helper's errors; read after ended
}

func launchDocker(ctx context.Context, p *plan) (machine, error) {
	if p.Image == "" {
		return nil, errNoImage
	}
	ctx, cancel := context.WithTimeout(ctx, dockerPatience)
	defer cancel()
	owner := dockerOwner(p.Config)
	if _, err := owner.LookPath("docker"); err != nil {
		return nil, explainDocker(ctx, p.Config, err)
	}
	// The engine looks at the mount, so it must be served first.
	device, err := mountForDocker(ctx, owner, p.mountpoint)
	if err != nil {
		return nil, err
	}
	var c *container
	if err = p.serve(device); err == nil {
		c, err = startContainer(ctx, owner, p)
	}
	// The container has the mount now. With the host's copy gone, the kernel ends
	// it together with the container, however the daemon dies.
	if err = errors.Join(err, detachFromHost(owner, p.mountpoint)); err != nil {
		if c != nil {
			c.abandon()
		}
		return nil, err
	}
	return c, nil
}

func startContainer(ctx context.Context, owner toolchain.Owner, p *plan) (*container, error) {
	listener, err := listenPrivately(p.StateDir, dockerSocketName)
	if err != nil {
		return nil, fmt.Errorf("make the sandbox's socket: %w", err)
	}
	defer os.Remove(filepath.Join(p.StateDir, dockerSocketName))
	defer listener.Close()
	name := containerName(p.StateDir)
	args, err := dockerRunArgs(p, name)
	if err != nil {
		return nil, err
	}
	for {
		c := &container{owner: owner, name: name, ended: make(chan struct{})}
		if err := c.run(args); err != nil {
			return nil, err
		}
		if err = c.greet(ctx, listener, p.limits()); err == nil {
			return c, nil
		}
		c.abandon()
		if ctx.Err() != nil {
			return nil, fmt.Errorf("start the container: %w", context.Cause(ctx))
		}
		if c.socket != nil {
			return nil, err
		}
		if !strings.Contains(c.said.String(), "is already in use") {
			return nil, explainDocker(ctx, p.Config, fmt.Errorf("the container did not start: %s", c.said.String()))
		}
	}
}

// containerName is the session's, so a container that an earlier daemon left is in
// the way, and gets noticed at no cost to a clean start.
func containerName(stateDir string) string {
	return fmt.Sprintf("towline-%.8x", sha256.Sum256([]byte(stateDir)))
}

func (c *container) run(args []string) error {
	// No context: the container outlives the launch.
	client, err := c.owner.Command(context.Background(), "docker", args...)
	if err != nil {
		return err
	}
	client.Stderr = &c.said
	client.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // away from the owner's terminal
	client.WaitDelay = time.Second
	if err := client.Start(); err != nil {
		return err
	}
	c.client = client
	go func() {
		_ = client.Wait() // stop reads the status
		close(c.ended)
	}()
	return nil
}

// greet waits for the helper to dial in, and checks that its limits hold.
func (c *container) greet(ctx context.Context, listener *net.UnixListener, limits cgroup.Limits) error {
	_ = listener.SetDeadline(time.Time{})
	accepted := make(chan error, 1)
	go func() {
		var err error
		c.socket, err = listener.AcceptUnix()
		accepted <- err
	}()
	select {
	case err := <-accepted:
		accepted <- err
	case <-c.ended:
	case <-ctx.Done():
	}
	_ = listener.SetDeadline(time.Now())
	if err := <-accepted; err != nil || limits == (cgroup.Limits{}) {
		return err
	}
	pid, err := peerPid(c.socket)
	if err == nil {
		c.group, err = cgroup.Watch(pid)
	}
	if err == nil {
		err = c.group.Enforces(limits)
	}
	if err != nil {
		return fmt.Errorf("this Docker engine cannot enforce --memory, --cpus or --pids (%w); `docker info` lists what the kernel lacks", err)
	}
	return nil
}

func (c *container) conn() *net.UnixConn { return c.socket }

func (c *container) limitHits() (memory, pids int64) {
	hits := c.group.Hits()
	return int64(hits.Memory), int64(hits.Pids)
}

func (c *container) stop() error {
	select {
	case <-c.ended:
		if c.client.ProcessState.Success() {
			return nil // the client waited for the removal
		}
	case <-time.After(dockerGrace):
	}
	c.abandon()
	return fmt.Errorf("the container ended badly (%v) %s", c.client.ProcessState, c.said.String())
}

// abandon removes the container by force, whatever state it is in.
func (c *container) abandon() {
	if c.socket != nil {
		c.socket.Close()
	}
	// A client that is cut short may still get its container made, so let it finish.
	for deadline := time.After(dockerGrace); ; {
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
	ctx, cancel := context.WithTimeout(context.Background(), dockerGrace)
	defer cancel()
	// It fails if there is no container, or no engine; the next start tries again.
	_, _ = runOutside(ctx, c.owner, "docker", "rm", "--force", "--volumes", c.name)
}

// dockerOwner is the owner as the Docker client should see them: without proxy
// variables, which may hold a password. See dockerRunArgs.
func dockerOwner(cfg Config) toolchain.Owner {
	return toolchain.Owner{Folder: cfg.Folder, Environ: slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains(dockerProxyVariables, strings.ToUpper(name))
	})}
}

// runOutside runs one of the owner's programs. Its error is what the program said.
func runOutside(ctx context.Context, owner toolchain.Owner, name string, args ...string) (string, error) {
	cmd, err := owner.Command(ctx, name, args...)
	if err != nil {
		return "", err
	}
	var said headBuffer
	cmd.Stderr, cmd.WaitDelay = &said, time.Second
	output, err := cmd.Output()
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
	if failed := raw.Control(func(fd uintptr) { peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) }); failed != nil || err != nil {
		return 0, errors.Join(failed, err)
	}
	return int(peer.Pid), nil
}

// headBuffer keeps the start of what a program says.
type headBuffer struct{ data []byte }

func (b *headBuffer) Write(data []byte) (int, error) {
	const limit = 4 << 10
	b.data = append(b.data, data[:min(len(data), limit-len(b.data))]...)
	return len(data), nil
}

// String returns it as one line.
func (b *headBuffer) String() string { return strings.Join(strings.Fields(string(b.data)), " ") }
