//go:build linux

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/towline-dev/towline/internal/testkit/testenv"
)

// TestScripts runs the owner's stories in testdata/scripts. Besides the usual
// commands they have "up ARGS", which starts a daemon and sets TOWLINE_PAIRING,
// "await PATTERN", which waits for such an event of the latest one, and "down",
// which stops that one and prints its events.
func TestScripts(t *testing.T) {
	testenv.Need(t, "bwrap", "git", "python3")
	type daemons struct{}
	testscript.Run(t, testscript.Params{
		Dir: "testdata/scripts",
		Setup: func(env *testscript.Env) error {
			env.Setenv("PATH", bin+":/usr/local/bin:/usr/bin:/bin")
			env.Setenv("HOME", filepath.Join(env.WorkDir, "home"))
			env.Values[daemons{}] = new([]*server)
			return os.MkdirAll(env.Getenv("HOME"), 0o700)
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"up": func(ts *testscript.TestScript, _ bool, args []string) {
				cmd := exec.Command(filepath.Join(bin, "towline"), append([]string{"up"}, args...)...)
				cmd.Dir, cmd.Env = ts.MkAbs("."), []string{"PATH=" + ts.Getenv("PATH"), "HOME=" + ts.Getenv("HOME")}
				daemon, err := startServer(cmd)
				ts.Check(err)
				ts.Defer(func() { daemon.stop(syscall.SIGINT) })
				ts.Setenv("TOWLINE_PAIRING", daemon.Pairing)
				running := ts.Value(daemons{}).(*[]*server)
				*running = append(*running, daemon)
			},
			"await": func(ts *testscript.TestScript, _ bool, args []string) {
				running := *ts.Value(daemons{}).(*[]*server)
				daemon, event := running[len(running)-1], regexp.MustCompile(args[0])
				deadline := time.Now().Add(testenv.Patience)
				for !event.MatchString(daemon.output()) {
					if time.Now().After(deadline) {
						ts.Fatalf("no event matches %s in:\n%s", event, daemon.output())
					}
					time.Sleep(5 * time.Millisecond)
				}
			},
			"down": func(ts *testscript.TestScript, _ bool, _ []string) {
				running := ts.Value(daemons{}).(*[]*server)
				daemon := (*running)[len(*running)-1]
				*running = (*running)[:len(*running)-1]
				if code := daemon.stop(syscall.SIGINT); code != 0 {
					ts.Fatalf("the daemon exited with %d: %s", code, daemon.output())
				}
				_, err := ts.Stdout().Write([]byte(daemon.output()))
				ts.Check(err)
			},
		},
	})
}
