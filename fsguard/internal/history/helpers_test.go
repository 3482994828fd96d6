//go:build linux

package history

import (
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/internal/disk/beneath"
	"github.com/towline-dev/towline/internal/testkit/testenv"
)

// tester is what *testing.T and *rapid.T share.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
}

// world is a folder, its store, and a private copy for an agent to change.
type world struct {
	*Store
	t           tester
	dir, state  string
	work, bases string
	base        map[string]Identity
	seen        tree
	overLimits  bool
}

func check(t tester, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func tempDir(t tester, parent string) string {
	dir, err := os.MkdirTemp(parent, "history-test-")
	check(t, err)
	root := openRoot(t, dir)
	t.Cleanup(func() { _ = root.RemoveAll("."); os.Remove(dir) })
	return dir
}

func openRoot(t tester, dir string) *beneath.Root {
	root, err := beneath.Open(dir)
	check(t, err)
	t.Cleanup(func() { root.Close() })
	return root
}

// layouts are the ways that a store can stand to its folder.
var layouts = []string{"together", "apart", "plain rename"}

func newWorld(t tester, layout string) *world {
	parent := ""
	if layout == "apart" {
		parent = "/dev/shm"
	}
	w := openWorld(t, tempDir(t, ""), tempDir(t, parent), layout)
	if layout == "apart" && !w.apart {
		t.Fatalf("/dev/shm should be another filesystem than %s", w.dir)
	}
	return w
}

func openWorld(t tester, dir, state, layout string) *world {
	store, err := Open(openRoot(t, dir), filepath.Join(state, "history"), Options{})
	check(t, err)
	t.Cleanup(func() { store.Close() })
	store.plainRename = layout == "plain rename"
	w := &world{Store: store, t: t, dir: dir, state: state}
	store.options.OverLimits = func() { w.overLimits = true }
	return w
}

// smallDisk mounts a tmpfs of the given size.
func smallDisk(t *testing.T, size string) string {
	dir := t.TempDir()
	if err := unix.Mount("tmpfs", dir, "tmpfs", 0, "size="+size); err != nil {
		testenv.Missing(t, "mounting a tmpfs needs root: %v", err)
	}
	t.Cleanup(func() { _ = unix.Unmount(dir, unix.MNT_DETACH) })
	return dir
}

// tree describes each path as its mode, a space, and its content or target.
type tree map[string]string

func snapshot(t tester, dir string) tree {
	t.Helper()
	found := tree{}
	var walk func(rel string)
	walk = func(rel string) {
		entries, err := os.ReadDir(filepath.Join(dir, rel))
		check(t, err)
		for _, entry := range entries {
			p := filepath.Join(rel, entry.Name())
			info, err := entry.Info()
			check(t, err)
			var data []byte
			switch info.Mode().Type() {
			case 0:
				data, err = os.ReadFile(filepath.Join(dir, p))
			case fs.ModeSymlink:
				var target string
				target, err = os.Readlink(filepath.Join(dir, p))
				data = []byte(target)
			case fs.ModeDir:
				walk(p)
			}
			check(t, err)
			found[p] = fmt.Sprintf("%v %s", info.Mode(), data)
		}
	}
	walk(".")
	return found
}

func (w *world) expect(want tree) {
	w.t.Helper()
	if got := snapshot(w.t, w.dir); !maps.Equal(got, want) {
		w.t.Fatalf("the folder holds\n%q\nand should hold\n%q", got, want)
	}
}

// owner runs a script in the folder.
func (w *world) owner(script string) string {
	w.t.Helper()
	return shell(w.t, w.dir, script)
}

// agent runs a script in a fresh copy of the folder, and returns the plan that follows.
func (w *world) agent(script string) Plan {
	w.t.Helper()
	w.fork()
	shell(w.t, w.work, script)
	return w.plan()
}

func (w *world) fork() {
	w.work, w.bases = tempDir(w.t, w.state), tempDir(w.t, w.state)
	w.seen, w.base = snapshot(w.t, w.dir), map[string]Identity{}
	for p := range w.seen {
		w.base[p], _ = File{w.folder, p}.identify()
	}
	shell(w.t, w.dir, fmt.Sprintf("cp -a . %q; cp -a . %q", w.work, w.bases))
}

func (w *world) plan() Plan {
	work, bases := openRoot(w.t, w.work), openRoot(w.t, w.bases)
	now := snapshot(w.t, w.work)
	all := maps.Clone(now)
	maps.Copy(all, w.seen)
	plan := Plan{Label: Label{Session: "main"}}
	for _, p := range slices.Sorted(maps.Keys(all)) {
		if now[p] == w.seen[p] {
			continue
		}
		id, _ := File{work, p}.identify()
		change := Change{Path: p, Base: w.base[p], Mode: id.Mode, Ignored: strings.HasPrefix(p, "build/")}
		if id.isLeaf() {
			change.Source = File{work, p}
		}
		if change.Base.isRegular() {
			change.BaseContent = File{bases, p}
		}
		plan.Changes = append(plan.Changes, change)
	}
	return plan
}

func (w *world) commit(plan Plan) *Result {
	w.t.Helper()
	result, err := w.Commit(plan)
	check(w.t, err)
	w.expireIfAsked()
	return result
}

func (w *world) undo(selection Selection) *Result {
	w.t.Helper()
	result, err := w.Undo(selection, Label{})
	check(w.t, err)
	w.expireIfAsked()
	return result
}

// expireIfAsked does at once what a workspace does in the background.
func (w *world) expireIfAsked() {
	w.t.Helper()
	if w.overLimits {
		w.overLimits = false
		check(w.t, w.Expire())
	}
}

// kept returns each conflict copy as "path=content".
func (w *world) kept() []string {
	w.t.Helper()
	conflicts, err := w.Conflicts()
	check(w.t, err)
	var kept []string
	for _, conflict := range conflicts {
		reader, err := w.OpenConflict(conflict.ID)
		check(w.t, err)
		data, err := io.ReadAll(reader)
		check(w.t, err)
		reader.Close()
		kept = append(kept, conflict.Path+"="+string(data))
	}
	return kept
}

func statusOf(result *Result, path string) Status {
	for _, outcome := range result.Outcomes {
		if outcome.Path == path {
			return outcome.Status
		}
	}
	return ""
}

func equal(t tester, got, want any) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Fatalf("got %q, want %q", fmt.Sprint(got), fmt.Sprint(want))
	}
}

func shell(t tester, dir, script string) string {
	t.Helper()
	cmd := exec.Command("sh", "-ec", "umask 022\n"+script)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1",
		"GIT_AUTHOR_NAME=test", "GIT_AUTHOR_EMAIL=test@example.com", "GIT_COMMITTER_NAME=test", "GIT_COMMITTER_EMAIL=test@example.com")
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}
