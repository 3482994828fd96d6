//go:build linux

package history

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestUndoKeepsTheOwnersEdits(t *testing.T) {
	w := newWorld(t, "together")
	w.owner(`echo notes >notes.txt; printf 'a\n-\nm\n-\nz\n' >x`)
	for _, step := range [][2]string{{"rm notes.txt; sed -i s/a/b/ x", "echo end >>x; touch mine"}, {"sed -i s/m/n/ x", "chmod 700 x"}} {
		plan := w.agent(step[0])
		plan.Task = "task"
		w.commit(plan)
		w.owner(step[1])
	}
	w.undo(Selection{Task: "task"})
	w.expect(tree{"notes.txt": "-rw-r--r-- notes\n", "x": "-rwx------ a\n-\nm\n-\nz\nend\n", "mine": "-rw-r--r-- "})
	_, err := w.Undo(Selection{}, Label{})
	equal(t, err, ErrNothingToUndo)

	w.commit(w.agent("echo agent >x; echo agent >y"))
	w.owner("echo owner >x")
	before := snapshot(t, w.dir)
	_, err = w.Undo(Selection{}, Label{})
	if conflict, ok := errors.AsType[*ConflictError](err); !ok || fmt.Sprint(conflict.Paths) != "[x]" {
		t.Fatalf("got %v, want a conflict at x", err)
	}
	w.expect(before)
	w.undo(Selection{Paths: []string{"y"}})
	equal(t, w.owner("ls; cat x"), "mine\nnotes.txt\nx\nowner")
}

func TestSelection(t *testing.T) {
	w := newWorld(t, "together")
	for _, c := range [][2]string{{"one", "touch a"}, {"one", "touch b secret"}, {"two", "touch c"}, {"two", "touch d"}} {
		plan := w.agent(c[1])
		plan.Session = c[0]
		w.commit(plan)
	}
	agent := Selection{Session: "one", Allow: func(path string, _ bool) bool { return path != "secret" }}
	equal(t, statusOf(w.undo(agent), "secret"), Refused)
	w.undo(agent)
	equal(t, w.owner("echo *"), "c d secret")
	commits, err := w.List(0, func(c Commit) bool { return !c.IsUndo })
	check(t, err)
	equal(t, []bool{commits[1].Undone, commits[2].Undone, commits[3].Undone}, []bool{false, false, true})
	w.undo(Selection{Since: commits[1].Time})
	equal(t, w.owner("echo *"), "secret")
	if _, err := w.Undo(Selection{Commit: "../1"}, Label{}); !errors.Is(err, ErrNotFound) {
		t.Fatalf("got %v, want ErrNotFound", err)
	}
}

func TestExpiry(t *testing.T) {
	w := newWorld(t, "together")
	w.options.MaxBytes = 200 << 10
	w.owner("mkdir build; head -c 400000 /dev/zero >build/out; echo source >src; echo 1 >f")
	plan := w.agent("rm -r build src; echo agent >f")
	w.owner("echo owner >f")
	w.commit(plan)
	w.commit(w.agent("touch a"))
	result := w.undo(Selection{Commit: "1"})
	equal(t, statusOf(result, "build/out"), Refused)
	equal(t, w.owner("cat src"), "source")

	for i := range 30 {
		w.commit(Plan{Changes: []Change{{Path: fmt.Sprint(i), Mode: 0o100644}}})
	}
	commits, err := w.List(0, nil)
	check(t, err)
	if oldest := commits[len(commits)-1]; len(commits) > 30 || oldest.ID != "1" {
		t.Fatalf("%d commits are kept, down to %s; want fewer, and the one with the only copies", len(commits), oldest.ID)
	}
	w.options.MaxAge = time.Nanosecond
	w.commit(w.agent("touch b"))
	equal(t, shell(t, w.state, "ls history/commits"), "34")

	equal(t, w.kept(), []string{"f=owner\n"})
	conflicts, _ := w.Conflicts()
	check(t, w.DropConflict(conflicts[0].ID))
	equal(t, shell(t, w.state, "ls history/conflicts"), "")
	equal(t, errors.Is(w.DropConflict("../lock"), ErrNotFound), true)
}

func TestStoredFormat(t *testing.T) {
	dir, state := t.TempDir(), t.TempDir()
	check(t, os.CopyFS(filepath.Join(state, "history"), os.DirFS("testdata/v1")))
	w := openWorld(t, dir, state, "")
	w.owner("mkdir src; echo new >src/f")
	commits, err := w.List(0, nil)
	check(t, err)
	equal(t, []any{len(commits), commits[0].Label, commits[0].Paths}, []any{1, Label{Session: "main", Task: "tidy", Summary: "fs.write"}, []string{"src/f"}})
	var diff string
	check(t, w.Versions("1", nil, func(v Version) error { diff += fmt.Sprintf("%s %s%s", v.Kind(), v.Old, v.New); return nil }))
	equal(t, diff, "modified old\nnew\n")
	w.undo(Selection{Task: "tidy"})
	equal(t, w.owner("cat src/f"), "old")

	shell(t, state, `echo '{"version":3}' >history/format.json`)
	if _, err := Open(w.folder, filepath.Join(state, "history"), Options{}); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Fatalf("got %v, want advice to upgrade", err)
	}
}

func TestCommitsAndUndosMatchAPlainDirectory(t *testing.T) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "25", "rapid.nofailfile": "true"} {
		if f := flag.Lookup(name); f.Value.String() == f.DefValue {
			check(t, flag.Set(name, value))
		}
	}
	paths := rapid.SampledFrom([]string{"a", "b", "a.b", "a/a", "a/b", "b/a", "a/a/a", ".git", ".git/index"})
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t, rapid.SampledFrom(layouts).Draw(t, "layout"))
		states := []tree{{}}
		for round := range rapid.IntRange(3, 10).Draw(t, "rounds") {
			if len(states) > 1 && rapid.IntRange(0, 3).Draw(t, "undo") == 0 {
				w.undo(Selection{})
				states = states[:len(states)-1]
				w.expect(states[len(states)-1])
				continue
			}
			w.fork()
			for i := range rapid.IntRange(2, 8).Draw(t, "operations") {
				p, q := filepath.Join(w.work, paths.Draw(t, "p")), filepath.Join(w.work, paths.Draw(t, "q"))
				// An operation that does not apply just fails. Links point nowhere.
				switch rapid.IntRange(0, 6).Draw(t, "operation") {
				case 0, 1:
					_ = os.MkdirAll(filepath.Dir(p), 0o755)
					_ = os.WriteFile(p, fmt.Append(nil, round, i), 0o644)
				case 2:
					_ = os.RemoveAll(p)
					_ = os.MkdirAll(p, 0o750)
				case 3:
					_ = os.RemoveAll(p)
				case 4:
					_ = os.Rename(p, q)
				case 5:
					_ = os.Remove(p)
					_ = os.Symlink(fmt.Sprint("no/where", i), p)
				case 6:
					_ = os.Chmod(p, 0o700)
				}
			}
			want := snapshot(t, w.work)
			if w.commit(w.plan()).ID != "" {
				states = append(states, want)
			}
			w.expect(want)
		}
		if len(states) > 1 {
			for len(states) > 2 && rapid.Bool().Draw(t, "one more") {
				w.undo(Selection{})
				states = states[:len(states)-1]
			}
			w.undo(Selection{Since: time.Unix(1, 0)})
		}
		w.expect(tree{})
		equal(t, w.kept(), []string{})
	})
}
