//go:build linux

package history

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/internal/testkit/testenv"
)

// put commits one file of so many KiB, which are all fill.
func (w *world) put(task, path, fill string, kib int) *Result {
	w.t.Helper()
	base, _ := File{w.folder, path}.identify()
	content := []byte(strings.Repeat(fill, kib<<10))
	change := Change{Path: path, Base: base, Mode: unix.S_IFREG | 0o644, Content: content, Ignored: true}
	return w.commit(Plan{Label: Label{Session: "main", Task: task}, Changes: []Change{change}})
}

// slots lists the kept files, each after its commit.
func (w *world) slots() string {
	return shell(w.t, w.state+"/history/commits", `find . -name '[0-9]*-*' | sed 's,^./,,; s,/[0-9]*-,:,' | sort -n | xargs`)
}

func TestFilesAreDroppedInOrderOfWorth(t *testing.T) {
	testenv.Need(t, "git")
	w := newWorld(t, "together")
	w.options.Folder = w.dir
	w.owner(`mkdir build; for f in build/out tracked notes; do head -c 200k /dev/urandom >$f; done
		git init -q --template=; git add tracked; git commit -qm first`)
	original := w.owner("cksum tracked notes")
	for _, path := range []string{"notes", "tracked", "build/out"} {
		w.put("", path, "a", 1)
	}
	for _, fill := range []string{"a", "b"} {
		w.put("", "small", fill, 8)
		w.put("", "large", fill, 400)
	}
	for _, step := range []struct {
		kib  int64
		want string
	}{
		{1200, "1:notes 2:tracked 3:build%2Fout 6:small 7:large"},
		{1000, "1:notes 6:small 7:large"},
		{600, "1:notes 6:small"},
	} {
		check(t, w.SetLimits(Limits{Bytes: step.kib << 10}))
		w.put("", fmt.Sprint("new", step.kib), "a", 0)
		equal(t, w.slots(), step.want)
	}

	// What git has comes back, and a dropped version does not hide the one before it.
	result := w.undo(Selection{Since: time.Unix(1, 0)})
	equal(t, result.Missing, []string{"build/out"})
	equal(t, w.owner("cksum tracked notes; echo *"), original+"\nbuild notes tracked")
	equal(t, w.undo(Selection{Commit: "3"}).Missing, []string{"build/out"})
}

func TestOutputGoesBeforeWhatGitHas(t *testing.T) {
	testenv.Need(t, "git")
	w := newWorld(t, "together")
	w.options.Folder, w.options.MaxBytes = w.dir, 600<<10
	w.owner(`mkdir build; head -c 300k /dev/urandom >build/out; head -c 320k /dev/urandom >tracked
		git init -q --template=; git add tracked; git commit -qm first`)
	w.put("", "build/out", "a", 1)
	w.put("", "tracked", "a", 1)
	equal(t, w.slots(), "2:tracked")
}

func TestOnlyCopiesOutlastTheBound(t *testing.T) {
	w := newWorld(t, "together")
	var warnings []string
	w.options.Warn = func(sentence string) { warnings = append(warnings, sentence) }
	check(t, openWorld(t, w.dir, w.state, "").SetLimits(Limits{Bytes: 400 << 10}))
	w.owner("mkdir build; head -c 1M /dev/urandom >build/app.db; echo mine >thesis; truncate -s 5G sparse")
	before := w.owner("cksum build/app.db thesis")
	for _, path := range []string{"build/app.db", "thesis", "sparse"} {
		w.put("", path, "a", 1)
	}
	for _, fill := range []string{"a", "b", "c"} {
		w.put("", "source", fill, 1)
	}
	equal(t, w.slots(), "1:build%2Fapp.db 2:thesis 3:sparse 5:source 6:source")
	if len(warnings) != 1 || !strings.Contains(warnings[0], "1MiB of your files") {
		t.Fatalf("got the warnings %q", warnings)
	}
	w.undo(Selection{Since: time.Unix(1, 0)})
	equal(t, w.owner("cksum build/app.db thesis; stat -c '%s %b' sparse"), before+"\n5368709120 0")
}

func TestTheOwnersContentStaysTheirsThroughARenameAndAnUndo(t *testing.T) {
	w := newWorld(t, "together")
	w.options.MaxBytes = 200 << 10
	w.owner("head -c 500k /dev/urandom >a")
	before := w.owner("cksum a")
	w.put("", "a", "x", 1)
	w.undo(Selection{})
	w.commit(renameAndAlter(w))
	w.put("", "b", "x", 1)
	w.put("", "other", "x", 1)
	equal(t, w.undo(Selection{Since: time.Unix(1, 0)}).Missing, []string{})
	equal(t, w.owner("cksum *"), before)
}

func TestAnUndoSaysWhenItReachesPastWhatIsKept(t *testing.T) {
	w := newWorld(t, "together")
	w.put("old", "a", "a", 1)
	w.put("long", "b", "a", 1)
	check(t, w.SetLimits(Limits{Age: time.Nanosecond}))
	w.put("long", "c", "a", 1)
	check(t, w.SetLimits(Limits{Age: time.Hour}))
	since := time.Now()
	w.put("new", "d", "a", 1)
	w.put("new", "e", "a", 1)
	for _, c := range []struct {
		Selection
		reaches bool
		left    string
	}{
		{Selection{Task: "new", Paths: []string{"e"}}, false, "a b c d"},
		{Selection{Since: since}, false, "a b c"},
		{Selection{Task: "long"}, true, "a b"},
		{Selection{Task: "old"}, true, "a b"},
		{Selection{Since: time.Unix(1, 0)}, true, "a b"},
	} {
		equal(t, []any{!w.undo(c.Selection).DroppedUntil.IsZero(), w.owner("echo *")}, []any{c.reaches, c.left})
	}
	_, err := w.Undo(Selection{Task: "old", Session: "other"}, Label{})
	equal(t, err, ErrNothingToUndo)
}

func TestAVersionBeyondADroppedCommitIsOffered(t *testing.T) {
	testenv.Need(t, "git")
	w := newWorld(t, "together")
	w.options.Folder, w.options.MaxBytes = w.dir, 200<<10
	w.owner("echo mine >notes; echo committed >tracked; git init -q --template=; git add tracked; git commit -qm first")
	for i := range 30 {
		for _, path := range []string{"notes", "tracked"} {
			w.put("", path, fmt.Sprint(i), 1)
		}
	}
	for range 2 {
		result := w.undo(Selection{Since: time.Unix(1, 0)})
		equal(t, []any{result.Missing, result.Outcomes[0].Reason}, []any{"[notes tracked]", reasonGapOffered})
		equal(t, slices.Sorted(slices.Values(w.kept())), []string{"notes=mine\n", "tracked=committed\n"})
	}
}

// grow appends a line to the file log, as a background process.
func grow(w *world) Plan {
	old, err := os.ReadFile(filepath.Join(w.dir, "log"))
	check(w.t, err)
	base, _ := File{w.folder, "log"}.identify()
	change := Change{Path: "log", Base: base, Mode: base.Mode, Content: append(old, "tick\n"...)}
	return Plan{Label: Label{Session: "main", Background: true}, Changes: []Change{change}}
}

func TestAGrowingFileIsNotStored(t *testing.T) {
	for _, layout := range layouts {
		w := newWorld(t, layout)
		w.owner("seq 5000 >log")
		before := w.owner("cksum log")
		w.put("", "source", "a", 1)
		for range 3 {
			w.commit(grow(w))
		}
		equal(t, shell(t, w.state+"/history/commits", "echo */*"), "1/record 2/record 3/record 4/record")
		equal(t, w.undo(Selection{}).Undone[0].ID, "1")
		_, err := w.Undo(Selection{Commit: "2"}, Label{})
		if _, ok := errors.AsType[*ConflictError](err); !ok {
			t.Fatalf("got %v, want the later lines to stop it", err)
		}
		w.undo(Selection{Commit: "4"})
		equal(t, w.owner("grep -c tick log"), "2")
		w.undo(Selection{Since: time.Unix(1, 0)})
		equal(t, w.owner("cksum *"), before)
	}
}

func TestLinesThatBothSidesAddToALogAreMerged(t *testing.T) {
	w := newWorld(t, "together")
	w.owner("echo start >a.log")
	plan := w.agent("echo agent >>a.log")
	w.owner("echo owner >>a.log")
	equal(t, statusOf(w.commit(plan), "a.log"), Merged)
	equal(t, w.owner("cat a.log"), "start\nowner\nagent")
}

// renameAndAlter renames a to b, and gives that and any file c another mode and time.
func renameAndAlter(w *world) Plan {
	plan := Plan{Label: Label{Session: "main"}}
	for from, to := range map[string]string{"a": "b", "c": "c"} {
		source := File{w.folder, from}
		base, _ := source.identify()
		change := Change{Path: to, Mode: unix.S_IFREG | 0o755, Source: source, ModTime: time.Unix(77, 0)}
		switch {
		case !base.exists():
			continue
		case from == to:
			change.Base = base
		default:
			plan.Changes = append(plan.Changes, Change{Path: from, Base: base})
		}
		plan.Changes = append(plan.Changes, change)
	}
	return plan
}

// victimPlans are what a process that a test kills can commit, besides an agent's copy.
var victimPlans = map[string]func(*world) Plan{
	"reuse": func(w *world) Plan {
		plan := renameAndAlter(w)
		plan.Changes, plan.Background = append(plan.Changes, grow(w).Changes...), true
		return plan
	},
	"trim": func(*world) Plan {
		return Plan{Label: Label{Session: "main"}, Changes: []Change{{Path: "last", Mode: unix.S_IFREG | 0o644}}}
	},
}

func TestAlterationsAndGrowthSurviveEachStep(t *testing.T) {
	const describe = `for f in a b c; do test ! -f $f || stat -c '%n %a %Y %i' $f; done; cksum log`
	for _, layout := range layouts {
		for _, kills := range []bool{false, true} {
			t.Run(fmt.Sprint(layout, " ", kills), func(t *testing.T) {
				for n, cutShort := 1, true; cutShort; n++ {
					w := newWorld(t, layout)
					inodes := strings.Fields(w.owner("echo 1 >a; echo 2 >c; touch -d @5 a c; seq 2000 >log; stat -c %i a c"))
					before := w.owner(describe)
					after := fmt.Sprintf("b 755 77 %s\nc 755 77 %s\n%s log", inodes[0], inodes[1],
						w.owner("(cat log; echo tick) | cksum"))
					if kills {
						cutShort = w.kill(layout, "reuse", n)
					} else {
						cutShort = false
						w.onStep = countdown(n, func(string) error { cutShort = true; return unix.EIO })
						_, _ = w.Commit(victimPlans["reuse"](w))
						w.onStep = nil
					}
					receipt, err := w.Receipt("main")
					check(t, err)
					equal(t, w.kept(), []string{})
					if receipt == nil {
						equal(t, []any{cutShort, w.owner(describe)}, []any{true, before})
						continue
					}
					equal(t, w.owner(describe), after)
					w.undo(Selection{Commit: receipt.ID})
					equal(t, w.owner("stat -c '%n %a' a; stat -c '%a %Y' c; cat a; wc -l <log"), "a 644\n644 5\n1\n2000")
				}
			})
		}
	}
}

func TestAKillWhileTrimmingLosesNoOnlyCopy(t *testing.T) {
	n := 1
	for killed := true; killed; n++ {
		w := newWorld(t, "together")
		w.owner("echo mine >thesis; mkdir build; head -c 100k /dev/zero >build/out")
		w.put("", "thesis", "a", 1)
		w.put("", "build/out", "a", 1)
		w.put("", "draft", "a", 100)
		w.put("", "draft", "b", 1)
		check(t, w.SetLimits(Limits{Bytes: 64 << 10}))
		killed = w.kill("together", "trim", n)
		w.put("", "more", "a", 1)
		equal(t, w.slots(), "1:thesis")
		equal(t, w.undo(Selection{Since: time.Unix(1, 0)}).DroppedUntil.IsZero(), false)
		equal(t, w.owner("cat thesis"), "mine")
	}
	if n < 12 {
		t.Fatalf("there were only %d steps", n)
	}
}

func TestVersion1IsMigrated(t *testing.T) {
	dir, state := t.TempDir(), t.TempDir()
	check(t, os.CopyFS(filepath.Join(state, "history"), os.DirFS("testdata/v1")))
	// As if four commits had expired, and a background process had made a sixth.
	shell(t, state+"/history/commits", `mv 1 5; sed -i 's/"seq":1/"seq":5/' 5/record; cp -r 5 6
		sed -i 's/"seq":5/"seq":6/; s/fs.write/background processes/; s,src/f,log,g' 6/record`)
	w := openWorld(t, dir, state, "")
	w.owner("mkdir src; echo new >src/f")
	equal(t, shell(t, state, "tr -d ' \n' <history/format.json"), `{"version":2}`)
	equal(t, w.undo(Selection{}).Undone[0].ID, "5")
	equal(t, w.owner("cat src/f"), "old")
	result := w.undo(Selection{Since: time.Unix(1, 0), Paths: []string{"src"}})
	equal(t, result.DroppedUntil.Round(time.Second), "2026-01-02 03:04:05 +0000 UTC")
}

func TestStoredFormat2(t *testing.T) {
	dir, state := t.TempDir(), t.TempDir()
	check(t, os.CopyFS(filepath.Join(state, "history"), os.DirFS("testdata/v2")))
	w := openWorld(t, dir, state, "")
	w.owner(`mkdir src; echo new >src/f; echo run >tool; chmod 755 tool; printf 'one\ntwo\n' >log; touch -d @1767323045 log`)
	limits, err := w.Limits()
	equal(t, []any{limits, err}, []any{Limits{2 << 30, 100 * 365 * 24 * time.Hour}, nil})
	equal(t, w.undo(Selection{}).Undone[0].ID, "2")
	equal(t, w.owner("cat src/f; stat -c %a tool"), "old\n644")
	result := w.undo(Selection{Task: "tidy"})
	equal(t, []any{w.owner("cat log"), result.DroppedUntil}, []any{"one", "2026-01-01 00:00:00 +0000 UTC"})
}
