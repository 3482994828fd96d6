//go:build linux

package fsguard_test

import (
	"os"
	"strings"
	"testing"

	"github.com/towline-dev/towline/fsguard"
)

func TestAFolderThatLeavesItsPlaceIsNoticed(t *testing.T) {
	for name, test := range map[string]struct{ script, oldPlace string }{
		"moved":        {"mv disk/folder old", "old"},
		"replaced":     {"mv disk/folder old; mkdir disk/folder", "old"},
		"parent moved": {"mv disk old; mkdir -p disk/folder", "old/folder"},
		"deleted":      {"rm -r disk/folder; mkdir disk/folder", ""},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, nil)
			b.write("a", "old")
			command, _ := b.start("echo -n agent > a")
			b.shellIn(b.root, test.script)

			outcome, err := command.Commit()
			fails(t, err, fsguard.ErrFolderGone)
			equal(t, "the command's changes", outcome.State, fsguard.Kept)
			fails(t, errOf(b.Stat("a")), fsguard.ErrFolderGone)
			fails(t, errOf(b.Mkdir(noLabel, "d", 0)), fsguard.ErrFolderGone)
			fails(t, errOf(b.Owner().Undo(fsguard.Selection{})), fsguard.ErrFolderGone)
			fails(t, errOf(b.Apply(b.hasChanges("pending modified a"))), fsguard.ErrFolderGone)
			b.close()
			warnings := 0
			for _, event := range b.events {
				warnings += strings.Count(event.Warning, "moved, replaced or deleted")
			}
			equal(t, "warnings", warnings, 1)
			if test.oldPlace != "" {
				equal(t, "the old place", regularFiles(t, os.DirFS(b.root+"/"+test.oldPlace)), files{"a": "old"})
			}

			b.save("a", "fresh")
			b.open()
			b.awaitWarning("not the folder that was last shared")
			b.run("true")
			b.shows(files{"a": "fresh"})
			b.holds(files{"a": "fresh"})
			equal(t, "commits", must(b.Owner().Commits(0)), nil)
			_, waiting, err := b.Owner().Contents(b.hasChanges("set_aside modified a")[0])
			check(t, err)
			equal(t, "what was waiting", string(waiting), "agent")
		})
	}
}

func TestAFolderThatIsPutBackHasItsHistory(t *testing.T) {
	b := newBench(t, files{"a": "1"})
	b.shellIn(b.root, "mv disk/folder old")
	fails(t, b.CheckFolder(), fsguard.ErrFolderGone)
	b.shellIn(b.root, "mv old disk/folder")
	b.write("a", "2")

	b.shellIn(b.root, "mv disk/folder old; mkdir disk/folder")
	b.restart()
	b.write("other", "")
	b.shellIn(b.root, "rm -r disk/folder; mv old disk/folder")
	b.restart()
	must(b.Owner().Undo(fsguard.Selection{}))
	b.holds(files{"a": "1"})
}
