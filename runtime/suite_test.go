//go:build linux

package runtime

import (
	"testing"

	"github.com/towline-dev/towline/internal/testkit/testenv"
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
	{"PauseReachesEveryProcess", testPauseReachesEveryProcess},
	{"KillAll", testKillAll},
	{"Helper", testHelper},
	{"Kernel", testKernel},
	{"PlainSh", testPlainSh},
	{"Bounds", testBounds},
}

// Cases that adjust the settings, and start a sandbox of their own.
var ownCases = []struct {
	name string
	run  func(*fixture)
}{
	{"Isolation", testIsolation},
	{"ToolchainChanges", testToolchainChanges},
	{"ToolsStayCurrent", testToolsStayCurrent},
	{"WithheldSettingsAreExplained", testWithheldSettingsAreExplained},
	{"RelativePathEntries", testRelativePathEntries},
	{"SharedCaches", testSharedCaches},
	{"LinkInALayerMovesNoCover", testLinkInALayerMovesNoCover},
	{"Home", testHome},
	{"MissingToolsAreExplained", testMissingToolsAreExplained},
	{"Nested", testNested},
	{"Hosted", testHosted},
	{"Limits", testLimits},
	{"HostNetwork", testHostNetwork},
	{"Proxy", testProxy},
	{"OnlyTheWaitingCommandIsTold", testOnlyTheWaitingCommandIsTold},
	{"Panic", testPanic},
	{"Death", testDeath},
	{"DaemonKilled", testDaemonKilled},
}

func runSuite(t *testing.T, config Config) {
	shared := newFixture(t, config)
	shared.config.MaxRunning = 4
	shared.start()
	for _, c := range sharedCases {
		t.Run(c.name, func(t *testing.T) {
			f := *shared
			f.T = t
			defer f.reset()
			c.run(&f)
		})
	}
	for _, c := range ownCases {
		t.Run(c.name, func(t *testing.T) { c.run(newFixture(t, config)) })
	}
}

func (f *fixture) reset() {
	f.must(f.KillAll())
	f.must(f.Resume())
	testenv.Eventually(f, "the sandbox is idle", func() bool { return !f.Active() && f.shells.Load() == 0 })
}

func TestBwrap(t *testing.T) {
	testenv.Need(t, "bwrap", "git", "rg", "python3", "curl")
	runSuite(t, Config{Kind: Bwrap})
}

func TestDocker(t *testing.T) {
	runSuite(t, Config{Kind: Docker, Image: testenv.Docker(t)})
}
