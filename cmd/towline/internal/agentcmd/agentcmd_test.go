//go:build linux

package agentcmd

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/spf13/cobra"

	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/internal/testkit/localtest"
	"github.com/towline-dev/towline/internal/testkit/testenv"
)

// asProgram makes the test binary run the commands, so that tests meet them as
// a user does: through pipes, terminals, signals and exit codes.
const asProgram = "AGENTCMD_TEST_AS_PROGRAM=1"

func TestMain(m *testing.M) {
	daemon.Init()
	if name, _, _ := strings.Cut(asProgram, "="); os.Getenv(name) == "" {
		os.Exit(m.Run())
	}
	inspectionTime = testenv.Patience // so that a busy machine loses no warning
	ctx, _ := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	root := &cobra.Command{Use: "towline", SilenceErrors: true, SilenceUsage: true}
	root.AddCommand(Commands()...)
	if err := root.ExecuteContext(ctx); err != nil {
		fmt.Fprint(os.Stderr, err)
		if exit, ok := errors.AsType[exitError](err); ok {
			os.Exit(exit.ExitCode())
		}
		os.Exit(1)
	}
}

// towline prepares a run of the program with a pairing.
func towline(t *testing.T, pairing string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(localtest.Patient(t), os.Args[0], args...)
	cmd.Env = append(os.Environ(), asProgram, pairingVariable+"="+pairing, "XDG_STATE_HOME="+t.TempDir(), "XDG_CONFIG_HOME="+t.TempDir(), "GORACE=atexit_sleep_ms=0")
	return cmd
}

type outcome struct {
	stdout, stderr string
	code           int
}

func finish(t *testing.T, cmd *exec.Cmd, stdin string) outcome {
	t.Helper()
	var stdout, stderr bytes.Buffer
	if cmd.Stdout, cmd.Stderr = &stdout, &stderr; stdin != "" {
		cmd.Stdin = strings.NewReader(stdin)
	}
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return outcome{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// running is a program that the test talks to by lines.
type running struct {
	*exec.Cmd
	t      *testing.T
	stdin  io.WriteCloser
	stdout *bufio.Reader
	pipe   io.Closer // under stdout
}

func start(t *testing.T, cmd *exec.Cmd) *running {
	t.Helper()
	stdin, _ := cmd.StdinPipe()
	stdout, _ := cmd.StdoutPipe()
	cmd.Stderr = t.Output()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() }) // the test's context has ended, which kills it
	return &running{cmd, t, stdin, bufio.NewReader(stdout), stdout}
}

func (r *running) line() string {
	r.t.Helper()
	line, err := r.stdout.ReadString('\n')
	if err != nil {
		r.t.Fatalf("the output ended at %q: %v", line, err)
	}
	return strings.TrimSpace(line)
}

// screen collects what a terminal is sent.
type screen struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (s *screen) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(p)
}

func (s *screen) shows(text string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Contains(s.text.String(), text)
}

func (s *screen) await(t *testing.T, text string) {
	t.Helper()
	testenv.Eventually(t, "the terminal shows "+text, func() bool { return s.shows(text) })
}
