//go:build linux

package fsguard_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/fsguard/internal/nodes"
	"github.com/towline-dev/towline/fsguard/internal/tree"
)

// overlapAndStop makes the requests of three commands and a server. Quick and slow share
// a file, slow is stopped, and last is still running at the end.
func overlapAndStop(w *fsguard.Workspace, report func(step string)) error {
	m := must(fsguard.Attach(w))
	defer m.Detach()
	fsguard.StopQuietClock(w)
	const slow, quick, last, server = 1, 2, 3, 4
	commands := map[uint64]*fsguard.Command{}
	for mark := range uint64(last) {
		commands[mark+1] = w.Begin(noLabel)
		commands[mark+1].Starting()(mark + 1)
	}
	w.StartingBackground(noLabel)(server)
	write := func(mark uint64, name, text string) {
		by := m.By(tree.Caller{Mark: mark})
		attr, _ := m.Lookup(nodes.RootID, name)
		if attr.ID == 0 {
			attr = must(by.Make(nodes.RootID, name, unix.S_IFREG|0o644, ""))
		}
		must(0, by.Write(attr.ID, []byte(text), attr.Stat.Size, false))
		report("wrote " + text)
	}
	write(slow, "shared", "slow")
	write(quick, "shared", "quick")
	write(quick, "own", "own")
	write(last, "last", "last")
	write(server, "log", "log")
	must(commands[quick].Commit())
	report("committed")
	must(commands[slow].SetAside("timeout"))
	report("set aside")
	fsguard.LandBackground(w)
	report("done")
	return nil
}

func TestOverlappingAuthorsKilledAtEachStep(t *testing.T) {
	t.Parallel()
	steps := ""
	for n := 1; !strings.Contains(steps, "done"); n++ {
		ran := false
		t.Run(fmt.Sprint(n), func(t *testing.T) {
			b := newBench(t, files{"shared": "0"}, onTmpfs(".", "64m"))
			b.close()
			steps, ran = killAt(t, b.root, "overlap", n), true
			b.open()
			b.begin("next").do("mkdir next").exits("committed next", "")

			folder := regularFiles(t, os.DirFS(b.folder))
			equal(t, "the shared file", folder["shared"], "0")
			equal(t, "the running command's file", folder["last"], "")
			if strings.Contains(steps, "committed") {
				equal(t, "the committed file", folder["own"], "own")
			}
			if strings.Contains(steps, "wrote log") {
				equal(t, "the server's file", folder["log"], "log")
			}
			b.shows(folder)

			kept := folder["own"] + folder["log"]
			var paths []string
			groups := map[string]string{}
			for _, change := range must(b.Owner().Changes()) {
				equal(t, "the state of "+change.Path, change.State, fsguard.SetAside)
				equal(t, change.Path+" is set aside twice", slices.Contains(paths, change.Path), false)
				paths, groups[change.Path] = append(paths, change.Path), change.Group
				_, after, err := b.Owner().Contents(change)
				check(t, err)
				kept += string(after)
			}
			for line := range strings.Lines(steps) {
				text, wrote := strings.CutPrefix(strings.TrimSpace(line), "wrote ")
				if wrote && !strings.Contains(kept, text) {
					t.Errorf("the write of %q was answered, and is lost", text)
				}
			}
			if groups["last"] != "" && groups["last"] == groups["shared"] {
				t.Error("two commands were set aside as one")
			}
		})
		if !ran || t.Failed() {
			return
		}
	}
}
