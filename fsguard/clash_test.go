//go:build linux

package fsguard_test

import (
	"io/fs"
	"strings"
	"testing"

	"github.com/towline-dev/towline/fsguard"
)

func (b *bench) writeFor(task, path, text string) {
	b.t.Helper()
	label := fsguard.Label{Task: task, Summary: "write " + path}
	must(b.Write(label, path, strings.NewReader(text), fsguard.WriteOptions{}))
}

func (b *bench) changesUnder(paths ...string) []fsguard.Change {
	all, _ := b.changes()
	return fsguard.Under(all, paths...)
}

func (b *bench) summaries() (summaries []string) {
	for _, commit := range must(b.Owner().Commits(0)) {
		summaries = append(summaries, commit.Task+"|"+commit.Summary)
	}
	return summaries
}

func TestAClashHoldsUpOnlyWhatNeedsIt(t *testing.T) {
	b := newBench(t, files{"clash": "1", "old": "1"}, review)
	b.run("echo -n agent > clash; mv old new; echo -n agent > free")
	b.save("clash", "owner")
	b.save("new", "owner")
	all := b.changesUnder()
	clashes := must(b.Owner().Clashes(all))
	overwritable := map[string]bool{}
	for _, clash := range clashes {
		overwritable[clash.Change.Path] = clash.CanOverwrite
	}
	equal(t, "the clashes", overwritable, map[string]bool{"clash": true, "new": true, "old": false})

	outcome, err := b.Apply(all)
	fails(t, err, fsguard.ErrConflict)
	equal(t, "what landed", outcome.Changed, list("free"))
	equal(t, "what stayed", outcome.Conflicts, list("clash", "new", "old"))

	b.save("clash", "later")
	fails(t, errOf(b.Overwrite([]fsguard.Change{clashes[0].Change})), fsguard.ErrConflict)
	must(b.Overwrite([]fsguard.Change{must(b.Owner().Clashes(all))[0].Change}))
	b.holds(files{"clash": "agent", "free": "agent", "new": "owner", "old": "1"})
	copies := b.changesUnder("clash")
	_, kept, err := b.Owner().Contents(copies[0])
	check(t, err)
	equal(t, "the conflict copy", string(kept), "later")
}

func TestRestoreTakesTheNewestCopyAndNoUnseenSave(t *testing.T) {
	b := newBench(t, files{"a": "0"})
	for _, n := range list("1", "2") {
		b.run("echo -n agent" + n + " > a; echo -n owner" + n + " > $FOLDER/a")
	}
	copies := b.changesUnder()
	equal(t, "the copies", len(copies), 2)
	b.save("a", "unseen")
	fails(t, errOf(b.Apply(copies)), fsguard.ErrConflict)
	b.applyAll()
	b.holds(files{"a": "owner2"})
}

func TestADirectoryStandsForWhatIsInIt(t *testing.T) {
	b := newBench(t, files{"old/a": "1", "old/sub/b": "1"}, review)
	b.run("mkdir -p dist/js new; touch dist/js/a new/a; rm -r old")
	row := func(path string) []fsguard.Change { return b.changesUnder(path)[:1] }
	listed := row("new")
	b.run("touch new/unseen")
	fails(t, errOf(b.Apply(listed)), fsguard.ErrConflict)

	check(t, b.Discard(row("dist")))
	must(b.Apply(row("new")))
	removal := must(b.Apply(row("old"))).Commit
	b.hasChanges()
	b.holds(files{"new/a": "", "new/unseen": ""})
	must(b.Owner().Undo(fsguard.Selection{Commit: removal, Paths: list("old/sub")}))
	b.holds(files{"new/a": "", "new/unseen": "", "old/sub/b": "1"})
}

func TestADirectoryLeavesAnotherTasksFiles(t *testing.T) {
	b := newBench(t, nil, review)
	b.writeFor("one", "dir/a", "1")
	b.writeFor("two", "dir/b", "2")
	equal(t, "the notes", len(must(b.Drop(b.changesUnder("dir")[:1])).Notes), 1)
	b.shows(files{"dir/b": "2"})
}

func TestPendingAndSetAsideVersionsDoNotClash(t *testing.T) {
	for owners, want := range map[string]error{"": nil, "owner\n": fsguard.ErrConflict} {
		b := newBench(t, files{"a": "0\n"}, review)
		b.run("echo 1 >> a")
		command, _ := b.start("echo 2 >> a")
		must(command.SetAside("it timed out"))
		must(b.Apply(b.changesUnder()[:1]))
		b.owner("printf '" + owners + "' >> a")
		fails(t, errOf(b.Apply(b.changesUnder())), want)
		if want == nil {
			b.holds(files{"a": "0\n1\n2\n"})
		}
	}
}

func TestTasksAreAppliedUndoneAndRedoneApart(t *testing.T) {
	b := newBench(t, nil, review)
	b.writeFor("one", "a", "1")
	b.writeFor("one", "b", "1")
	b.writeFor("two", "c", "2")
	b.applyAll()
	owner := b.Owner()
	fails(t, errOf(owner.Redo(fsguard.Selection{})), fs.ErrNotExist)
	must(owner.Undo(fsguard.Selection{Task: "one"}))
	must(owner.Undo(fsguard.Selection{}))
	must(owner.Redo(fsguard.Selection{Task: "one", Paths: list("a")}))
	b.holds(files{"a": "1"})
	must(owner.Redo(fsguard.Selection{}))
	must(owner.Redo(fsguard.Selection{Commit: "1"}))
	b.holds(files{"a": "1", "b": "1", "c": "2"})
	fails(t, errOf(owner.Redo(fsguard.Selection{})), fs.ErrNotExist)
	equal(t, "the commits", b.summaries(), list(
		`|redo of task "one"`, "|redo of commit 2 (apply: write c)", `|redo of task "one", only a`,
		"|undo of commit 2 (apply: write c)", `|undo of task "one"`, "two|apply: write c", "one|apply: write a; write b",
	))
	must(owner.Undo(fsguard.Selection{Task: "one"}))
	b.holds(files{"c": "2"})
}

func TestALaterBuildDoesNotStopAnUndo(t *testing.T) {
	b := newBench(t, files{"source": "1"})
	b.run("echo dist > .gitignore; echo -n 2 > source; mkdir dist; echo agent > dist/out; touch dist/same")
	b.save("dist/out", "rebuilt")
	fails(t, errOf(b.Owner().Undo(fsguard.Selection{Paths: list("dist")})), fsguard.ErrConflict)
	notes := must(b.Owner().Undo(fsguard.Selection{})).Notes
	equal(t, "the notes", notes, list(`Ignored files that have changed since stay as they are: "dist/out".`))
	b.holds(files{"source": "1", "dist/out": "rebuilt"})
	must(b.Owner().Redo(fsguard.Selection{}))
	b.holds(files{".gitignore": "dist\n", "source": "2", "dist/out": "rebuilt", "dist/same": ""})
}
