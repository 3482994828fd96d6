//go:build linux

package fsguard_test

import (
	"os"
	"testing"

	"github.com/towline-dev/towline/fsguard"
)

// reopenOn replaces the session's state by the files of the fixtures.
func (b *bench) reopenOn(fixtures ...string) {
	b.t.Helper()
	b.close()
	check(b.t, os.RemoveAll(b.config.StateDir))
	for _, fixture := range fixtures {
		check(b.t, os.CopyFS(b.config.StateDir, os.DirFS("testdata/"+fixture)))
	}
	b.open()
}

// The fixture has a finished command, a set-aside one, a server, and two that were running.
func TestStateFormatVersion2(t *testing.T) {
	b := newBench(t, nil, review)
	b.reopenOn("state-v2")
	b.shows(files{"dir/a b\xff": "pending\n", "edited": "one\n", "old": "moved\n", "log": "line\n"})
	changes := b.hasChanges("pending added dir", "pending added dir/a b\xff", "pending added edited", "pending added log",
		"pending added old", "set_aside added stopped", "set_aside added edited", "set_aside added new")
	for task, change := range map[string]fsguard.Change{
		"first": changes[1], "server": changes[3], "stopped": changes[5], "editor": changes[6], "mover": changes[7],
	} {
		must(b.Apply([]fsguard.Change{change}))
		equal(t, "the task of "+change.Path, must(b.Owner().Commits(1))[0].Task, task)
	}
	equal(t, "the folder", b.owner("cat edited new stopped"), "one\ntwo\nmoved\nset aside\n")
}

func TestAStoredHaltSetsAsideWhatWouldLand(t *testing.T) {
	b := newBench(t, nil)
	b.reopenOn("state-v2", "halted-v1")
	b.run("true")
	b.holds(files{})
	_, err := os.Stat(b.config.StateDir + "/halted")
	fails(t, err, os.ErrNotExist)
}

func TestAStoredFolderIdentityIsCompared(t *testing.T) {
	b := newBench(t, nil, review)
	b.reopenOn("state-v2", "folder-v1")
	b.awaitWarning("not the folder that was last shared")
	b.shows(files{})
}
