//go:build linux

package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/towline-dev/towline/internal/testkit/testenv"
	"github.com/towline-dev/towline/protocol"
)

var checkout, bin string

func TestMain(m *testing.M) {
	var err error
	if checkout, err = testenv.Root(); err == nil {
		bin, err = testenv.Build("cmd/towline", "cmd/towline/internal/demo/scripted-agent")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	code := m.Run()
	testenv.StopDocker()
	os.RemoveAll(bin)
	os.Exit(code)
}

// machine is an owner's folder and state, with a way to run commands there.
type machine struct {
	t                      *testing.T
	folder, towline, agent string
	env                    []string
	command                func(name string, args ...string) *exec.Cmd
}

func newMachine(t *testing.T) *machine {
	testenv.Need(t, "bwrap", "python3")
	home := t.TempDir()
	m := &machine{
		t: t, folder: filepath.Join(home, "project"), command: exec.Command,
		towline: filepath.Join(bin, "towline"), agent: filepath.Join(bin, "scripted-agent"),
	}
	m.env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "SUPABASE_") || strings.HasPrefix(v, "TOWLINE_") })
	m.env = append(m.env, "XDG_STATE_HOME="+filepath.Join(home, "state"), "XDG_CONFIG_HOME="+filepath.Join(home, "config"))
	must(t, os.Mkdir(m.folder, 0o755))
	must(t, os.WriteFile(filepath.Join(m.folder, ".env"), []byte("KEY=CANARY\n"), 0o644))
	return m
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func contains(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
}

func (m *machine) cmd(name string, args ...string) *exec.Cmd {
	cmd := m.command(name, args...)
	cmd.Dir, cmd.Env = m.folder, slices.Clone(m.env)
	return cmd
}

func (m *machine) run(name string, args ...string) string {
	m.t.Helper()
	out, err := m.cmd(name, args...).CombinedOutput()
	if err != nil {
		m.t.Fatalf("%s %v: %v\n%s", name, args, err, out)
	}
	return string(out)
}

func (m *machine) read(name string) string {
	content, _ := os.ReadFile(filepath.Join(m.folder, name))
	return string(content)
}

// server is a running `up --json` or `relay --json`.
type server struct {
	Pairing, Session, URL, Key string

	cmd  *exec.Cmd
	done chan struct{}
	mu   sync.Mutex
	log  strings.Builder
}

func (s *server) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.log.Write(p)
}

func (s *server) output() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.log.String()
}

func startServer(cmd *exec.Cmd) (*server, error) {
	s := &server{cmd: cmd, done: make(chan struct{})}
	cmd.Args, cmd.Stderr = append(cmd.Args, "--json"), s
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	pipe, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, err
	}
	stdout := bufio.NewReader(pipe)
	first, _ := stdout.ReadBytes('\n')
	go func() {
		defer close(s.done)
		_, _ = stdout.WriteTo(s)
		_ = cmd.Wait()
	}()
	if !strings.HasPrefix(string(first), `{"event":"ready",`) {
		s.stop(syscall.SIGKILL)
		return nil, fmt.Errorf("%v did not start: %s%s", cmd.Args, first, s.output())
	}
	return s, json.Unmarshal(first, s)
}

// stop returns the exit code. Like a terminal, it sends SIGINT to the whole group.
func (s *server) stop(signal syscall.Signal) int {
	select {
	case <-s.done:
	default:
		pid := s.cmd.Process.Pid
		if signal == syscall.SIGINT {
			pid = -pid
		}
		_ = syscall.Kill(pid, signal)
		<-s.done
	}
	return s.cmd.ProcessState.ExitCode()
}

// keepPort saves the port of a server's relay for its restart. The side that closes a connection first
// holds its port for a minute, in which the kernel gives it only to a listener that names it.
func (s *server) keepPort(t *testing.T) {
	t.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(s.URL, "http://"))
	must(t, err)
	defer conn.Close()
	_, err = io.WriteString(conn, "GET / HTTP/1.0\r\n\r\n")
	must(t, err)
	_, err = io.Copy(io.Discard, conn)
	must(t, err)
}

func (m *machine) serve(cmd *exec.Cmd) *server {
	m.t.Helper()
	s, err := startServer(cmd)
	must(m.t, err)
	m.t.Cleanup(func() { s.stop(syscall.SIGINT) })
	return s
}

func (m *machine) up(args ...string) *server {
	m.t.Helper()
	s := m.serve(m.cmd(m.towline, append([]string{"up"}, args...)...))
	m.env = append(m.env, "TOWLINE_PAIRING="+s.Pairing)
	return s
}

// call sends lines through `towline call` and returns a result for each.
func (m *machine) call(lines ...string) (results []protocol.Result) {
	m.t.Helper()
	cmd := m.cmd(m.towline, "call")
	cmd.Stdin = strings.NewReader(strings.Join(lines, "\n"))
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, _ := cmd.Output()
	for line := range strings.Lines(string(out)) {
		var result protocol.Result
		must(m.t, result.UnmarshalJSON([]byte(line)))
		results = append(results, result)
	}
	if len(results) != len(lines) {
		m.t.Fatalf("%d results for %d requests: %s%s", len(results), len(lines), out, &stderr)
	}
	return results
}

// mainJob lets the scripted agent do its work, and checks what reached the folder.
func (m *machine) mainJob(upArgs ...string) *server {
	m.t.Helper()
	daemon := m.up(upArgs...)
	contains(m.t, m.run(m.agent), "The tests fail", "The tests pass", ".env does not exist", "Round trip")
	contains(m.t, m.read("stats.py"), "- 1) // 2]) / 2")
	return daemon
}
