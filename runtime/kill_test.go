//go:build linux

package runtime

import (
	"errors"
	"os"
	"time"

	"github.com/towline-dev/towline/internal/testkit/testenv"
)

// escapes start work that outlives its command. Each adds to the file "ticks" for ever.
var escapes = []string{
	`nohup sh -c 'while :; do echo >> ticks; sleep 0.01; done' >/dev/null 2>&1 &`,
	`setsid sh -c 'trap "" TERM HUP INT; while :; do echo >> ticks; sleep 0.01; done' &`,
	`( (while :; do echo >> ticks; sleep 0.01; done) & ) &`,
	hopper,
}

// hopper is one process at a time, which forks and exits faster than /proc can be read.
// It starts over with exec now and then, since a shell's recursion has a limit.
const hopper = `cat > /tmp/hop <<'END'
hop() { if [ $1 = 20 ]; then echo >> ticks; exec sh /tmp/hop; fi; hop $(($1 + 1)) & }
hop 0
END
setsid sh /tmp/hop &`

func (f *fixture) ticks() int64 {
	info, err := os.Stat(f.backing + "/ticks")
	if err != nil {
		return 0
	}
	return info.Size()
}

func (f *fixture) awaitTicks() {
	f.Helper()
	before := f.ticks()
	testenv.Eventually(f, "it ticks", func() bool { return f.ticks() > before+1 })
}

// expectStillness allows for some writes that were in the kernel already.
func (f *fixture) expectStillness(allowed int64) {
	f.Helper()
	before := f.ticks()
	time.Sleep(2 * firstRestartDelay)
	if more := f.ticks() - before; more > allowed {
		f.Fatalf("it ticked %d more times", more)
	}
}

func testKillAll(f *fixture) {
	for _, paused := range []bool{false, true} {
		for _, script := range escapes {
			f.expect(f.Sandbox, script, "")
		}
		sh := f.shell()
		server := f.spawn(ProcessConfig{Script: "echo >> ticks; sleep 613", Restart: true})
		failing := f.spawn(ProcessConfig{Script: "echo >> ticks; exit 1", Restart: true})
		f.awaitTicks()
		if paused {
			f.must(f.Pause())
		}

		f.must(f.KillAll())
		if f.Active() || server.Status().Running || failing.Status().Running || f.paused() != paused {
			f.Errorf("active: %v, paused: %v, %+v, %+v", f.Active(), f.paused(), server.Status(), failing.Status())
		}
		f.must(f.Resume())
		f.expectStillness(0)
		f.await("the shell ends", sh.Done())
		if _, err := sh.Exec(f.ctx(), Command{Script: "true"}); !errors.Is(err, ErrEnded) {
			f.Errorf("the old shell gave %v", err)
		}
		f.expect(f.Sandbox, "echo usable", "usable\n")
	}
	if f.Restarts() != 0 {
		f.Error("the sandbox was replaced")
	}
}

func testPauseReachesEveryProcess(f *fixture) {
	f.expect(f.Sandbox, hopper, "")
	// With many processes to read, a walk through /proc is sure to miss the hopper.
	f.expect(f.Sandbox, "for i in $(seq 100); do sleep 613 & done", "")
	stopped := f.spawn(ProcessConfig{Script: "echo $$ >/tmp/stopped; kill -STOP $$; echo continued"})
	testenv.Eventually(f, "it has stopped itself", func() bool {
		return f.run("grep -q '^State:.T' /proc/$(cat /tmp/stopped)/status").Code == 0
	})
	for range 3 {
		f.awaitTicks()
		f.must(f.Pause())
		f.expectStillness(1)
		f.must(f.Resume())
	}
	f.awaitTicks()
	if !stopped.Status().Running {
		f.Error("Resume continued a process that Pause had not stopped")
	}
}
