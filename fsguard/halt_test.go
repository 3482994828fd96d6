//go:build linux

package fsguard_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/internal/testkit/testenv"
)

func TestNothingLandsAfterAHalt(t *testing.T) {
	b := newBench(t, files{"a": "old"})
	b.run("echo -n held > .mcp.json")
	finish := b.Halt("revoked")
	b.shellIn(b.mountPoint, "echo -n half > a; mkdir d; touch d/new")
	testenv.Eventually(t, "the quiet timer has fired", func() bool { return !fsguard.AwaitingQuiet(b.Workspace) })
	equal(t, "a command that exits meanwhile", b.run("touch late").State, fsguard.Kept)
	b.holds(files{"a": "old"})

	equal(t, "set aside", must(finish()).SetAside, list("a", "d/new", "late"))
	b.shows(files{"a": "old", ".mcp.json": "held"})
	equal(t, "the next command", b.run("touch next").Changed, list("next"))
	b.restart()
	b.run("true")
	b.holds(files{"a": "old", "next": ""})
	b.applyAll()
	b.holds(files{"a": "half", "d/new": "", "late": "", "next": "", ".mcp.json": "held"})
}

func TestAHaltOutlastsARestart(t *testing.T) {
	b := newBench(t, nil)
	b.mount()
	b.Halt("revoked")
	b.shellIn(b.mountPoint, "touch half")
	b.restart()
	b.run("true")
	b.holds(files{})
	b.hasChanges("set_aside added half")
}

func TestWorkThatCouldNotBeSetAsideNeverLands(t *testing.T) {
	stops := map[string]func(*bench, *fsguard.Command) error{
		"timeout": func(_ *bench, command *fsguard.Command) error { return errOf(command.SetAside("timeout")) },
		"halt": func(b *bench, command *fsguard.Command) error {
			finish := b.Halt("revoked")
			command.Keep()
			return errOf(finish())
		},
	}
	for name, stop := range stops {
		for then, goOn := range map[string]func(*bench){"go on": func(*bench) {}, "restart": (*bench).close} {
			t.Run(name+" and "+then, func(t *testing.T) {
				b := newBench(t, files{"a": "old"})
				obstacle := filepath.Join(b.config.StateDir, "aside")
				check(t, os.WriteFile(obstacle, nil, 0o600))
				command, _ := b.start("echo -n half > a")
				if stop(b, command) == nil {
					t.Fatal("the failure was not reported")
				}
				b.awaitWarning("could not be set aside")
				command, _ = b.start("true")
				_, commitErr := command.Commit()
				_, writeErr := b.Write(noLabel, "f", strings.NewReader(""), fsguard.WriteOptions{})
				if commitErr == nil || writeErr == nil {
					t.Fatalf("a later commit gave %v, and a write %v", commitErr, writeErr)
				}
				goOn(b)
				check(t, os.Remove(obstacle))
				if then == "restart" {
					b.open()
				}
				equal(t, "once the disk works", b.run("touch next").Changed, list("next"))
				b.holds(files{"a": "old", "next": ""})
				b.hasChanges("set_aside modified a")
			})
		}
	}
}
