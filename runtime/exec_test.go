//go:build linux

package runtime

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	goruntime "runtime"
	"strings"
	"testing"
	"time"

	"github.com/towline-dev/towline/internal/testkit/testenv"
)

// inBoth runs a test on plain commands and in a stateful shell.
func (f *fixture) inBoth(test func(*fixture, executor)) {
	for name, in := range map[string]executor{"exec": f.Sandbox, "shell": f.shell()} {
		f.Run(name, func(t *testing.T) {
			sub := *f
			sub.T = t
			test(&sub, in)
		})
	}
}

func testWorkspace(f *fixture) {
	f.expect(f.Sandbox, `pwd; echo hi > made; cat /workspace/made`, f.config.Folder+"\nhi\n")
	if content, err := os.ReadFile(filepath.Join(f.backing, "made")); string(content) != "hi\n" {
		f.Errorf("the mount's server got %q, %v", content, err)
	}
	f.expect(f.Sandbox, `id -u; stat -c %u made`, fmt.Sprintf("%d\n%[1]d\n", os.Geteuid()))
}

func testScripts(f *fixture) {
	f.write(f.backing+"/search/hay.txt", "a needle\n")
	long := strings.Repeat("x", maxScript-100)
	cases := []struct {
		script, stdout, stderr string
		code                   int
	}{
		{script: "", stdout: ""},
		{script: "cat; echo done", stdout: "done\n"},
		{script: "(cd search; rg --color=never --no-heading -N needle)", stdout: "hay.txt:a needle\n"},
		{script: "cat <<EOF\none\nEOF", stdout: "one\n"},
		{script: "printf x", stdout: "x"},
		{script: "false # note", code: 1},
		{script: `echo "open`, stderr: "unexpected EOF", code: 2},
		{script: "if true; then", stderr: "syntax error", code: 2},
		{script: "echo out; echo err >&2; (exit 7)", stdout: "out\n", stderr: "err\n", code: 7},
		{script: "echo out >/dev/stdout; echo err >/dev/stderr", stdout: "out\n", stderr: "err\n"},
		{script: `printf '\303'; sleep 0.1; printf '\251\377\000z'`, stdout: "\303\251\377\000z"},
		{script: "printf %s 'caf\xe9\t\x03\x04\r\n!!'", stdout: "caf\xe9\t\x03\x04\r\n!!"},
		{script: "echo 'towline 1 0'", stdout: "towline 1 0\n"},
		{script: "cat <<EOF\n" + long + "\nEOF\ncat; (exit 3)", stdout: long + "\n", code: 3},
		{script: "yes | head -n 1", stdout: "y\n"},
		{script: "no-such-program", stderr: "not found", code: 127},
	}
	f.inBoth(func(f *fixture, in executor) {
		for _, c := range cases {
			got := f.exec(f.ctx(), in, Command{Script: c.script})
			if got.err != nil || got.ShellEnded || got.Code != c.code || got.stdout != c.stdout ||
				!strings.Contains(got.stderr, c.stderr) || c.stderr == "" && got.stderr != "" {
				f.Errorf("%.60q gave code %d, stdout %.60q, stderr %.200q, %v", c.script, got.Code, got.stdout,
					got.stderr, got.err)
			}
		}
	})
	if got := f.run("kill -TERM $$"); got.Code != 143 || got.Signal != "SIGTERM" {
		f.Errorf("death by a signal gave %+v", got)
	}
}

func testOptions(f *fixture) {
	f.must(os.Mkdir(f.backing+"/it's here", 0o755))
	const value = "a 'b'\n\t$c \xff"
	f.inBoth(func(f *fixture, in executor) {
		got := f.exec(f.ctx(), in, Command{
			Script: `pwd; sh -c 'printf %s "$ONE"'; cat`, Dir: "it's here", Env: map[string]string{"ONE": value},
			Stdin: strings.NewReader("in\x00put"),
		})
		if want := f.config.Folder + "/it's here\n" + value + "in\x00put"; got.stdout != want {
			f.Errorf("got %+v, want %q", got, want)
		}
		f.expect(in, `pwd; echo "${ONE-unset}"`, f.config.Folder+"\nunset\n")

		large := bytes.Repeat([]byte("x"), 3<<20)
		endless, writer := io.Pipe()
		defer writer.Close()
		for _, c := range []struct {
			script string
			stdin  io.Reader
			want   string
		}{
			{"wc -c", bytes.NewReader(large), "3145728\n"},
			{"wc -c", strings.NewReader(""), "0\n"},
			{"echo unread", bytes.NewReader(large), "unread\n"},
			{"echo unread", endless, "unread\n"},
		} {
			if got := f.exec(f.ctx(), in, Command{Script: c.script, Stdin: c.stdin}); got.stdout != c.want ||
				got.err != nil {
				f.Errorf("%s gave %+v, want %q", c.script, got, c.want)
			}
		}
	})
}

func testBadInput(f *fixture) {
	f.inBoth(func(f *fixture, in executor) {
		for _, c := range []struct {
			cmd  Command
			want error
		}{
			{Command{Script: strings.Repeat("#", maxScript+1)}, ErrInvalid},
			{Command{Script: "echo \x00"}, ErrInvalid},
			{Command{Script: "true", Env: map[string]string{"A=B": "c"}}, ErrInvalid},
			{Command{Script: "true", Env: map[string]string{"A": "\x00"}}, ErrInvalid},
			{Command{Script: "echo ran", Dir: "missing"}, fs.ErrNotExist},
		} {
			if got := f.exec(f.ctx(), in, c.cmd); !errors.Is(got.err, c.want) || got.stdout != "" {
				f.Errorf("%.40q gave %+v, want %v", c.cmd.Script, got, c.want)
			}
		}
		f.expect(in, "echo alive", "alive\n")
	})
	huge := Command{Script: "true", Env: map[string]string{"A": strings.Repeat("a", 200<<10)}}
	if _, err := f.Exec(f.ctx(), huge); !errors.Is(err, ErrInvalid) {
		f.Errorf("a variable beyond the kernel's limit gave %v", err)
	}
}

func testLeftOvers(f *fixture) {
	if f.Active() {
		f.Error("an idle sandbox is active")
	}
	f.expect(f.Sandbox, "sleep 601 & echo left", "left\n")
	if !f.Active() {
		f.Error("a left-over process does not count as activity")
	}
	f.inBoth(func(f *fixture, in executor) {
		// It outlives its command, and writes more than a pipe holds.
		f.expect(in, `rm -f /tmp/go /tmp/survived
			(until [ -e /tmp/go ]; do sleep 0.01; done; head -c 1000000 /dev/zero && touch /tmp/survived) &`, "")
		f.expect(in, `touch /tmp/go; until [ -e /tmp/survived ]; do sleep 0.01; done; echo mine`, "mine\n")
		if got := f.exec(f.ctx(), in, Command{Script: "yes & flood=$!; echo $! > /tmp/flood; " +
			"sleep 0.01"}); got.err != nil {
			f.Errorf("a left-over flood gave %v", got.err)
		}
		f.run("kill $(cat /tmp/flood)")
	})
}

func testCancel(f *fixture) {
	f.expect(f.Sandbox, "sleep 602 &", "")
	f.awaitSleeper("602")
	f.inBoth(func(f *fixture, in executor) {
		got := f.cancelWhenReady(in, `
			setsid sleep 603 &
			(env -i setsid sh -c 'trap "" INT TERM HUP; sleep 603 &' &)
			(ulimit -x 5; setsid sleep 603 &)
			until [ "$(cat /proc/[0-9]*/cmdline 2>/dev/null | tr '\0' '\n' | grep -cx '60[3]')" = 3 ]; do sleep 0.01; done
			echo ready; sleep 603`)
		if !errors.Is(got.err, context.Canceled) || got.stdout != "ready\n" {
			f.Errorf("got %+v", got)
		}
		if own, others := f.sleepers("603"), f.sleepers("602"); own != 0 || others != 1 {
			f.Errorf("%d of its processes survive, and %d of another command's 1", own, others)
		}
	})
	// It takes the next command's tag, which that command then makes a real one.
	next := func() error { return f.run("true").err }
	if got := f.cancelWhenReady(f.Sandbox, `ulimit -x $(($(ulimit -Hx) - 1)); echo ready; sleep 603`,
		next); got.Signal != "SIGKILL" {
		f.Errorf("a script that changed its tag gave %+v", got)
	}
}

func testFlood(f *fixture) {
	const size = commandRing + 16<<20
	output := f.NewOutput(false)
	defer output.Release()
	flood := Command{Script: fmt.Sprintf("printf first; head -c %d /dev/zero; printf last", size), Output: output}
	allocated := testenv.Allocated(func() {
		done := make(chan error)
		go func() {
			_, err := f.Exec(f.ctx(), flood)
			done <- err
		}()
		f.expect(f.Sandbox, "echo hi", "hi\n")
		f.must(<-done)
	})
	if allocated > 8<<20 {
		f.Errorf("it allocated %d bytes", allocated)
	}
	if v := output.View(12); string(v.Stdout) != "first\x00\x00\x00last" || !v.Truncated || v.StdoutSize != size+9 {
		f.Errorf("the view is %+v", v)
	}
	if names, _ := os.ReadDir(f.dirs.output); len(names) > 0 {
		f.Errorf("a crash would leave %v", names)
	}
}

func testFollow(f *fixture) {
	const ring = followWindow + 2*stragglerBytes
	const size = 2 * ring
	output := newOutput(f.dirs.output, ring, true)
	defer output.Release()
	go func() {
		_, _ = f.Exec(f.ctx(), Command{Script: fmt.Sprintf("head -c %d /dev/zero; exit 4", size), Output: output})
	}()
	testenv.Eventually(f, "the window is full", func() bool { return output.View(0).StdoutSize >= followWindow })
	total, ctx := 0, f.ctx()
	for chunk := (Chunk{}); !chunk.EOF; total += len(chunk.Stdout) {
		if ahead := output.View(0).StdoutSize - chunk.Next.Stdout; ahead > followWindow+stragglerBytes {
			f.Fatalf("the command is %d bytes ahead", ahead)
		}
		var err error
		if chunk, err = output.Read(ctx, chunk.Next, 1<<20); err != nil || chunk.Dropped || ctx.Err() != nil {
			f.Fatalf("at %d: dropped %v, %v", total, chunk.Dropped, err)
		}
	}
	if total != size || output.Exit().Code != 4 {
		f.Errorf("read %d of %d bytes, then %+v", total, size, output.Exit())
	}

	// A reader that went away does not keep a command from being stopped.
	abandoned := f.NewOutput(true)
	defer abandoned.Release()
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		for abandoned.View(0).StdoutSize < followWindow && ctx.Err() == nil {
			time.Sleep(time.Millisecond)
		}
		cancel()
	}()
	if _, err := f.Exec(ctx, Command{Script: "yes", Output: abandoned}); !errors.Is(err, context.Canceled) {
		f.Errorf("got %v", err)
	}
}

// usage counts what a leak would add to, in this process and in the sandbox.
type usage struct{ goroutines, descriptors, helperDescriptors, processes int }

func (f *fixture) usage() usage {
	processes := len(strings.Fields(f.run("echo /proc/[0-9]*").stdout))
	own, _ := os.ReadDir("/proc/self/fd")
	// Only root may list the descriptors of a process that cannot be traced.
	helpers, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", f.helperPid()))
	return usage{goruntime.NumGoroutine(), len(own), len(helpers), processes}
}

func testLeaks(f *fixture) {
	f.expect(f.Sandbox, "sleep 604 &", "")
	sh := f.shell()
	before := f.usage()
	for i := range 1000 {
		// Most start outside the test's mount, which caches nothing.
		cmd, in := Command{Script: "echo x", Dir: "/"}, executor(f.Sandbox)
		switch i % 20 {
		case 1:
			cmd.Script = "(true &); echo x" // an orphan for the helper to reap
		case 2:
			cmd.Script, cmd.Stdin = "cat", strings.NewReader("x\n")
		case 3:
			cmd.Dir = "missing"
		case 4:
			cmd.Dir = ""
		}
		if i%7 == 0 {
			in = sh
		}
		if got := f.exec(f.Context(), in, cmd); (got.stdout == "x\n") == (cmd.Dir == "missing") {
			f.Fatalf("command %d gave %+v", i, got)
		}
	}
	if f.sleepers("604") != 1 {
		f.Error("a long-running process did not survive other commands")
	}
	f.expect(f.Sandbox, "ls -A /dev/shm", "")
	var after usage
	defer func() { f.Logf("before %+v, after %+v", before, after) }()
	testenv.Eventually(f, "nothing has leaked", func() bool {
		after = f.usage()
		// The FUSE server may keep a few more readers than it had.
		return after.goroutines <= before.goroutines+16 && after.descriptors <= before.descriptors &&
			after.helperDescriptors <= before.helperDescriptors && after.processes <= before.processes
	})
}
