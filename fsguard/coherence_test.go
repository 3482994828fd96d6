//go:build linux

package fsguard_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/internal/testkit/testenv"
)

// limitInotify lowers a limit for the tests' user namespace, and so for every test
// that runs at the same time.
func limitInotify(t *testing.T, name, value string) {
	needNamespace(t)
	path := "/proc/sys/user/max_inotify_" + name
	before := must(os.ReadFile(path))
	if err := os.WriteFile(path, []byte(value), 0); err != nil {
		t.Skipf("the limit cannot be lowered here: %v", err)
	}
	t.Cleanup(func() { check(t, os.WriteFile(path, before, 0)) })
}

var ownerEdits = list(
	"echo 2 > d/f", "echo 3 > t; mv t d/f", "chmod 700 d/f d", "touch d/missing", "rm d/missing", "mv d e", "mkdir d; echo 4 > d/f",
	"mv d x; mv e d; mv x e", "rm -r d; mkdir -p d/s; echo 5 > d/s/f", "echo 6 > d/s/f", "rm -r d; ln -s e d", "ln -sfn other d", "rm d; echo 7 > d",
)

func TestOwnersEditsAreSeenByTheNextCommand(t *testing.T) {
	for _, limit := range list("", "watches", "instances") {
		t.Run("out of "+limit, func(t *testing.T) {
			if limit != "" {
				limitInotify(t, limit, map[string]string{"watches": "1", "instances": "0"}[limit])
			}
			b := newBench(t, files{"d/f": "1\n"})
			const look = describeTree + "; ls d/missing e 2>&1 || true"
			b.run(look)
			for _, edit := range ownerEdits {
				b.owner(edit)
				b.expect(look, b.owner(look))
			}
			if limit != "" {
				b.awaitWarning("run out of watches")
			}
		})
	}
}

func TestOwnersEditsAreSeenInWhatACommitMade(t *testing.T) {
	b := newBench(t, nil)
	b.run("mkdir -p d/s; echo 1 > d/s/f; cat d/s/f; test ! -e d/s/new; mkdir a; echo 1 > a/f; mv a b")
	b.owner("echo 2 | tee d/s/f d/s/new b/f")
	b.expect("cat d/s/f d/s/new b/f", "2\n2\n2\n")
}

func TestExclusiveNeedsNoInotify(t *testing.T) {
	b := newBench(t, files{"f": "1"}, exclusive)
	w := &watcher{b: b, dir: "."}
	w.sees()
	b.expect("echo -n 22 > f; cat f", "22")
	w.sees("modified f")
	must(b.Owner().Undo(fsguard.Selection{}))
	w.sees("modified f")
	command, _ := b.start("mkdir d; echo -n n > d/n")
	must(command.SetAside("timeout"))
	b.expect("cat f; test ! -e d", "1")
	w.now()
	b.applyAll()
	w.sees("added d", "added d/n")
	b.expect("cat d/n", "n")
	for _, fd := range must(os.ReadDir("/proc/self/fd")) {
		if target, _ := os.Readlink("/proc/self/fd/" + fd.Name()); strings.Contains(target, "inotify") {
			t.Fatal("an inotify instance is open")
		}
	}
}

func TestOverflowIsSlowerNotStale(t *testing.T) {
	var queue int
	must(fmt.Sscan(string(must(os.ReadFile("/proc/sys/fs/inotify/max_queued_events"))), &queue))
	if queue > 1<<17 {
		t.Skip("inotify's queue is too long to fill")
	}
	b := newBench(t, files{"d/f": "1", "a": "", "b": ""})
	b.expect("cat d/f; test ! -e d/new", "1")
	fsguard.StallEvents(b.Workspace, func() {
		for i := range 2 * queue {
			check(t, os.Chmod(b.folder+list("/a", "/b")[i%2], 0o644))
		}
		b.save("d/f", "22")
		b.save("d/new", "3")
	})
	b.expect("cat d/f d/new", "223")
	b.awaitWarning("faster than inotify")
}

func TestARunningProcessSeesEditsAndKeepsWhatItOpened(t *testing.T) {
	b := newBench(t, files{"f": "old\nrest\n"})
	b.background(`exec 3< f; read -r <&3; touch $ROOT/opened; until grep -qs new f; do sleep 0.01; done; cat <&3 > $ROOT/t; mv $ROOT/t $ROOT/read`)
	b.awaitFile("opened")
	b.owner("echo 'new content' > t; mv t f")
	b.awaitFile("read")
	equal(t, "the old descriptor", b.owner("cat $ROOT/read"), "rest\n")
}

func TestAFailedReadIsNotTheEndOfTheFile(t *testing.T) {
	b := newBench(t, files{"f": "never read"})
	b.expect(`exec 3< f; echo new > $FOLDER/t; mv $FOLDER/t $FOLDER/f; if head -c 5 <&3 2> /dev/null; then echo read; fi`, "")
}

func TestInodeNumbers(t *testing.T) {
	for name, option := range map[string]option{"one filesystem": func(*bench) {}, "two": onTmpfs("state", "16m")} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, files{"d/f": "1"}, option)
			b.expect("stat -c '%i %y %z' d/f", b.owner("stat -c '%i %y %z' d/f"))
			numbers := b.owner("stat -c %i d d/f")
			b.expect("echo 2 >> d/f; stat -c %i d d/f", numbers)
			b.expect("mv d e; stat -c %i e e/f", numbers)
			b.expect("touch n{1..50}; stat -c %i e e/f; find . -printf '%i\n' | sort | uniq -d", numbers)
			b.holds(regularFiles(t, b.FS()))
		})
	}
}

func TestListingSurvivesChangesWhileItIsRead(t *testing.T) {
	testenv.Need(t, "python3")
	b := newBench(t, nil)
	b.owner("mkdir d; touch d/file-{1..600}")
	b.expect(`python3 -c "
import os
for entry in os.scandir('d'): os.unlink(entry.path)"; ls d`, "")
}

func TestMountAgainLeaksNothing(t *testing.T) {
	b := newBench(t, files{"f": "1"}, review)
	descriptors := func() int { return len(must(os.ReadDir("/proc/self/fd"))) }
	b.WarnOfHistory(t.Context()) // it waits for the opening's inspection, which holds descriptors for a while
	b.run("true")
	b.unmount()
	before := descriptors()
	b.run("echo -n 2 >> f; touch n{1..300}; cat n*; rm n{1..100}")
	b.unmount()
	b.expect("cat f", "12")
	b.unmount()
	equal(t, "open descriptors", descriptors(), before)
}

// watcher follows a watch by cursor.
type watcher struct {
	b           *bench
	dir, cursor string
}

func (w *watcher) now() (lines []string) {
	w.b.t.Helper()
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	result := must(w.b.Watch(ended, w.dir, w.cursor, 0))
	w.cursor = result.Cursor
	for _, c := range result.Changes {
		lines = append(lines, fmt.Sprint(c.Kind, " ", c.Path))
	}
	return lines
}

// sees checks the changes since the last call. One write may be seen in several steps.
func (w *watcher) sees(want ...string) {
	w.b.t.Helper()
	got := slices.DeleteFunc(w.now(), func(line string) bool {
		path, modified := strings.CutPrefix(line, "modified ")
		return modified && slices.Contains(want, "added "+path)
	})
	equal(w.b.t, "the watch", slices.Compact(slices.Sorted(slices.Values(got))), want)
}

func TestWatch(t *testing.T) {
	for _, limited := range []bool{false, true} {
		t.Run(fmt.Sprint("out of watches ", limited), func(t *testing.T) {
			if limited {
				limitInotify(t, "watches", "0")
			}
			b := newBench(t, files{"d/s/f": "1", "other": "1"})
			w := &watcher{b: b, dir: "d"}
			w.sees()
			b.owner("echo 2 >> d/s/f; echo 2 >> other; echo CANARY > d/.env; mkdir -p d/n/m; touch d/n/m/f")
			w.sees("added d/n", "added d/n/m", "added d/n/m/f", "modified d/s/f")
			command, _ := b.start("echo 3 >> d/n/m/f; rm -r d/s")
			w.sees("deleted d/s", "deleted d/s/f", "modified d/n/m/f")
			must(command.Commit())
			w.sees()
			b.write("d/new/f", "x")
			w.sees("added d/new", "added d/new/f")
			b.owner("echo more >> d/new/f; mv d/n d/o")
			w.sees("added d/o", "added d/o/m", "added d/o/m/f", "deleted d/n", "deleted d/n/m", "deleted d/n/m/f", "modified d/new/f")

			ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
			defer cancel()
			time.AfterFunc(10*time.Millisecond, func() { _ = os.Remove(b.folder + "/d/o/m/f") })
			equal(t, "a wait", must(b.Watch(ctx, "d", w.cursor, 1)).Changes, []fsguard.Change{{Path: "d/o/m/f", Kind: fsguard.Deleted}})

			fails(t, errOf(b.Watch(ctx, "d", "junk", 0)), unix.EINVAL)
			fails(t, errOf(b.Watch(ctx, "d/.env", "", 0)), unix.ENOENT)
			b.restart()
			equal(t, "truncated after a restart", must(b.Watch(ctx, "d", w.cursor, 0)).Truncated, true)
		})
	}
}
