//go:build linux

package daemon_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/towline-dev/towline/daemon"
	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/internal/testkit/testenv"
)

// watcherScript logs the events of each path that it is given, as "PATH EVENT NAME".
const watcherScript = `
import ctypes, os, struct, sys
NAMES = {2: "modify", 4: "attrib", 8: "close_write", 0x40: "moved_from", 0x80: "moved_to",
         0x100: "create", 0x200: "delete", 0x400: "delete_self", 0x800: "move_self"}
libc = ctypes.CDLL(None)
fd = libc.inotify_init()
paths = {libc.inotify_add_watch(fd, path.encode(), sum(NAMES)): path for path in sys.argv[1:]}
assert -1 not in paths
log = open("/tmp/events", "w", buffering=1)
print("ready", file=log)
while data := os.read(fd, 1 << 16):
    while data:
        watch, mask, _, size = struct.unpack_from("iIII", data)
        name, data = data[16:16 + size].rstrip(b"\0").decode(), data[16 + size:]
        slash = "/" if name and mask & 0x40000000 else ""
        if mask & 0xfff:
            print(f"{paths[watch]} {NAMES[mask & 0xfff]} {name}{slash}".strip(), file=log)
`

// watched is a daemon in whose sandbox a process logs inotify's events.
type watched struct {
	*rig
	// seen counts the lines of the log that have been checked.
	seen, marks int
}

func watch(t *testing.T, config daemon.Config, paths string) *watched {
	t.Helper()
	testenv.Need(t, "python3")
	r := start(t, config, map[string]string{
		"watch.py": watcherScript, "src/a": "one", "src/b": "one", "src/sub/c": "one", "marks/.keep": "",
	})
	r.ok(fmt.Sprintf(`{"type":"proc.start","cmd":"python3 watch.py marks %s"}`, paths))
	w := &watched{rig: r}
	w.until("ready")
	return w
}

// until returns the new lines of the log that come before one.
func (w *watched) until(line string) []string {
	w.t.Helper()
	var lines []string
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		logs, _ := filepath.Glob(w.config.StateDir + "/*/*/sessions/*/sandbox/tmp/events")
		if len(logs) == 0 {
			continue
		}
		text, _ := os.ReadFile(logs[0])
		lines = strings.Split(string(text), "\n")[w.seen:]
		if at := slices.Index(lines, line); at >= 0 {
			w.seen += at + 1
			return lines[:at]
		}
	}
	w.t.Fatalf("no %q among %q", line, lines[:min(len(lines), 50)])
	return nil
}

// events returns those since the last call. Changes that are noticed together may be echoed in any
// order, so it takes a second mark, made after the first was heard, to be sure of coming after them all.
func (w *watched) events() (lines []string) {
	w.t.Helper()
	for range 2 {
		w.marks++
		w.owner(fmt.Sprint("mkdir marks/", w.marks))
		lines = append(lines, w.until(fmt.Sprintf("marks create %d/", w.marks))...)
	}
	return lines
}

// hears checks which events have come, however often and in whatever order.
func (w *watched) hears(want ...string) {
	w.t.Helper()
	got := slices.Compact(slices.Sorted(slices.Values(w.events())))
	slices.Sort(want)
	if !slices.Equal(got, want) {
		w.t.Errorf("got  %q\nwant %q", got, want)
	}
}

// hearsAmong is hears for a change whose other events depend on how it is split into batches.
func (w *watched) hearsAmong(want ...string) {
	w.t.Helper()
	got := w.events()
	for _, line := range want {
		if !slices.Contains(got, line) {
			w.t.Errorf("no %q among %q", line, got[:min(len(got), 50)])
		}
	}
}

func (w *watched) owner(script string) {
	w.t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = w.config.Folder
	if output, err := cmd.CombinedOutput(); err != nil {
		w.t.Fatalf("%s: %v: %s", script, err, output)
	}
}

func (w *watched) sh(script string) {
	w.t.Helper()
	w.ok(fmt.Sprintf(`{"type":"shell.exec","cmd":%q}`, "set -e; "+script+"; touch /tmp/finished"))
	finished, _ := filepath.Glob(w.config.StateDir + "/*/*/sessions/*/sandbox/tmp/finished")
	if len(finished) == 0 || os.Remove(finished[0]) != nil {
		w.t.Fatalf("%s failed", script)
	}
}

func TestWatchersHearFileOperations(t *testing.T) {
	for name, config := range map[string]daemon.Config{"auto": {}, "review": {Commit: daemon.CommitReview}} {
		t.Run(name, func(t *testing.T) {
			w := watch(t, config, "src src/a /workspace/src/b src/sub")
			for _, text := range []string{"two", "three"} {
				w.ok(`{"type":"fs.write","path":"src/a","content":"` + text + `"}`)
				w.hears("src modify a", "src close_write a", "src/a modify", "src/a close_write")
			}
			w.sh("echo more >>src/a")
			w.hears("src modify a", "src close_write a", "src/a modify", "src/a close_write")
			w.ok(`{"type":"fs.write","path":"src/new","content":"one"}`)
			w.hears("src create new", "src modify new", "src close_write new")
			w.ok(`{"type":"fs.write","path":"src/deep/er/file","content":"one"}`)
			w.hears("src create deep/")
			w.ok(`{"type":"fs.rename","path":"src/b","to":"src/sub/b"}`)
			w.hears("src moved_from b", "src/sub moved_to b", "/workspace/src/b move_self")
			w.ok(`{"type":"fs.remove","path":"src/a"}`)
			w.hears("src delete a", "src/a attrib", "src/a delete_self")
			w.ok(`{"type":"fs.rename","path":"src/sub","to":"src/deep/moved"}`)
			w.hears("src moved_from sub/", "src/sub move_self")
			w.ok(`{"type":"fs.remove","path":"src/deep","recursive":true}`)
			w.hearsAmong("src/sub delete b", "src/sub delete c", "src/sub delete_self", "src delete deep/",
				"/workspace/src/b delete_self")
			w.sh(`test "$(ls src)" = new`)
		})
	}
}

func TestWatchersHearTheOwner(t *testing.T) {
	w := watch(t, daemon.Config{}, "src src/a src/b src/sub")
	w.owner("echo two >>src/a")
	w.hears("src modify a", "src close_write a", "src/a modify", "src/a close_write")
	w.owner("chmod +x src/a")
	w.hears("src attrib a", "src/a attrib")
	w.owner("echo one >src/new; ln -s a src/link")
	w.hears("src create new", "src modify new", "src close_write new", "src create link")
	w.owner("echo two >src/.b.tmp; mv src/.b.tmp src/b")
	w.hearsAmong("src moved_from .b.tmp", "src moved_to b", "src/b delete_self")
	w.owner("mv src/a src/sub/a")
	w.hears("src moved_from a", "src/sub moved_to a", "src/a move_self")
	w.owner("mv src/sub src/moved")
	w.hears("src moved_from sub/", "src moved_to moved/", "src/sub move_self")
	w.owner("echo three >>src/moved/a")
	w.hears("src/sub modify a", "src/sub close_write a", "src/a modify", "src/a close_write")
	w.owner("rm -r src/moved")
	w.hearsAmong("src/sub delete a", "src/sub delete c", "src/a delete_self", "src/sub delete_self",
		"src delete moved/")
	w.owner("rm src/new; mkdir src/new")
	w.hears("src delete new", "src create new/")
	w.sh(`test "$(echo $(ls -F src; cat src/b))" = "b link@ new/ two"`)
}

func TestWatchersHearACommandOnce(t *testing.T) {
	w := watch(t, daemon.Config{}, "src")
	w.sh("echo two >>src/a; mkdir src/d; echo one >src/d/e; rm src/b; mv src/sub src/moved")
	equal(t, "events", strings.Join(w.events(), ", "),
		"src modify a, src close_write a, src create d/, src delete b, src moved_from sub/, src moved_to moved/")
}

func TestWatchersHearNoHiddenName(t *testing.T) {
	w := watch(t, daemon.Config{}, "src")
	w.owner("echo secret >src/.env; echo more >>src/.env; mv src/.env src/.env.local; rm src/.env.local")
	w.hears()
	w.owner("mv src/a src/.env")
	w.hears("src delete a")
	w.owner("mv src/.env src/shown")
	w.hears("src create shown", "src modify shown", "src close_write shown")
}

func TestWatchersHearOfDirectoriesThatTheyCannotWrite(t *testing.T) {
	w := watch(t, daemon.Config{}, "src")
	w.owner("chmod 444 src/a; chmod 555 src")
	t.Cleanup(func() { w.owner("chmod 755 src") })
	w.events()
	w.owner("chmod 755 src; mkdir src/d; rm src/b; chmod 555 src")
	w.hearsAmong("src create d/", "src delete b")
	w.sh("test ! -w src; test ! -w src/a")
}

func TestWatchersHearTheOwnersDecisions(t *testing.T) {
	w := watch(t, daemon.Config{Commit: daemon.CommitReview}, "src src/a")
	edit := []string{"src modify a", "src close_write a", "src/a modify", "src/a close_write"}
	decide := func(do func([]fsguard.Change) error) {
		t.Helper()
		w.events()
		changes, err := w.Workspace().Owner().Changes()
		if err == nil {
			err = do(changes)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	apply := func(changes []fsguard.Change) error {
		_, err := w.Apply(changes)
		return err
	}

	w.sh("echo two >src/a; echo one >src/new; rm src/b")
	decide(w.Discard)
	w.hears(append(edit, "src delete new", "src create b", "src modify b", "src close_write b")...)
	w.sh("echo two >src/a")
	decide(apply)
	w.hears() // the sandbox has had it all along
	decide(func([]fsguard.Change) error {
		_, err := w.Undo(fsguard.Selection{})
		return err
	})
	w.hears(edit...)
}

func TestWatchersHearASetAside(t *testing.T) {
	w := watch(t, daemon.Config{}, "src")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var command sync.WaitGroup
	command.Go(func() { w.send(ctx, `{"type":"shell.exec","cmd":"mkdir src/new; sleep 600"}`) })
	w.until("src create new/")
	cancel()
	command.Wait()
	w.hears("src delete new/")
}

func TestEchoesChangeNothing(t *testing.T) {
	w := watch(t, daemon.Config{Commit: daemon.CommitReview}, "src")
	w.owner("echo two >src/a; rm src/b; mkdir src/d; mv src/sub src/moved; touch -d 2001-01-01 src/a")
	w.hearsAmong("src modify a", "src delete b", "src create d/", "src moved_to moved/")
	w.hears()
	changes, err := w.Workspace().Owner().Changes()
	if err != nil || len(changes) > 0 {
		t.Errorf("changes: %v, %v", changes, err)
	}
	w.sh(`test "$(date -r src/a +%Y)" = 2001`)
}

func TestWatchersOutlastAPause(t *testing.T) {
	w := watch(t, daemon.Config{}, "src")
	if err := w.Pause(); err != nil {
		t.Fatal(err)
	}
	w.owner("rm src/b")
	if err := w.Resume(); err != nil {
		t.Fatal(err)
	}
	w.hears("src delete b")
}

// A command that does what an echo does, at the same names and time, is still taken at its word.
func TestNoWriteIsTakenForAnEcho(t *testing.T) {
	w := watch(t, daemon.Config{}, "src")
	var owner sync.WaitGroup
	owner.Go(func() { w.owner("for i in $(seq 300); do echo $i >src/o$i; rm src/o$i; done") })
	w.sh("for i in $(seq 300); do echo $i >src/t$i; mv src/t$i src/c$i; done; rm src/a")
	owner.Wait()
	w.events()
	w.owner(`test "$(cat src/c* | sort -n)" = "$(seq 300)"; test "$(ls src | wc -l)" = 302`)
	w.sh(`test "$(ls src | wc -l)" = 302; for i in $(seq 300); do test ! -e src/o$i; done`)
}

func TestWatchersHearOfADirectoryMadeAgain(t *testing.T) {
	w := watch(t, daemon.Config{Commit: daemon.CommitReview}, "src src/sub")
	w.ok(`{"type":"fs.remove","path":"src/sub","recursive":true}`)
	w.ok(`{"type":"fs.mkdir","path":"src/sub"}`)
	w.hearsAmong("src/sub delete_self", "src delete sub/", "src create sub/")

	// The same, with the deletion told first.
	w.ok(`{"type":"fs.remove","path":"src/sub"}`)
	w.hearsAmong("src delete sub/")
	w.ok(`{"type":"fs.mkdir","path":"src/sub"}`)
	w.hearsAmong("src create sub/")
}

// The rename makes the kernel forget the directories above the file, as a lack of memory does.
func TestWatchersKeepAFileWhoseDirectoryIsForgotten(t *testing.T) {
	w := watch(t, daemon.Config{}, "src/sub/c")
	w.ok(`{"type":"fs.rename","path":"src","to":"moved"}`)
	w.hears()
	w.sh("echo two >>moved/sub/c")
	w.hears("src/sub/c modify", "src/sub/c close_write")
}
