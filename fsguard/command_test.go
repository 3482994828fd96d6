//go:build linux

package fsguard_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/internal/testkit/testenv"
)

func TestCommandCommits(t *testing.T) {
	b := newBench(t, files{"a": "1\n", "gone": "x"})
	equal(t, "idle command", b.run("cat a; echo > temp; rm temp"), fsguard.Outcome{})
	command, _ := b.start("echo 2 >> a; rm gone; mkdir d; echo new > d/new")
	b.holds(files{"a": "1\n", "gone": "x"})
	outcome := must(command.Commit())
	equal(t, "outcome", outcome, fsguard.Outcome{State: fsguard.Committed, Commit: outcome.Commit, Changed: list("a", "d/new", "gone")})
	b.holds(files{"a": "1\n2\n", "d/new": "new\n"})

	// The folder's inode is never written: the next write makes a new copy.
	command, _ = b.start("echo 3 >> a")
	b.holds(files{"a": "1\n2\n", "d/new": "new\n"})
	must(command.Commit())
	b.holds(files{"a": "1\n2\n3\n", "d/new": "new\n"})
}

func TestSetAside(t *testing.T) {
	before := files{"a": "1\n", "d/b": "2\n"}
	b := newBench(t, before)
	command, _ := b.start("echo half >> a; mv d e; echo x > new; mkdir .git; touch .git/index.lock; rmdir .git 2>/dev/null || true")
	outcome := must(command.SetAside("it timed out"))
	equal(t, "state", outcome.State, fsguard.SetAside)
	equal(t, "paths", outcome.SetAside, list(".git", "a", "d/b", "e/b", "new"))
	b.expect("cat a d/b; ls -A", "1\n2\na\nd\n")
	b.holds(before)

	b.restart()
	changes, _ := b.changes()
	equal(t, "reason", changes[0].Reason, "it timed out")
	must(b.Apply(fsguard.Under(changes, "new")))
	b.holds(files{"a": "1\n", "d/b": "2\n", "new": "x\n"})
	b.applyAll()
	b.holds(files{"a": "1\nhalf\n", "e/b": "2\n", "new": "x\n"})
	b.hasChanges()
}

func TestSetAsideRestoresPendingChanges(t *testing.T) {
	b := newBench(t, files{"a": "0"}, review)
	b.run("echo -n 1 >> a; echo -n p > pending; echo -n m > moved; echo -n c > mode")
	command, _ := b.start("echo -n 2 >> a; rm pending; mv moved there; chmod 755 mode")
	must(command.SetAside("canceled"))
	b.expect("cat a pending moved; stat -c %a mode; test ! -e there; echo -n ! >> moved", "01pm644\n")
	all := b.hasChanges("pending modified a", "pending added mode", "pending added moved", "pending added pending",
		"set_aside modified a", "set_aside added mode", "set_aside added there")
	must(b.Apply(all[4:]))
	b.holds(files{"a": "012", "mode": "c", "there": "m"})
}

func TestOverlappedCommandIsKept(t *testing.T) {
	b := newBench(t, nil)
	first, _ := b.start("echo -n 1 > one")
	second, _ := b.start("echo -n 2 > two")
	equal(t, "outcome", must(first.SetAside("timeout")), fsguard.Outcome{State: fsguard.Kept, Changed: list("one", "two")})
	equal(t, "state", second.Keep().State, fsguard.Kept)
	equal(t, "a file operation", b.write("three", "3").Changed, list("three"))
	b.holds(files{"three": "3"})
	equal(t, "the next command", b.run("true").Changed, list("one", "two"))
}

func TestAReaderDoesNotOverlap(t *testing.T) {
	b := newBench(t, nil)
	slow, _ := b.start("echo half > f")
	equal(t, "the reader", b.run("cat f"), fsguard.Outcome{})
	equal(t, "state", must(slow.SetAside("timeout")).State, fsguard.SetAside)
	b.holds(files{})
}

func TestOnlyABackgroundWriterOverlaps(t *testing.T) {
	b := newBench(t, nil, func(b *bench) { b.config.Background = func() bool { return true } })
	b.background("until test -e $ROOT/go; do sleep 0.01; done; touch log $ROOT/wrote; sleep 600")
	command, _ := b.start("echo > f")
	equal(t, "beside an idle process", must(command.SetAside("timeout")).State, fsguard.SetAside)
	command, _ = b.start("echo > f; touch $ROOT/go")
	b.awaitFile("wrote")
	equal(t, "beside a writer", must(command.SetAside("timeout")).State, fsguard.Kept)
}

func TestBackgroundWriterIsCommittedAndGoesOn(t *testing.T) {
	b := newBench(t, nil)
	b.background("exec 3> log; echo one >&3; until test -e $ROOT/go; do sleep 0.01; done; echo two >&3; sleep 600")
	logIs := func(want string) {
		testenv.Eventually(t, "the folder has "+want, func() bool {
			content, _ := os.ReadFile(b.folder + "/log")
			return string(content) == want
		})
	}
	logIs("one\n")
	b.awaitEvent("the commit is reported", func(e fsguard.Event) bool { return e.Background != nil && e.Background.Commit != "" })
	b.owner("ln log ../first; touch $ROOT/go")
	logIs("one\ntwo\n")
	equal(t, "the inode that was committed first", b.owner("cat ../first"), "one\n")
}

func TestBackgroundCommitWaitsOutACommand(t *testing.T) {
	b := newBench(t, nil)
	b.mount()
	b.shellIn(b.mountPoint, "touch f")
	command := b.Begin(noLabel)
	testenv.Eventually(t, "the timer has fired", func() bool { return !fsguard.AwaitingQuiet(b.Workspace) })
	command.Keep()
	b.awaitFile("disk/folder/f")
}

func TestMappedWritesAreCommitted(t *testing.T) {
	testenv.Need(t, "python3")
	b := newBench(t, nil)
	b.mount()
	command := b.Begin(noLabel)
	b.background(`python3 -c '
import mmap, os, time
fd = os.open("shared", os.O_RDWR | os.O_CREAT)
os.ftruncate(fd, 5)
mapped = mmap.mmap(fd, 5)
for word in "first", "again":
    mapped[:] = word.encode()
    open(os.environ["ROOT"] + "/" + word, "w").close()
    while word == "again" or not os.path.exists(os.environ["ROOT"] + "/go"):
        time.sleep(0.01)'`)
	b.awaitFile("first")
	must(command.Commit())
	b.holds(files{"shared": "first"})
	command, _ = b.start("touch $ROOT/go")
	b.awaitFile("again")
	must(command.Commit())
	b.holds(files{"shared": "again"})
}

func TestAutoMergesOrKeepsBothVersions(t *testing.T) {
	b := newBench(t, files{"merged": "a\n1\n2\n3\nz\n", "clash": "base\n"})
	outcome := b.run(`sed -i s/a/A/ merged; echo agent > clash; sed -i s/z/Z/ $FOLDER/merged; echo owner > $FOLDER/clash`)
	equal(t, "conflicts", outcome.Conflicts, list("clash"))
	b.expect("cat merged clash", "A\n1\n2\n3\nZ\nagent\n")
	kept := b.hasChanges("conflict modified clash")
	if diff := must(b.Owner().Diff(kept)); !strings.Contains(diff, "-agent\n+owner\n") {
		t.Fatal(diff)
	}
	b.applyAll()
	b.expect("cat clash", "owner\n")
	b.hasChanges()
}

// ownerSaves waits out the tick by which a file's time may lag the command's start.
const ownerSaves = "sleep 0.03; echo owner > $FOLDER/%s; "

func TestASaveBetweenReadAndWriteIsAConflict(t *testing.T) {
	for name, write := range map[string]string{
		"truncated": `echo "$text!" > f`, "in place": `echo "$text!!" 1<> f`,
		"renamed over": `echo "$text!" > new; mv new f`, "made again": `rm f; echo "$text!" > f`,
	} {
		for how, save := range map[string]string{"write": fmt.Sprintf(ownerSaves, "f"), "rename": fmt.Sprintf(ownerSaves, "t") + "mv $FOLDER/t $FOLDER/f; "} {
			t.Run(name+" after a "+how, func(t *testing.T) {
				b := newBench(t, files{"f": "base\n"})
				command, _ := b.start("cat f > $ROOT/text; " + save)
				b.Refresh()
				b.shellIn(b.mountPoint, "text=$(cat $ROOT/text); "+write)
				equal(t, "conflicts", must(command.Commit()).Conflicts, list("f"))
				_, kept, err := b.Owner().Contents(b.hasChanges("conflict modified f")[0])
				check(t, err)
				equal(t, "the copy", string(kept), "owner\n")
			})
		}
	}
}

func TestASaveThatTheCommandKeepsOrReadsIsNoConflict(t *testing.T) {
	b := newBench(t, files{"read": "1\n", "appended": "2\n", "moved": "3\n", "earlier": "4\n"})
	b.mount()
	b.save("earlier", "owner\n")
	script := "cat *; "
	for _, name := range list("read", "appended", "moved") {
		script += fmt.Sprintf(ownerSaves, name)
	}
	command, _ := b.start(script)
	b.write("own", "a file operation")
	b.Refresh()
	b.shellIn(b.mountPoint, "sed -i s/o/O/ read; echo more >> appended; mv moved there; echo -n 5 > earlier; echo -n 6 > own")
	equal(t, "conflicts", must(command.Commit()).Conflicts, nil)
	b.holds(files{"read": "Owner\n", "appended": "owner\nmore\n", "there": "owner\n", "earlier": "5", "own": "6"})
}

func TestSessionsSeeOnlyCommittedWork(t *testing.T) {
	b := newBench(t, files{"private": "CANARY"}, review)
	other := benchAt(t, b.root)
	other.config.Session, other.config.StateDir, other.mountPoint = "other", b.root+"/state/other", b.root+"/other"
	withRules("develop", "none:private")(other)
	other.open()
	t.Cleanup(other.close)

	b.run("echo -n 1 > f; echo more >> private")
	other.expect("ls", "")
	commit := b.applyAll().Commit
	other.expect("ls; cat f", "f\n1")

	agent := other.Agent()
	equal(t, "another session's commits", must(agent.Commits(0)), nil)
	fails(t, errOf(agent.Undo(fsguard.Selection{Commit: commit})), os.ErrNotExist)
	equal(t, "their diff", must(agent.Diff(must(other.Owner().Commits(0))[0].Changes)), "")
}

// TestWritersCommitsAndTheOwnerAtOnce is for the race detector, and for deadlocks
// between requests and notifications.
func TestWritersCommitsAndTheOwnerAtOnce(t *testing.T) {
	b := newBench(t, files{"d/owner": ""})
	w := &watcher{b: b, dir: "."}
	w.now()
	b.background(`exec 3>> d/log
		for i in {1..50}; do echo $i >&3; echo $i > d/t; mv d/t d/last; mkdir d/m; mv d/m d/n; ls -l d; rmdir d/n; done > /dev/null 2>&1
		touch $ROOT/done`)
	deadline := time.Now().Add(testenv.Patience)
	for i := 0; errOf(os.Stat(b.root+"/done")) != nil; i++ {
		if time.Now().After(deadline) {
			t.Fatal("the writer has stopped")
		}
		b.save("d/owner", fmt.Sprint(i))
		b.write("d/agent", fmt.Sprint(i))
		outcome := must(b.Begin(noLabel).Commit())
		equal(t, "conflicts", outcome.Conflicts, nil)
		w.now()
	}
	b.run("true")
	equal(t, "the folder", b.owner("ls d; cat d/last; seq 50 | cmp - d/log"), "agent\nlast\nlog\nowner\n50\n")
	b.expect(describeTree, b.owner(describeTree))
}
