//go:build linux

package bench

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/protocol"
)

// server is a program that has printed its ready event.
type server struct {
	Pairing, URL, Key string

	pid  int
	stop func()
}

// command prepares a program that sees none of the user's own Towline settings.
func (b *bench) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "TOWLINE_") || strings.HasPrefix(v, "SUPABASE_")
	})
	cmd.Env = append(cmd.Env, "XDG_STATE_HOME="+b.path("state"), "XDG_CONFIG_HOME="+b.path("config"))
	cmd.Dir = b.scratch
	return cmd
}

// launch starts a program that runs until stop, or until the suite ends.
func (b *bench) launch(cmd *exec.Cmd) (stop func(), err error) {
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	stop = sync.OnceFunc(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM) // it may have ended
		_ = cmd.Wait()
	})
	b.atEnd(stop)
	return stop, nil
}

func (b *bench) serve(program string, env []string, args ...string) (*server, error) {
	cmd := b.command(filepath.Join(b.bin, program), append(args, "--json")...)
	var stderr bytes.Buffer
	cmd.Env, cmd.Stderr = append(cmd.Env, env...), &stderr
	// After its first line the output goes nowhere, as it would for a service.
	read, write, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	cmd.Stdout = write
	stop, err := b.launch(cmd)
	write.Close()
	if err != nil {
		read.Close()
		return nil, err
	}
	s, stdout := &server{pid: cmd.Process.Pid, stop: stop}, bufio.NewReader(read)
	first, _ := stdout.ReadBytes('\n')
	go func() {
		defer read.Close()
		_, _ = io.Copy(io.Discard, stdout)
	}()
	if json.Unmarshal(first, s) != nil {
		stop()
		return nil, fmt.Errorf("%s did not start: %s", program, &stderr)
	}
	return s, nil
}

func (b *bench) relay() (*server, error) { return b.serve("towline", nil, "relay") }

// share is a daemon with a client connected to it.
type share struct {
	*agentlink.Client
	b      *bench
	daemon *server
}

// share starts `towline up` with its defaults, through a relay in a third process.
func (b *bench) share(relay *server, folder string, args ...string) (*share, error) {
	daemon, err := b.serve("towline", nil,
		append([]string{"up", folder, "--url", relay.URL, "--key", relay.Key}, args...)...)
	if err != nil {
		return nil, err
	}
	return b.connect(daemon)
}

func (b *bench) connect(daemon *server, options ...agentlink.Option) (*share, error) {
	client, err := agentlink.Connect(b.ctx, daemon.Pairing, options...)
	if err != nil {
		return nil, err
	}
	b.atEnd(func() { client.Close() })
	return &share{client, b, daemon}, nil
}

// shareNew starts a relay and shares a new folder of small files through it.
func (b *bench) shareNew() (*share, *smallFiles, error) {
	files, err := b.smallFiles("folder")
	if err != nil {
		return nil, nil, err
	}
	relay := &server{URL: b.url, Key: b.key}
	if b.url == "" {
		relay, err = b.relay()
		if err != nil {
			return nil, nil, err
		}
	}
	s, err := b.share(relay, files.dir)
	return s, files, err
}

// shell runs a script in the sandbox and returns its output.
func (s *share) shell(script string) (string, error) {
	exit, err := s.Exec(s.b.ctx, agentlink.Command{Cmd: script})
	if err == nil && (exit.Code != 0 || exit.Changes != "" && exit.Changes != protocol.Committed) {
		err = fmt.Errorf("%s: exit code %d, changes %q: %s", script, exit.Code, exit.Changes, exit.Stderr)
	}
	return string(exit.Stdout), err
}

// shell runs a script outside any sandbox and returns its output.
func (b *bench) shell(dir, script string, args ...string) (string, error) {
	cmd := b.command("bash", append([]string{"-c", script, "bash"}, args...)...)
	var stderr bytes.Buffer
	cmd.Dir, cmd.Stderr = dir, &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w: %s", script, err, &stderr)
	}
	return string(out), err
}

// familyMemory is memory for a process and its descendants. One of those that ends meanwhile counts for nothing.
func familyMemory(file, field string, pid int) (total float64, err error) {
	total, err = memory(file, field, pid)
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	for _, list := range lists {
		children, _ := os.ReadFile(list)
		for child := range strings.FieldsSeq(string(children)) {
			pid, _ := strconv.Atoi(child)
			used, childErr := familyMemory(file, field, pid)
			if !errors.Is(childErr, errEnded) {
				total, err = total+used, errors.Join(err, childErr)
			}
		}
	}
	return total, err
}

var errEnded = errors.New("the process has ended")

// memory reads a field of a /proc file, such as VmRSS in status, in MiB.
func memory(file, field string, pid int) (float64, error) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ESRCH) {
		return 0, err
	}
	// A process that has not been waited for still has a status, but no memory in it.
	_, rest, _ := strings.Cut(string(text), "\n"+field+":")
	var kilobytes float64
	if _, err := fmt.Sscan(rest, &kilobytes); err != nil {
		return 0, fmt.Errorf("no %s for process %d: %w", field, pid, errEnded)
	}
	return kilobytes / 1024, nil
}
