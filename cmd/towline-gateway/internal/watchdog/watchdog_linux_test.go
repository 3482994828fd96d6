package watchdog

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/towline-dev/towline/internal/testkit/localtest"
)

const childVariable = "WATCHDOG_TEST_CHILD"

func TestAFrozenProcessIsKilledAndAStoppedTimerSparesIt(t *testing.T) {
	if os.Getenv(childVariable) != "" {
		outliveOneTimerAndFreeze(t)
		return
	}
	ctx := localtest.Patient(t)
	child := exec.CommandContext(ctx, os.Args[0], "-test.run="+t.Name())
	child.Env = append(os.Environ(), childVariable+"=1")
	output, err := child.Output()
	if ctx.Err() != nil || fmt.Sprint(err) != "signal: killed" || string(output) != "spared\n" {
		t.Errorf("the child printed %q and ended with %v; the test's own wait: %v", output, err, ctx.Err())
	}
}

func outliveOneTimerAndFreeze(t *testing.T) {
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	stopped, err := New()
	must(err)
	must(stopped.Set(time.Now().Add(time.Hour)))
	stopped.Stop()
	must(stopped.Set(time.Now()))
	time.Sleep(50 * time.Millisecond)
	fmt.Println("spared")

	running, err := New()
	must(err)
	must(running.Set(time.Now().Add(100 * time.Millisecond)))
	must(syscall.Kill(os.Getpid(), syscall.SIGSTOP))
	time.Sleep(time.Minute) // the signal may reach another thread first
}
