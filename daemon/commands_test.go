//go:build linux

package daemon_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	goruntime "runtime"
	"strings"
	"testing"

	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/internal/testkit/testenv"
	"github.com/towline-dev/towline/protocol"
	"github.com/towline-dev/towline/runtime"
)

// onBothRuntimes runs a test over the guarded mount in each kind of sandbox.
func onBothRuntimes(t *testing.T, files map[string]string, test func(*testing.T, *rig)) {
	t.Run("bwrap", func(t *testing.T) { test(t, start(t, daemon.Config{}, files)) })
	t.Run("docker", func(t *testing.T) {
		test(t, start(t, daemon.Config{Sandbox: runtime.Config{Kind: runtime.Docker, Image: testenv.Docker(t)}}, files))
	})
}

func TestCommandsAreCommittedOnlyIfTheyEndByThemselves(t *testing.T) {
	onBothRuntimes(t, map[string]string{"f": "old", ".env": "CANARY"}, func(t *testing.T, r *rig) {
		res := r.ok(`{"type":"shell.exec","cmd":"cat .env; pwd; cat /workspace/f -; echo $A > made; exit 3","stdin":"in","env":{"A":"b"}}`)
		equal(t, "result", fmt.Sprint(string(res.Stdout), *res.ExitCode, res.Changes, res.Changed), r.config.Folder+"\noldin3committed[made]")
		r.wantFile("made", "b\n")

		slow := r.begin(`{"type":"shell.exec","cmd":"echo new > f; echo half; sleep 600"}`)
		request := r.awaitOutput("half")
		equal(t, "a read beside it", string(r.ok(`{"type":"fs.read","path":"made"}`).Content), "b\n")
		if err := r.Stop(request); err != nil {
			t.Fatal(err)
		}
		res = <-slow
		equal(t, "stopped", fmt.Sprint(res.Error, " ", string(res.Stdout), res.Changes), "canceled half\nset_aside")
		r.wantFile("f", "old")
		equal(t, "the workspace", string(r.ok(`{"type":"shell.exec","cmd":"cat f"}`).Stdout), "old")
		equal(t, "set aside", fmt.Sprint(r.ok(`{"type":"changes.list"}`).Pending), "[{f modified set_aside}]")

		r.fails(protocol.Timeout, "0.2 seconds", `{"type":"shell.exec","cmd":"setsid sleep 600 & sleep 600","timeout":0.2}`)
		// One that is dead, and yet to be reaped, has a name but no command line.
		equal(t, "survivors", string(r.ok(execLine("grep -lzx 'slee[p]' /proc/*/cmdline")).Stdout), "")
		r.fails(protocol.NotFound, "nowhere", `{"type":"shell.exec","cmd":"true","cwd":"nowhere"}`)

		r.save("f", "the owner's")
		equal(t, "the owner's edit", string(r.ok(`{"type":"shell.exec","cmd":"cat f"}`).Stdout), "the owner's")
	})
}

func (r *rig) readAll(source string) (stdout string, last *protocol.Result) {
	r.t.Helper()
	for last = new(protocol.Result); !last.EOF; {
		last = r.ok(`{"type":"proc.read",` + source + `,"wait":60,"cursor":"` + last.Cursor + `"}`)
		stdout += string(last.Stdout)
	}
	return stdout, last
}

func TestOutputStreamsAndCanBeFetched(t *testing.T) {
	r := start(t, daemon.Config{}, nil)
	res := r.ok(`{"type":"shell.exec","cmd":"seq 20000","limit":8}`)
	equal(t, "head and tail", fmt.Sprint(string(res.Stdout), res.Truncated, res.StdoutSize), "1\n2\n000\ntrue 108894")
	whole, _ := r.readAll(`"proc":"` + res.Proc + `"`)
	equal(t, "the rest", len(whole), 108894)

	// The input and the poll may overtake the command.
	fed := r.begin(`{"type":"proc.write","target":"c","content":"b","eof":true}`)
	done := r.begin(`{"type":"shell.exec","id":"c","cmd":"cat; exit 4","stream":true,"stdin":"a","open_stdin":true}`)
	live, last := r.readAll(`"target":"c"`)
	equal(t, "live", fmt.Sprint(live, *last.ExitCode, (<-fed).OK, (<-done).OK), "ab4 true true")
	r.fails(protocol.BadRequest, "cursor", `{"type":"proc.read","target":"c","cursor":"x"}`)
}

func TestShellsProcessesAndPorts(t *testing.T) {
	onBothRuntimes(t, nil, func(t *testing.T, r *rig) {
		in := `{"type":"shell.exec","shell":"` + r.ok(`{"type":"shell.open"}`).Shell + `",`
		r.ok(in + `"cmd":"mkdir sub; cd sub; x=kept"}`)
		r.fails(protocol.Timeout, "", in+`"cmd":"sleep 600","timeout":0.2}`)
		equal(t, "state", string(r.ok(in+`"cmd":"echo $x ${PWD##*/} | tee out"}`).Stdout), "kept sub\n")
		r.wantFile("sub/out", "kept sub\n")
		ahead := r.begin(in + `"cmd":"echo ahead; until [ -e /tmp/go ]; do sleep 0.05; done"}`)
		r.awaitOutput("ahead")
		queued := r.fails(protocol.Timeout, "", in+`"cmd":"true","timeout":0.05}`)
		equal(t, "told that it never ran", strings.Contains(queued.Notice, "never started"), true)
		r.ok(`{"type":"shell.exec","cmd":"touch /tmp/go"}`)
		<-ahead
		equal(t, "ended", r.ok(in+`"cmd":"exit 7"}`).ShellEnded, true)
		equal(t, "still ended", r.fails(protocol.NotFound, "", in+`"cmd":"true"}`).ShellEnded, true)

		r.fails(protocol.Unavailable, "port 8123", `{"type":"net.dial","port":8123}`)
		r.save("echo.py", "import socket\ns = socket.create_server(('127.0.0.1', 8123))\nprint('up', flush=True)\n"+
			"c = s.accept()[0]\nc.sendall(c.makefile('rb').read().upper())\nopen('log', 'w').write(input())\n")
		proc := `"proc":"` + r.ok(`{"type":"proc.start","cmd":"python3 echo.py"}`).Proc + `"`
		r.ok(`{"type":"proc.read","wait":60,` + proc + `}`)
		conn := `"conn":"` + r.ok(`{"type":"net.dial","port":8123}`).Conn + `"}`
		r.ok(`{"type":"net.write","content":"ab",` + conn)
		r.fails(protocol.BadRequest, "gap", `{"type":"net.write","offset":5,"content":"z",`+conn)
		r.ok(`{"type":"net.write","offset":1,"content":"bc","eof":true,` + conn)
		for range 2 {
			equal(t, "echo", string(r.ok(`{"type":"net.read","wait":60,`+conn).Content), "ABC")
		}
		equal(t, "running", r.ok(`{"type":"proc.list"}`).Procs[0].Running, true)
		r.ok(`{"type":"proc.write","content":"bye\n",` + proc + `}`)
		equal(t, "end", r.ok(`{"type":"net.read","offset":3,"wait":60,`+conn).EOF, true)
		testenv.Eventually(t, "the background write is committed", func() bool {
			content, _ := os.ReadFile(filepath.Join(r.config.Folder, "log"))
			return string(content) == "bye"
		})
	})
}

func TestLimitsFailOneCommand(t *testing.T) {
	r := start(t, daemon.Config{MaxDelta: 1 << 20, Sandbox: runtime.Config{MaxRunning: 1}}, nil)
	res := r.ok(`{"type":"shell.exec","cmd":"head -c 3M /dev/zero > big || { rm big; exit 1; }"}`)
	equal(t, "over the cap", fmt.Sprint(*res.ExitCode, res.Exceeded), "1disk")

	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan *protocol.Result)
	go func() { done <- r.send(ctx, `{"type":"shell.exec","cmd":"echo first; sleep 600"}`) }()
	r.awaitOutput("first")
	r.fails(protocol.Busy, "", `{"type":"shell.exec","cmd":"true"}`)
	cancel()
	equal(t, "canceled", (<-done).Error, protocol.Canceled)
	equal(t, "afterwards", r.ok(`{"type":"shell.exec","cmd":"echo x > small"}`).Exceeded, "")
}

func TestRefusedHostIsNamed(t *testing.T) {
	testenv.Need(t, "curl")
	r := start(t, daemon.Config{Sandbox: runtime.Config{AllowHosts: []string{"allowed.invalid"}}}, nil)
	equal(t, "policy", r.ok(`{"type":"hello"}`).Network, "proxy")
	if res := r.ok(`{"type":"shell.exec","cmd":"curl -s https://other.invalid/"}`); !strings.Contains(res.Notice, "--allow-host other.invalid") {
		t.Errorf("notice: %q", res.Notice)
	}
	retrying := r.begin(`{"type":"shell.exec","cmd":"curl -s https://other.invalid/; echo retrying; sleep 600"}`)
	if err := r.Stop(r.awaitOutput("retrying")); err != nil {
		t.Fatal(err)
	}
	if res := <-retrying; !strings.Contains(res.Notice, "--allow-host other.invalid") {
		t.Errorf("notice of a stopped command: %q", res.Notice)
	}
}

func TestCloseInterruptsAndLeavesNothing(t *testing.T) {
	count := func() (goroutines, descriptors int) {
		open, _ := os.ReadDir("/proc/self/fd")
		return goruntime.NumGoroutine(), len(open)
	}
	r := start(t, daemon.Config{}, nil)
	r.ok(`{"type":"shell.exec","cmd":"true"}`) // starts what the process keeps for good
	r.Close()
	goroutines, descriptors := count()

	r.restart()
	r.ok(`{"type":"shell.open"}`)
	r.ok(`{"type":"proc.start","cmd":"sleep 600"}`)
	r.ok(`{"type":"shell.exec","cmd":"seq 99999","limit":8}`)
	const line = `{"type":"shell.exec","id":"once","cmd":"echo began; sleep 600"}`
	running := r.begin(line)
	r.awaitOutput("began")
	r.Close()
	equal(t, "the running command", (<-running).Error, protocol.Interrupted)
	testenv.Eventually(t, "every goroutine and descriptor is gone", func() bool {
		g, d := count()
		return g <= goroutines && d <= descriptors
	})
	r.restart()
	r.fails(protocol.Interrupted, "", line)
}
