//go:build linux

package runtime

import (
	"testing"

	"github.com/towline-dev/towline/internal/testenv"
)

// Cases that take a running sandbox with default settings, and share it.
var sharedCases = []struct {
	name string
	run  func(*fixture)
}{
	{"Leaks", testLeaks},
	{"Workspace", testWorkspace},
	{"Scripts", testScripts},
	{"Options", testOptions},
	{"BadInput", testBadInput},
	{"LeftOvers", testLeftOvers},
	{"Cancel", testCancel},
	{"Flood", testFlood},
	{"Follow", testFollow},
	{"ShellState", testShellState},
	{"ShellInterrupt", testShellInterrupt},
	{"ShellEnds", testShellEnds},
	{"ShellGit", testShellGit},
	{"Process", testProcess},
	{"Terminal", testTerminal},
	{"Restart", testRestart},
	{"Dial", testDial},
	{"Pause", testPause},
	{"Helper", testHelper},
}

// Cases that adjust the settings, and start a sandbox of their own.
var ownCases = []struct {
	name string
	run  func(*fixture)
}{
	{"Isolation", testIsolation},
	{"Nested", testNested},
	{"Hosted", testHosted},
	{"PlainSh", testPlainSh},
	{"Bounds", testBounds},
	{"Limits", testLimits},
	{"HostNetwork", testHostNetwork},
	{"Proxy", testProxy},
	{"Death", testDeath},
	{"DaemonKilled", testDaemonKilled},
}

func runSuite(t *testing.T, config Config) {
	shared := newFixture(t, config).start()
	for _, c := range sharedCases {
		t.Run(c.name, func(t *testing.T) {
			f := *shared
			f.T = t
			defer f.killAll()
			c.run(&f)
		})
	}
	for _, c := range ownCases {
		t.Run(c.name, func(t *testing.T) { c.run(newFixture(t, config)) })
	}
}

func (f *fixture) killAll() {
	f.run("kill -KILL -1")
	testenv.Eventually(f, "the sandbox is idle", func() bool { return !f.Active() })
}

func TestBwrap(t *testing.T) {
	testenv.Need(t, "bwrap", "git", "rg", "python3", "curl")
	runSuite(t, Config{Kind: Bwrap})
}

func TestDocker(t *testing.T) {
	runSuite(t, Config{Kind: Docker, Image: testenv.Docker(t)})
}

func TestBwrapAsUser(t *testing.T) {
	t.Parallel()
	testenv.NewUser(t).Rerun(t, "^TestBwrap$")
}

func TestDockerAsUser(t *testing.T) {
	t.Parallel()
	user := testenv.NewUser(t)
	user.Docker(t)
	user.Rerun(t, "^TestDocker$")
}
