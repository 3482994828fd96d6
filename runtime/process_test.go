//go:build linux

package runtime

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/towline-dev/towline/internal/testkit/testenv"
	"github.com/towline-dev/towline/runtime/internal/cgroup"
)

func testProcess(f *fixture) {
	ctx, cancel := context.WithCancel(f.ctx())
	p, err := f.Spawn(ctx, ProcessConfig{Script: "cat; echo closed >&2; exit 3"})
	f.must(err)
	cancel()
	f.must(p.Write(f.ctx(), []byte("hello\n")))
	f.awaitOutput(p.Output(), "hello\n")
	if !p.Status().Running || f.Process(p.ID()) != p || !slices.Contains(f.Processes(), p) {
		f.Errorf("it is not listed as running: %+v", p.Status())
	}
	if err := p.Resize(10, 10); !errors.Is(err, ErrInvalid) {
		f.Errorf("resizing a pipe gave %v", err)
	}
	f.must(p.CloseStdin())
	f.await("it ends", p.Done())
	chunk, err := p.Output().Read(f.ctx(), Cursor{Stdout: 2}, 100)
	if string(chunk.Stdout) != "llo\n" || string(chunk.Stderr) != "closed\n" || !chunk.EOF ||
		p.Status().Exit.Code != 3 {
		f.Errorf("read %+v, %v, with %+v", chunk, err, p.Status())
	}
	for _, err := range []error{p.Write(f.ctx(), []byte("x")), p.Signal("HUP")} {
		if !errors.Is(err, ErrEnded) {
			f.Errorf("using an ended process gave %v", err)
		}
	}

	deaf := f.spawn(ProcessConfig{Script: "trap 'echo got' USR1; (trap '' USR1; setsid sleep 608 & echo ready); " +
		"while :; do sleep 0.01; done"})
	f.awaitOutput(deaf.Output(), "ready")
	brief, cancel := context.WithTimeout(f.ctx(), 20*time.Millisecond)
	defer cancel()
	if err := deaf.Write(brief, make([]byte, 4<<20)); !errors.Is(err, context.DeadlineExceeded) {
		f.Errorf("writing to a process that does not read gave %v", err)
	}
	if err := deaf.Signal("NOPE"); !errors.Is(err, ErrInvalid) {
		f.Errorf("an unknown signal gave %v", err)
	}
	f.must(deaf.Signal("usr1"))
	f.awaitOutput(deaf.Output(), "got")
	f.must(deaf.Signal("SIGKILL"))
	f.await("it is killed", deaf.Done())
	if f.Active() || deaf.Status().Exit.Signal != "SIGKILL" {
		f.Errorf("after KILL: active %v, %+v", f.Active(), deaf.Status().Exit)
	}
}

func testTerminal(f *fixture) {
	p := f.spawn(ProcessConfig{Script: "exec bash --norc -i", PTY: true, Rows: 30, Cols: 100})
	say := func(keys, answer string) {
		f.Helper()
		f.must(p.Write(f.ctx(), []byte(keys)))
		f.awaitOutput(p.Output(), answer)
	}
	// Before each prompt, readline reads the size and writes it back, which can undo a resize. So that comes mid-line.
	say("stty size; echo $TERM; read; stty size\n", "30 100\r\nxterm-256color\r\n")
	f.must(p.Resize(40, 120))
	say("\n", "40 120\r\n")
	say("sleep 609\n", "609")
	f.awaitSleeper("609")

	// Job control must not notice a pause.
	for range 20 {
		f.must(errors.Join(f.Pause(), f.Resume()))
	}
	say("\x03", "^C")
	say("echo status$?\n", "status130")
	f.must(p.Write(f.ctx(), []byte("exit 5\n")))
	f.await("the shell exits", p.Done())
	if code := p.Status().Exit.Code; code != 5 {
		f.Errorf("it exited with %d", code)
	}

	cat := f.spawn(ProcessConfig{Script: "cat", PTY: true})
	f.must(cat.CloseStdin())
	f.await("cat sees the end of its input", cat.Done())
}

func testRestart(f *fixture) {
	flaky := f.spawn(ProcessConfig{Script: `echo run; echo >> /tmp/runs; [ $(wc -l < /tmp/runs) = 3 ] || ` +
		`{ sleep 610 & exit 1; }`, Restart: true})
	f.await("it succeeds", flaky.Done())
	status := flaky.Status()
	if status.Restarts != 2 || status.Exit.Code != 0 || string(flaky.Output().View(100).Stdout) != "run\nrun\nrun\n" {
		f.Errorf("it ended as %+v", status)
	}
	if f.Active() {
		f.Error("a failed run left a process")
	}
	for _, script := range []string{"echo ready; sleep 610", "echo ready; false"} {
		p := f.spawn(ProcessConfig{Script: script, Restart: true})
		f.awaitOutput(p.Output(), "ready")
		f.must(p.Signal("TERM"))
		f.await("TERM ends the restarts", p.Done())
	}
}

func testPause(f *fixture) {
	// The count goes through the mount, where it can be read while commands wait.
	f.spawn(ProcessConfig{Script: "setsid sh -c 'while :; do echo >> ticks; sleep 0.002; done' &"})
	ticks := func() int64 {
		info, err := os.Stat(f.backing + "/ticks")
		if err != nil {
			return 0
		}
		return info.Size()
	}
	testenv.Eventually(f, "it ticks", func() bool { return ticks() > 0 })
	f.must(f.Pause())
	stopped := ticks()
	brief, cancel := context.WithTimeout(f.ctx(), 100*time.Millisecond)
	defer cancel()
	if got := f.exec(brief, f.Sandbox, Command{Script: "echo ran"}); !errors.Is(got.err, context.DeadlineExceeded) ||
		got.stdout != "" {
		f.Errorf("a command during a pause gave %+v", got)
	}
	// One write may have been in the kernel already.
	if now := ticks(); now > stopped+1 {
		f.Errorf("it ticked %d times while paused", now-stopped)
	}
	waited := make(chan outcome)
	go func() { waited <- f.run("echo ran") }()
	f.must(f.Resume())
	if got := <-waited; got.stdout != "ran\n" {
		f.Errorf("a command that waited gave %+v", got)
	}
	testenv.Eventually(f, "it ticks again", func() bool { return ticks() > stopped+2 })
}

func testBounds(f *fixture) {
	busy := func(what string, err error) {
		f.Helper()
		if !errors.Is(err, ErrBusy) {
			f.Errorf("one %s too many gave %v", what, err)
		}
	}

	sh, ended := f.shell(), make(chan Exit, f.config.MaxRunning)
	for i := range f.config.MaxRunning {
		in := executor(f.Sandbox)
		if i == 0 {
			in = sh
		}
		go func() {
			ended <- f.exec(f.ctx(), in, Command{Script: fmt.Sprintf("touch ready%d; until [ -e go ]; "+
				"do sleep 0.05; done", i)}).Exit
		}()
		testenv.Eventually(f, "the command runs", func() bool { return exists(fmt.Sprint(f.backing, "/ready", i)) })
	}
	busy("command", f.run("true").err)
	// The timer fires, as when a command outlasts the idle time.
	sh.idle.Stop()
	sh.closeIdle()
	f.write(f.backing+"/go", "")
	for range f.config.MaxRunning {
		if exit := <-ended; exit.ShellEnded || exit.Code != 0 {
			f.Errorf("a long command gave %+v", exit)
		}
	}
	if running := sh.idle.Reset(0); !running {
		f.Error("the end of a command did not start the idle timer")
	}
	f.await("the idle shell closes", sh.Done())

	for range MaxProcesses {
		f.spawn(ProcessConfig{Script: "read line"})
	}
	_, err := f.Spawn(f.ctx(), ProcessConfig{Script: "true"})
	busy("process", err)
	finished := f.Processes()[3]
	f.must(finished.CloseStdin())
	f.await("it ends", finished.Done())
	if f.spawn(ProcessConfig{Script: "true"}); f.Process(finished.ID()) != nil || len(f.Processes()) != MaxProcesses {
		f.Error("the ended process did not make room")
	}

	f.shells.Add(MaxShells - 1)
	defer f.shells.Add(1 - MaxShells)
	f.shell()
	_, err = f.OpenShell(f.ctx(), "", nil)
	busy("shell", err)
}

func testLimits(f *fixture) {
	f.config.Memory, f.config.Pids, f.config.CPUs = 128<<20, 40, 1
	if f.config.Kind == Bwrap && cgroup.Try(cgroup.Limits{Memory: 1 << 30, CPUs: 0.01, Pids: 1}) != nil {
		if _, err := Start(f.ctx(), f.config); err == nil || !strings.Contains(err.Error(), "cgroup") {
			f.Errorf("limits that cannot be enforced gave %v", err)
		}
		return
	}
	f.start()
	if f.config.Kind == Docker {
		if got := f.docker("inspect", "--format={{with .HostConfig}}{{.Memory}} {{.NanoCpus}}{{end}}",
			f.containers()); got != "134217728 1000000000" {
			f.Errorf("the container's limits are %s", got)
		}
	}
	bystander := f.spawn(ProcessConfig{Script: "sleep 611"})
	f.inBoth(func(f *fixture, in executor) {
		if got := f.exec(f.ctx(), in, Command{Script: `python3 -c "b=b'x'*(400<<20)"`}); got.Exceeded != "memory" ||
			got.Code != 137 || got.ShellEnded {
			f.Errorf("using too much memory gave %+v", got)
		}
		got := f.exec(f.ctx(), in, Command{Script: `python3 -c "
import subprocess
children = []
try:
    for _ in range(100): children.append(subprocess.Popen(['sleep', '612']))
finally:
    for child in children: child.kill(); child.wait()"`})
		if got.Exceeded != "pids" {
			f.Errorf("starting too many processes gave %+v", got)
		}
		if got := f.exec(f.ctx(), in, Command{Script: "false"}); got.Exceeded != "" || got.Code != 1 {
			f.Errorf("an ordinary failure gave %+v", got)
		}
	})

	if got := f.run("head -c 200M /dev/zero > /dev/shm/hog"); !strings.Contains(got.stderr, "No space left") {
		f.Errorf("filling /dev/shm gave %+v", got)
	}
	f.expect(f.Sandbox, "rm /dev/shm/hog", "")

	// With every slot taken, the helper still answers and can make room.
	hog := f.spawn(ProcessConfig{Script: `exec python3 -c "
import os, time
try:
    while os.fork(): pass
except OSError: print('full', flush=True)
time.sleep(600)"`})
	f.awaitOutput(hog.Output(), "full")
	if got := f.run("true"); !errors.Is(got.err, ErrBusy) {
		f.Errorf("a command in a full sandbox gave %+v", got)
	}
	f.must(hog.Signal("KILL"))
	f.await("the hog ends", hog.Done())
	if !bystander.Status().Running || f.Restarts() != 0 {
		f.Errorf("others were hit: %+v, %d restarts", bystander.Status(), f.Restarts())
	}

	// Anything in the group that outlives the sandbox would delay Close, and keep the group.
	f.must(f.Close())
	if left := groupsOf(os.Getpid()); len(left) > 0 {
		f.Errorf("cgroups are left: %q", left)
	}
}

// groupsOf lists the cgroups that a daemon has made.
func groupsOf(pid int) (groups []string) {
	_ = filepath.WalkDir("/sys/fs/cgroup", func(path string, _ fs.DirEntry, _ error) error {
		if strings.HasPrefix(filepath.Base(path), fmt.Sprintf("towline-%d-", pid)) {
			groups = append(groups, path)
		}
		return nil
	})
	return groups
}
