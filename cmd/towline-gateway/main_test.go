//go:build linux

package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	pb "github.com/towline-dev/towline/api/gatewayv1"
	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/internal/testkit/localtest"
	"github.com/towline-dev/towline/internal/testkit/testenv"
	"github.com/towline-dev/towline/internal/wire/pairing"
)

const adminKey = "an admin key that is long enough to use"

// binary is the gateway as a release builds it.
var binary string

func TestMain(m *testing.M) {
	daemon.Init()
	dir, err := testenv.Build("cmd/towline-gateway")
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	binary = filepath.Join(dir, "towline-gateway")
	code := m.Run()
	testenv.StopDocker()
	os.RemoveAll(dir)
	os.Exit(code)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// server is a running gateway, and a grpc-go client of it.
type server struct {
	*grpc.ClientConn
	t       *testing.T
	process *exec.Cmd
	url     string
}

// launch starts the binary with more variables, given as NAME=value.
func launch(t *testing.T, state string, env ...string) *server {
	t.Helper()
	return launchUnder(t, nil, state, env...)
}

// launchUnder is launch through a command that becomes the binary.
func launchUnder(t *testing.T, wrapper []string, state string, env ...string) *server {
	t.Helper()
	testenv.Need(t, "bwrap")
	argv := append(wrapper, binary, "--json", "--listen", "127.0.0.1:0", "--state-dir", state)
	s := &server{t: t, process: exec.Command(argv[0], argv[1:]...)}
	s.process.Env, s.process.Stderr = slices.Concat(os.Environ(), []string{"TOWLINE_ADMIN_KEY=" + adminKey}, env), os.Stderr
	stdout, err := s.process.StdoutPipe()
	must(t, err)
	must(t, s.process.Start())
	t.Cleanup(func() {
		if s.process.ProcessState == nil {
			must(t, s.stop(syscall.SIGTERM))
		}
	})
	var ready struct{ Event, URL string }
	if line, _ := bufio.NewReader(stdout).ReadBytes('\n'); json.Unmarshal(line, &ready) != nil || ready.Event != "ready" {
		t.Fatalf("the first line is %q", line)
	}
	s.url = ready.URL
	s.ClientConn, err = grpc.NewClient("passthrough:///"+strings.TrimPrefix(s.url, "http://"), grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(t, err)
	return s
}

func (s *server) stop(signal syscall.Signal) error {
	if s.ClientConn != nil {
		s.Close()
	}
	_ = s.process.Process.Signal(signal) // Wait reports what became of it
	return s.process.Wait()
}

func bearing(t *testing.T, token string) context.Context {
	return metadata.AppendToOutgoingContext(localtest.Patient(t), "authorization", "Bearer "+token)
}

func invoke[Out any](s *server, ctx context.Context, procedure string, in any) *Out {
	s.t.Helper()
	out := new(Out)
	must(s.t, s.Invoke(ctx, procedure, in, out))
	return out
}

func (s *server) token(user string) string {
	return invoke[pb.Token](s, bearing(s.t, adminKey), pb.GatewayIssueTokenProcedure, &pb.TokenRequest{UserId: user}).AccessToken
}

func (s *server) acquire(ctx context.Context, pairing string) string {
	s.t.Helper()
	return invoke[pb.Session](s, ctx, pb.GatewayAcquireProcedure, &pb.AcquireRequest{Pairing: pairing}).SandboxId
}

func (s *server) run(ctx context.Context, id, command string) string {
	s.t.Helper()
	return string(invoke[pb.Execution](s, ctx, pb.GatewayExecuteProcedure, &pb.ExecuteRequest{SandboxId: id, Command: command}).Stdout)
}

func (s *server) wantOutput(ctx context.Context, id, command, want string) {
	s.t.Helper()
	if got := s.run(ctx, id, command); got != want {
		s.t.Errorf("%s gave %q, want %q", command, got, want)
	}
}

// startOwner starts a daemon to attach, and returns the variable that lets users do so.
func startOwner(t *testing.T) (owner *localtest.Sandbox, allow string) {
	owner = localtest.StartPaired(t, nil)
	p, err := pairing.Parse(owner.Pairing)
	must(t, err)
	return owner, "TOWLINE_ALLOW_REALTIME=" + p.URL
}
