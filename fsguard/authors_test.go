//go:build linux

package fsguard_test

import (
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/internal/testkit/testenv"
)

var lastMark atomic.Uint64

// author is a command or a background process whose scripts carry a mark.
type author struct {
	*fsguard.Command
	b    *bench
	mark uint64
}

// begin starts a command whose task and summary are name.
func (b *bench) begin(name string) author {
	b.mount()
	a := author{b.Begin(fsguard.Label{Task: name, Summary: name}), b, lastMark.Add(1)}
	a.Starting()(a.mark)
	return a
}

func (b *bench) process(name string) author {
	b.mount()
	a := author{nil, b, lastMark.Add(1)}
	b.StartingBackground(fsguard.Label{Task: name, Summary: name})(a.mark)
	return a
}

func (a author) marked(script string) string { return fmt.Sprintf("ulimit -x %d; %s", a.mark, script) }

func (a author) do(script string) author {
	a.b.t.Helper()
	a.b.shellIn(a.b.mountPoint, a.marked(script))
	return a
}

func (a author) exits(want, note string) {
	a.b.t.Helper()
	wantOutcome(a.b.t, must(a.Commit()), want, note)
}

func (a author) timesOut(want, note string) {
	a.b.t.Helper()
	wantOutcome(a.b.t, must(a.SetAside("timeout")), want, note)
}

// wantOutcome checks the state and paths, and that the notes hold a text, or for "", are empty.
func wantOutcome(t testing.TB, outcome fsguard.Outcome, want, note string) {
	t.Helper()
	equal(t, "the outcome", strings.TrimSpace(fmt.Sprint(outcome.State, " ", strings.Join(outcome.Changed, " "))), want)
	if notes := strings.Join(outcome.Notes, " "); !strings.Contains(notes, note) || note == "" && notes != "" {
		t.Fatalf("the notes are %q, want %q", notes, note)
	}
}

func TestAPathThatTwoCommandsChangedHasOneFate(t *testing.T) {
	both := func(t *testing.T) (b *bench, slow, quick author) {
		b = newBench(t, files{"f": "0"})
		return b, b.begin("slow").do("echo -n 1 >> f; echo -n s > s"), b.begin("quick").do("echo -n 2 >> f")
	}
	t.Run("both exit", func(t *testing.T) {
		b, slow, quick := both(t)
		quick.do("echo -n q > q").exits("committed q", `"f" belong together with those of "slow", which is still running`)
		b.holds(files{"f": "0", "q": "q"})
		slow.exits("committed f s", `those of "quick", so they landed together`)
		b.holds(files{"f": "012", "q": "q", "s": "s"})
	})
	t.Run("the last is stopped", func(t *testing.T) {
		b, slow, quick := both(t)
		quick.exits("kept f", "still running")
		slow.timesOut("set_aside f s", `those of "quick", so they are set aside together`)
		b.shows(files{"f": "0"})
	})
	t.Run("the first is stopped", func(t *testing.T) {
		b, slow, quick := both(t)
		slow.timesOut("set_aside s", "set aside when it ends")
		quick.do("test $(cat f) = 012").exits("set_aside f", `"slow", which was stopped`)
		b.shows(files{"f": "0"})
		b.applyAll()
		b.holds(files{"f": "012", "s": "s"})
	})
}

func TestWorkThatNeedsAnothersWaitsForIt(t *testing.T) {
	before := files{"d/a": "a", "d/b": "b", "x": "x", ".git/HEAD": "h", "app.db": ""}
	for name, test := range map[string]struct{ slow, quick, kept string }{
		"a renamed directory":     {"mv d e", "touch e/new", "e/new"},
		"a renamed file":          {"echo half > new", "mv new x", "x"},
		"a link":                  {"echo half > new", "ln new link", "link"},
		"an emptied directory":    {"rm d/a", "rm -r d", "d/b"},
		"a file made a directory": {"rm x; mkdir x", "touch x/new", "x/new"},
		"a repository":            {"touch .git/one", "touch .git/two", ".git/two"},
		"a database":              {"echo > app.db-wal", "echo > app.db", "app.db"},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, before)
			slow := b.begin("slow").do(test.slow)
			b.begin("quick").do(test.quick).exits("kept "+test.kept, "still running")
			b.holds(before)
			must(slow.SetAside("timeout"))
			b.begin("next").do("mkdir next").exits("committed next", "")
			b.shows(before)
			b.holds(before)
		})
	}
}

func TestARenameWaitsWholeForWhoeverWritesToItsNewName(t *testing.T) {
	b := newBench(t, files{"old": "x"})
	mover := b.begin("mover").do("mv old new")
	writer := b.begin("writer").do("echo -n y >> new")
	mover.exits("kept new old", "still running")
	b.holds(files{"old": "x"})
	writer.exits("committed new old", "landed together")
}

func TestANewDirectoryGoesWithWhoeverNeedsIt(t *testing.T) {
	b := newBench(t, nil)
	maker := b.begin("maker").do("mkdir d")
	b.begin("user").do("touch d/f").exits("committed d/f", "")
	maker.exits("committed d", "went with that request's changes")

	maker = b.begin("maker").do("mkdir -m 700 e; touch e/half")
	user := b.begin("user").do("touch e/f")
	maker.timesOut("set_aside e/half", "")
	user.exits("committed e/f", "")
	equal(t, "the directory", b.owner("stat -c %a e; ls e"), "700\nf\n")
}

func TestAChangeThatTheOwnerMadeTooIsStillReported(t *testing.T) {
	b := newBench(t, nil)
	b.begin("twin").do("echo same | tee f $FOLDER/f").exits("committed f", "already held")
}

func TestFileOperationsBesideACommand(t *testing.T) {
	b := newBench(t, files{"edited": "0", "replaced": "0"})
	slow := b.begin("slow").do("echo -n half | tee edited replaced own")
	wantOutcome(t, b.write("other", "o"), "committed other", "")
	wantOutcome(t, b.write("replaced", "whole"), "committed replaced", "")
	edit := func(old []byte) ([]byte, error) { return append(old, '!'), nil }
	wantOutcome(t, must(b.Edit(noLabel, "edited", edit)), "kept edited", "still running")
	slow.timesOut("set_aside edited own", `replaced "replaced"`)
	b.shows(files{"edited": "0", "replaced": "whole", "other": "o"})
}

func TestOverlappingCommandsInReviewMode(t *testing.T) {
	b := newBench(t, nil, review)
	b.begin("first").do("echo -n 1 | tee a b c").exits("pending a b c", "")
	slow := b.begin("slow").do("echo -n half >> a; rm c")
	b.begin("quick").do("echo -n 2 >> b").exits("pending b", "")
	slow.timesOut("set_aside a", "")
	b.restart()
	b.shows(files{"a": "1", "b": "12", "c": "1"})
	changes, _ := b.changes()
	must(b.Apply(fsguard.Under(changes, "c")))
	equal(t, "the commit's task", must(b.Owner().Commits(1))[0].Task, "first")
}

func TestAHeldPathIsReportedByItsAuthorAlone(t *testing.T) {
	b := newBench(t, nil)
	holder := b.begin("holder").do("echo -n 1 > .mcp.json")
	equal(t, "another's", must(b.begin("other").do("touch f").Commit()).Held, nil)
	equal(t, "its own", must(holder.Commit()).Held, list(".mcp.json"))
	b.begin("slow").do("echo -n 2 >> .mcp.json").timesOut("set_aside .mcp.json", "")
	b.shows(files{"f": "", ".mcp.json": "1"})
}

func TestChangesThatWaitedForALockLandUnderTheirAuthorsName(t *testing.T) {
	b := newBench(t, files{".git/HEAD": "h"})
	b.begin("first").do("touch .git/one .git/index.lock").exits("kept", "lock files")
	b.begin("second").do("rm .git/index.lock").exits("", "")
	b.holds(files{".git/HEAD": "h", ".git/one": ""})
	equal(t, "the commit's task", must(b.Owner().Commits(1))[0].Task, "first")
}

func TestChangesThatWaitedForAServersLockStayTheRequests(t *testing.T) {
	b := newBench(t, files{".git/HEAD": "h"})
	server := b.process("server").do("touch .git/index.lock")
	b.begin("request").do("touch .git/one").exits("kept", "lock files")
	server.do("rm .git/index.lock")
	b.awaitFile("disk/folder/.git/one")
	equal(t, "the commit's task", must(b.Owner().Commits(1))[0].Task, "request")
}

func TestAServerKeepsItsLogWhenACommandThatWroteToItIsStopped(t *testing.T) {
	b := newBench(t, nil)
	server := b.process("server")
	slow := b.begin("slow").do("echo -n 1 >> log; touch half")
	server.do("echo -n 2 >> log")
	slow.timesOut("set_aside half", `"server", which is still writing`)
	b.awaitFile("disk/folder/log")
	b.holds(files{"log": "12"})
}

func TestAGrowingFileLandsNowAndThen(t *testing.T) {
	for pause, most := range map[time.Duration]int{50 * time.Millisecond: 65, time.Second: 70} {
		if landings := fsguard.LandingsOfALog(pause, time.Hour); landings < 55 || landings > most {
			t.Errorf("a line every %v landed %d times in an hour", pause, landings)
		}
	}
}

func TestThreadsAndMappingsBelongToTheirProcess(t *testing.T) {
	testenv.Need(t, "python3")
	b := newBench(t, nil)
	mapper := b.begin("mapper")
	b.background(mapper.marked(`python3 -c '
import mmap, os, threading, time
thread = threading.Thread(target=lambda: open("threaded", "w").close())
thread.start()
thread.join()
fd = os.open("mapped", os.O_RDWR | os.O_CREAT)
os.ftruncate(fd, 5)
mapped = mmap.mmap(fd, 5)
mapped[:] = b"dirty"
open(os.environ["ROOT"] + "/wrote", "w").close()
time.sleep(600)'`))
	b.awaitFile("wrote")
	b.begin("other").exits("", "")
	mapper.exits("committed mapped threaded", "")
	b.holds(files{"mapped": "dirty", "threaded": ""})
}

func TestAProcessThatWritesBeforeItsMarkIsKnownWaits(t *testing.T) {
	b := newBench(t, nil)
	other := b.begin("other")
	early := author{b.Begin(noLabel), b, lastMark.Add(1)}
	started := early.Starting()
	b.background(early.marked("touch $ROOT/running f $ROOT/wrote"))
	b.awaitFile("running")
	time.Sleep(50 * time.Millisecond) // for the write to arrive; the test holds either way
	started(early.mark)
	b.awaitFile("wrote")
	other.exits("", "")
	early.exits("committed f", "")
}

func TestACrashSetsEachCommandAsideByItself(t *testing.T) {
	b := newBench(t, nil, review)
	b.begin("done").do("echo -n 0 | tee a done").exits("pending a done", "")
	b.begin("one").do("echo -n 1 >> a")
	b.begin("two").do("touch b")
	b.process("server").do("touch log")
	b.restart()
	b.shows(files{"a": "0", "done": "0", "log": ""})
	changes := b.hasChanges("pending added a", "pending added done", "pending added log", "set_aside added a", "set_aside added b")
	must(b.Apply(changes[4:]))
	equal(t, "the task", must(b.Owner().Commits(1))[0].Task, "two")
	equal(t, "one group", changes[3].Group == changes[4].Group, false)
}

func TestAnAppendFollowsAFileThatAnotherSessionReplaced(t *testing.T) {
	b := newBench(t, files{"log": "0\n"})
	other := benchAt(t, b.root)
	other.config.Session, other.config.StateDir, other.mountPoint = "other", b.root+"/state/other", b.root+"/other"
	other.open()
	t.Cleanup(other.close)

	slow := b.begin("slow")
	b.background(slow.marked("exec 3>> log; touch $ROOT/open; until test -e $ROOT/go; do sleep 0.01; done; " +
		"echo 2 >&3 || true; echo 3 >&3 || true; touch $ROOT/wrote"))
	b.awaitFile("open")
	other.run("echo 1 >> log")
	check(t, os.WriteFile(b.root+"/go", nil, 0o600))
	b.awaitFile("wrote")
	slow.exits("committed log", "")
	b.expect("cat log", "0\n1\n2\n3\n")
}

func TestASharedFileThatIsHiddenAndRemovedDuringARestartStaysHidden(t *testing.T) {
	b := newBench(t, files{"tool": "harmless"})
	command, _ := b.start("mv tool moved")
	command.Keep()
	b.close()
	b.owner(hide("tool") + "cp .env t; mv t .env")
	b.open()
	b.secretStandsAlone(t)
}
