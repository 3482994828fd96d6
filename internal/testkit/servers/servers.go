//go:build linux

package servers

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/towline-dev/towline/internal/testkit/testenv"
)

// Server is a running server, which ends with its test.
type Server struct {
	// URL is what a client connects to. It stays the same after Stop and Start.
	URL string

	t    testing.TB
	dir  string
	argv []string
	user *syscall.Credential
	// quit is the signal that ends it at once, with its children.
	quit  syscall.Signal
	ready func() bool

	process *exec.Cmd
	exited  chan struct{}
}

func newServer(t testing.TB) *Server {
	t.Helper()
	// The parent of t.TempDir is closed to other users.
	dir, err := os.MkdirTemp("", "server-")
	if err != nil {
		t.Fatal(err)
	}
	s := &Server{t: t, dir: dir, quit: syscall.SIGKILL}
	t.Cleanup(func() {
		s.Stop()
		os.RemoveAll(dir)
	})
	return s
}

func (s *Server) command(argv ...string) *exec.Cmd {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir = s.dir
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: s.user, Pdeathsig: s.quit}
	return cmd
}

// Start starts a stopped server on its data, and returns once it answers.
func (s *Server) Start() {
	s.t.Helper()
	log, err := os.Create(filepath.Join(s.dir, "log"))
	if err != nil {
		s.t.Fatal(err)
	}
	defer log.Close()
	process, exited := s.command(s.argv...), make(chan struct{})
	process.Stdout, process.Stderr = log, log
	if err := process.Start(); err != nil {
		s.t.Fatal(err)
	}
	s.process, s.exited = process, exited
	go func() {
		_ = process.Wait() // it only ever ends by a signal or a fault, which the log tells
		close(exited)
	}()
	testenv.Eventually(s.t, s.argv[0]+" answers", func() bool {
		select {
		case <-exited:
			output, _ := os.ReadFile(log.Name())
			s.t.Fatalf("%s ended: %s", s.argv[0], output)
		default:
		}
		return s.ready()
	})
}

// Stop ends the server as a crash would.
func (s *Server) Stop() {
	if s.process == nil {
		return
	}
	_ = s.process.Process.Signal(s.quit) // it may have ended
	<-s.exited
	s.process = nil
}

// freePort returns a port below those that the kernel gives to connections, so that
// none takes it while the server is stopped. A lock keeps other tests from it.
func freePort(t testing.TB) string {
	t.Helper()
	for port := 20_000; port < 30_000; port++ {
		name := strconv.Itoa(port)
		lock, err := net.Listen("unix", "@towline-test-port-"+name)
		if err != nil {
			continue
		}
		t.Cleanup(func() { lock.Close() })
		if listener, err := net.Listen("tcp", "127.0.0.1:"+name); err == nil {
			listener.Close()
			return name
		}
	}
	t.Fatal("no port is free")
	return ""
}
