//go:build linux

package fsguard_test

import (
	"fmt"
	"io/fs"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/internal/testkit/testenv"
)

func TestLostUpdate(t *testing.T) {
	b := newBench(t, files{"f": "base\n"}, review)
	equal(t, "outcome", b.run("echo agent > f"), fsguard.Outcome{State: fsguard.Pending, Changed: list("f")})
	b.save("f", "host\n")
	changes := b.hasChanges("pending modified f")
	_, err := b.Apply(changes)
	if fails(t, err, fsguard.ErrConflict); !strings.Contains(err.Error(), "f") {
		t.Fatal(err)
	}
	check(t, b.Discard(changes))
	b.expect("cat f; echo agent > f", "host\n")
	b.applyAll()
	b.save("f", "host again\n")
	b.run("true")
	equal(t, "the second apply", b.applyAll(), fsguard.Outcome{})
	b.holds(files{"f": "host again\n"})
}

func TestAFileThatIsStillChangingIsLeftOutOfADiff(t *testing.T) {
	b := newBench(t, nil, review)
	b.run("for f in a b c d e; do echo 1 > $f; done")
	listed, _ := b.changes()
	b.run("echo 2 >> b; rm d")
	fails(t, errOf(b.Owner().Diff(listed)), fsguard.ErrConflict)
	diff, stale, err := b.Owner().DiffUnchanged(listed)
	check(t, err)
	equal(t, "the stale paths", stale, list("b", "d"))
	equal(t, "the diff", diff, must(b.Owner().Diff(fsguard.Under(listed, "a", "c", "e"))))
}

func TestApplyTakesOnlyWhatWasShown(t *testing.T) {
	b := newBench(t, nil, review)
	b.run("echo -n 1 > a; mkdir -m 700 d; echo -n 1 > d/b")
	shown, _ := b.changes()
	b.run("touch -r a $ROOT/time; echo -n 2 > a; touch -r $ROOT/time a; touch d/unseen")
	fails(t, errOf(b.Apply(shown)), fsguard.ErrConflict)
	fails(t, b.Discard(shown), fsguard.ErrConflict)
	b.holds(files{})
	b.restart()
	must(b.Apply(fsguard.Under(shown, "d/b")))
	b.holds(files{"d/b": "1"})
	equal(t, "its directory's mode", b.owner("stat -c %a d"), "700\n")
	fails(t, errOf(b.Agent().Undo(fsguard.Selection{})), fs.ErrPermission)
}

func TestUndoShellEffects(t *testing.T) {
	b := newBench(t, files{"notes.txt": "notes", "x": "a", "other": "1"}, review)
	b.owner("chmod 640 x; touch -d @77 x notes.txt")
	b.run("rm notes.txt; sed -i s/a/b/ x")
	b.applyAll()
	b.save("other", "2")
	equal(t, "undone", must(b.Owner().Undo(fsguard.Selection{})).Changed, list("notes.txt", "x"))
	b.expect("cat notes.txt x other; find x notes.txt -mmin -5 -printf '%m\\n'", "notesa2640\n644\n")
	fails(t, errOf(b.Owner().Undo(fsguard.Selection{})), fs.ErrNotExist)
}

func TestUndoByTask(t *testing.T) {
	b := newBench(t, nil)
	for i, task := range list("one", "two", "one") {
		must(b.Write(fsguard.Label{Task: task}, fmt.Sprint("f", i), strings.NewReader(task), fsguard.WriteOptions{}))
	}
	commits := must(b.Agent().Select(fsguard.Selection{Task: "one"}))
	equal(t, "commits of the task", len(commits), 2)
	_, after, err := b.Agent().Contents(commits[0].Changes[0])
	check(t, err)
	equal(t, "content", string(after), "one")
	b.save("f0", "the owner's")
	fails(t, errOf(b.Agent().Undo(fsguard.Selection{Task: "one"})), fsguard.ErrConflict)
	must(b.Agent().Undo(fsguard.Selection{Task: "one", Paths: list("f2")}))
	b.holds(files{"f0": "the owner's", "f1": "two"})
}

func TestDiff(t *testing.T) {
	b := newBench(t, files{"edit": "a\nb\n", "gone": "x\n", "mode": "m"}, review)
	b.run(`sed -i s/b/c/ edit; rm gone; chmod +x mode; printf '\0' > binary; ln -s edit link; head -c 2M /dev/zero > large; mkdir d; touch $'d/a\n+b'`)
	const want = `diff --git a/binary b/binary
new file mode 100644
Binary files /dev/null and b/binary differ
diff --git "a/d/a\012+b" "b/d/a\012+b"
new file mode 100644
diff --git a/edit b/edit
--- a/edit
+++ b/edit
@@ -1,2 +1,2 @@
 a
-b
+c
diff --git a/gone b/gone
deleted file mode 100644
--- a/gone
+++ /dev/null
@@ -1 +0,0 @@
-x
diff --git a/large b/large
new file mode 100644
Files /dev/null and b/large, over 1 MiB or no longer kept, differ
diff --git a/link b/link
new file mode 120000
--- /dev/null
+++ b/link
@@ -0,0 +1 @@
+edit
\ No newline at end of file
diff --git a/mode b/mode
old mode 100644
new mode 100755
`
	changes, _ := b.changes()
	equal(t, "pending", must(b.Agent().Diff(changes)), want)
	_, _, err := b.Owner().Contents(fsguard.Under(changes, "large")[0])
	fails(t, err, unix.EFBIG)
	b.applyAll()
	equal(t, "committed", must(b.Agent().Diff(must(b.Agent().Commits(1))[0].Changes)), want)
}

func TestGitAppliesTheDiff(t *testing.T) {
	testenv.Need(t, "git")
	b := newBench(t, files{"edit": "a\r\nb", "gone": "x\n", "mode": "m", "to dir": "1\n", "to link": "2\n", "to file/f": "3\n", "kept/f": ""}, review)
	b.owner("ln -s edit was-link; cp -a . $ROOT/copy")
	b.run(`sed -i s/a/c/ edit; rm -r gone to\ * was-link; chmod +x mode; chmod 700 kept; mkfifo pipe; : > empty; : > 'empty too'
		mkdir 'to dir'; ln -s edit 'to link'; for f in 'to dir/f' 'to file' was-link é $'\t\xff\xc2\xa0"\\'; do echo new > "$f"; done`)
	apply := func() error {
		changes, _ := b.changes()
		check(t, os.WriteFile(b.root+"/patch", []byte(must(b.Owner().Diff(changes))), 0o600))
		if out, err := b.shell(b.root+"/copy", "git apply ../patch").CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, out)
		}
		return nil
	}
	check(t, apply())
	b.applyAll()
	b.owner("diff -r --no-dereference -x pipe . $ROOT/copy; test -x $ROOT/copy/mode")

	b.run("yes | head -c 2M > large || true")
	if apply() == nil {
		t.Fatal("git applied a diff that leaves a file's content out")
	}
}

func TestStateFormat(t *testing.T) {
	b := newBench(t, nil, review)
	b.close()
	check(t, os.RemoveAll(b.config.StateDir))
	check(t, os.CopyFS(b.config.StateDir, os.DirFS("testdata/state-v1")))
	b.open()
	b.shows(files{"dir/a b\xff": "pending\n"})
	b.hasChanges("pending added dir", "pending added dir/a b\xff", "set_aside added stopped", "set_aside added running")
	b.applyAll()
	equal(t, "the folder", b.owner("cat dir/* stopped running"), "pending\nset aside\ncut short\n")

	b.close()
	for journal, want := range map[string]string{`{"version":3,"set":7}`: "upgrade Towline", `{"version":1}` + "\n{junk": "damaged", "{}": "no format version"} {
		check(t, os.WriteFile(b.config.StateDir+"/delta/journal", []byte(journal+"\n"), 0o600))
		if _, err := fsguard.Open(b.config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("journal %s: got %v, want %s", journal, err, want)
		}
	}
}

func TestLostContentLeavesTheOwnersVersion(t *testing.T) {
	b := newBench(t, files{"f": "owner"}, review)
	b.write("f", "agent")
	b.close()
	b.shellIn(b.config.StateDir, `rm delta/files/*; head -c 99 /dev/zero >> delta/journal`)
	b.open()
	b.awaitWarning("power cut")
	b.write("g", "later")
	b.restart()
	b.shows(files{"f": "owner", "g": "later"})
}

func TestJournalStaysSmall(t *testing.T) {
	b := newBench(t, nil, review)
	name := strings.Repeat("n", 250)
	for i := range 1200 {
		b.write(name, fmt.Sprint(i))
	}
	if size := must(os.Stat(b.config.StateDir + "/delta/journal")).Size(); size > 300_000 {
		t.Fatalf("the journal has %d bytes", size)
	}
	b.restart()
	b.shows(files{name: "1199"})
}
