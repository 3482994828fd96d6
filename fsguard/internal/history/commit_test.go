//go:build linux

package history

import (
	"bufio"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/internal/testkit/testenv"
)

// Between them, these scripts use every kind of step.
const (
	startScript = `mkdir -p old/sub todir ro; echo 1 >edit; echo 2 >old/sub/f; echo 3 >tofile; echo 4 >todir/f; echo 5 >ro/f; chmod 555 ro
		mkdir .git; echo i >.git/index`
	changeScript = `echo changed >edit; rm -r old todir tofile; mkdir tofile; echo 6 >tofile/f; ln -s edit todir
		chmod 755 ro; echo 7 >"ro/$(printf 'odd\377%%\nname')"; chmod 555 ro; echo j >.git/index`
)

func TestCommitThenUndo(t *testing.T) {
	for _, layout := range layouts {
		t.Run(layout, func(t *testing.T) {
			w := newWorld(t, layout)
			w.owner(startScript + "; touch -d @1000000000 edit; ln old/sub/f old/twin")
			before := snapshot(t, w.dir)
			plan := w.agent(changeScript + "; mkfifo pipe; ln edit twin; mkdir -p mod/v1; echo 8 >mod/v1/f; chmod -R a-w mod")
			want := snapshot(t, w.work)
			result := w.commit(plan)
			w.expect(want)
			equal(t, w.owner("stat -c %i edit"), w.owner("stat -c %i twin"))
			equal(t, snapshot(t, w.work), want)

			receipt, err := w.Receipt("main")
			check(t, err)
			equal(t, receipt, result)
			check(t, w.Acknowledge("main"))
			receipt, err = w.Receipt("main")
			equal(t, []any{receipt, err}, []any{(*Result)(nil), nil})

			undo := w.undo(Selection{})
			w.expect(before)
			equal(t, w.owner("find edit -mmin -5; stat -c %h old/twin"), "edit\n2")
			w.undo(Selection{Commit: undo.ID})
			w.expect(want)
			w.undo(Selection{})
			w.expect(before)
			equal(t, w.kept(), []string{})
		})
	}
}

func TestOrdinaryUser(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("every other test is already running as an ordinary user")
	}
	dir := tempDir(t, "")
	self, err := os.Executable()
	check(t, err)
	shell(t, dir, fmt.Sprintf("cp %q test; chmod 755 . test", self))
	cmd := exec.Command(filepath.Join(dir, "test"), "-test.v", "-test.run=^(TestCommitThenUndo|TestFailureAtEachStep)$/together")
	cmd.Dir, cmd.Env = dir, []string{"PATH=/usr/bin:/bin"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), "PASS: TestCommitThenUndo/together") {
		t.Fatalf("%v\n%s", err, out)
	}
}

func TestBothSidesChange(t *testing.T) {
	for _, c := range []struct {
		name, agent, owner string
		status             Status
		probe, want        string
		kept               []string
	}{
		{"far apart", "sed -i s/a/A/ f", "sed -i s/c/C/ f", Merged, "cat f", "A\nb\nC", nil},
		{"same line", "echo agent >f", "echo owner >f", Overwrote, "cat f", "agent", []string{"f=owner\n"}},
		{"same edit", "echo x >f", "echo x >f", Unchanged, "cat f", "x", nil},
		{"touch", "echo x >f", "touch -d @5 f", Applied, "cat f", "x", nil},
		{"hidden edit", "echo x >f", `cp -p f t; printf 'z\nb\nc\n' >f; touch -r t f`, Overwrote, "cat f", "x", []string{"f=z\nb\nc\n"}},
		{"chmod", "echo x >f", "chmod 755 f", Applied, "stat -c %a f", "755", nil},
		{"agent deletes", "rm f", "echo owner >f", Overwrote, "ls", "", []string{"f=owner\n"}},
		{"owner deletes", "echo x >f", "rm f", Overwrote, "cat f", "x", nil},
		{"owner makes a directory", "echo x >f", "rm f; mkdir f; echo y >f/g", Refused, "cat f/g", "y", nil},
		{"setuid", "chmod 6755 f", "true", Applied, "stat -c %a f", "755", nil},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := newWorld(t, "together")
			w.owner(`printf 'a\nb\nc\n' >f`)
			plan := w.agent(c.agent)
			w.owner(c.owner)
			if c.status == Overwrote || c.status == Refused {
				before, stop := snapshot(t, w.dir), plan
				stop.Policy = Stop
				_, err := w.Commit(stop)
				if conflict, ok := errors.AsType[*ConflictError](err); !ok || conflict.Paths[0] != "f" {
					t.Fatalf("got %v, want a conflict at f", err)
				}
				w.expect(before)
			}
			equal(t, statusOf(w.commit(plan), "f"), c.status)
			equal(t, w.owner(c.probe), c.want)
			equal(t, w.kept(), c.kept)
		})
	}
}

func TestBaseThatIsTheFoldersOwnFile(t *testing.T) {
	w := newWorld(t, "together")
	w.owner("echo start >f")
	plan := w.agent("echo agent >f")
	w.owner("ln -f f " + w.bases + "/f; echo edited >f")
	equal(t, statusOf(w.commit(plan), "f"), Overwrote)
	equal(t, w.kept(), []string{"f=edited\n"})
}

func TestSourceThatIsTheFoldersOwnFile(t *testing.T) {
	w := newWorld(t, "together")
	w.owner("touch tool; chmod 4755 tool")
	w.commit(w.agent("ln " + w.dir + "/tool copy"))
	equal(t, w.owner("stat -c %a tool copy"), "4755\n755")
}

func TestDirectories(t *testing.T) {
	w := newWorld(t, "together")
	outside := t.TempDir()
	w.owner("mkdir -p full/sub gone swapped; touch full/sub/f")
	plan := w.agent("rm -r full; touch gone/f swapped/f")
	w.owner("touch full/sub/mine; rmdir gone swapped; ln -s " + outside + " swapped")
	result := w.commit(plan)
	equal(t, []Status{statusOf(result, "full"), statusOf(result, "gone"), statusOf(result, "swapped/f")}, []Status{Retained, Applied, Refused})
	equal(t, w.owner("find . -type f | sort"), "./full/sub/mine\n./gone/f")
	equal(t, snapshot(t, outside), tree{})
}

func TestBadPlans(t *testing.T) {
	w := newWorld(t, "together")
	const file = unix.S_IFREG | 0o644
	plans := [][]Change{{{Path: "f", Mode: unix.S_IFCHR}}, {{Path: "f", Mode: unix.S_IFLNK}}, {{Path: "f", Mode: file}, {Path: "f"}}}
	for _, path := range []string{"", ".", "..", "../f", "/f", "a/../../f", "a//f", "a\x00"} {
		plans = append(plans, []Change{{Path: "fine", Mode: file}, {Path: path, Mode: file}})
	}
	for _, changes := range plans {
		if _, err := w.Commit(Plan{Changes: changes}); !errors.Is(err, fs.ErrInvalid) {
			t.Errorf("%+v: got %v, want ErrInvalid", changes, err)
		}
	}
	equal(t, w.commit(Plan{Changes: []Change{{Path: ScratchName + "/f", Mode: file}}}).Outcomes[0].Status, Refused)
	w.expect(tree{})
}

func TestCopyLeavesTheSourceApart(t *testing.T) {
	w := newWorld(t, "together")
	plan := w.agent("echo 1 >log")
	plan.Changes[0].Copy = true
	w.commit(plan)
	shell(t, w.work, "echo 2 >>log")
	equal(t, w.owner("cat log"), "1")
}

func TestGit(t *testing.T) {
	testenv.Need(t, "git")
	start := func(t *testing.T) *world {
		w := newWorld(t, "together")
		w.owner("git init -q --template= -b main; echo 1 >a; git add a; git commit -qm first")
		return w
	}
	t.Run("lands and is undone", func(t *testing.T) {
		w := start(t)
		plan := w.agent("echo 2 >b; git add b; git commit -qm agent")
		w.onStep = func(label string) error {
			if label == "put" {
				w.owner("if git update-ref refs/heads/main HEAD || git add a; then exit 1; fi")
			}
			return nil
		}
		w.commit(plan)
		w.onStep = nil
		equal(t, w.owner("git fsck; find . -name '*.lock'; git log --format=%s; git branch mine"), "agent\nfirst")
		w.undo(Selection{})
		equal(t, w.owner("git fsck; git status --porcelain; git log --format=%s; git show mine:b"), "first\n2")
	})
	t.Run("git status is no edit", func(t *testing.T) {
		w := start(t)
		const refresh = "before=$(cksum .git/index); touch -d @%d a; git status; test \"$before\" != \"$(cksum .git/index)\""
		plan := w.agent("echo 2 >b; git add b; git commit -qm agent")
		w.owner(fmt.Sprintf(refresh, 1000))
		equal(t, statusOf(w.commit(plan), ".git/index"), Applied)
		w.owner(fmt.Sprintf(refresh, 2000))
		w.undo(Selection{})
		equal(t, w.owner("git status --porcelain; git log --format=%s"), "first")
	})
	for name, owner := range map[string]string{
		"stale":    "echo 3 >c; git add c; git commit -qm owner",
		"restaged": "echo 3 >a; git add a",
		"mode":     "git update-index --chmod=+x a",
		"locked":   "touch .git/index.lock",
	} {
		t.Run(name, func(t *testing.T) {
			w := start(t)
			plan := w.agent("echo 2 >b; git add b")
			w.owner(owner)
			const staged = "cksum .git/index"
			before, index := w.owner(staged), Unchanged
			if name == "locked" {
				index = Refused
			}
			result := w.commit(plan)
			equal(t, []Status{statusOf(result, "b"), statusOf(result, ".git/index")}, []Status{Applied, index})
			equal(t, w.owner(staged), before)
			equal(t, w.owner("git fsck --no-dangling"), "")
		})
	}
}

func TestDatabaseOpenOnTheHost(t *testing.T) {
	testenv.Need(t, "sqlite3")
	w := newWorld(t, "together")
	w.owner("sqlite3 data 'pragma journal_mode=wal; create table t(who)'")
	plan := w.agent(`sqlite3 data "insert into t values('agent')"; touch data-wal other`)
	host := exec.Command("sqlite3", filepath.Join(w.dir, "data"))
	in, err := host.StdinPipe()
	check(t, err)
	defer in.Close()
	out, err := host.StdoutPipe()
	check(t, err)
	check(t, host.Start())
	fmt.Fprintln(in, "select count(*) from t;")
	_, err = bufio.NewReader(out).ReadString('\n')
	check(t, err)

	result := w.commit(plan)
	equal(t, []Status{statusOf(result, "data"), statusOf(result, "other")}, []Status{Refused, Applied})
	fmt.Fprintln(in, "insert into t values('host');")
	in.Close()
	check(t, host.Wait())
	equal(t, w.owner("sqlite3 data 'select * from t'"), "host")
}
