//go:build linux

package tree

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard/internal/delta"
	"github.com/towline-dev/towline/fsguard/rules"
	"github.com/towline-dev/towline/internal/disk/beneath"
	"github.com/towline-dev/towline/internal/testkit/testenv"
)

// plainFiles has no conventions.
type plainFiles struct{}

func (plainFiles) LockTarget(string) (string, bool)       { return "", false }
func (plainFiles) Mergeable(string) bool                  { return true }
func (plainFiles) Filters(string) bool                    { return false }
func (plainFiles) Filter(string, io.Reader, int64) []byte { return nil }
func (plainFiles) Amend(string) []byte                    { return nil }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newTree returns a tree on an empty folder, and the folder's path.
func newTree(t *testing.T, letterCase Case) (*Tree, string) {
	dir := t.TempDir()
	folder, err := beneath.Open(dir)
	check(t, err)
	t.Cleanup(func() { folder.Close() })
	d, _, err := delta.Open(t.TempDir())
	check(t, err)
	t.Cleanup(d.Close)
	set, err := rules.New(rules.DefaultPreset)
	check(t, err)
	ignore := func(string) {}
	tree, err := New(Config{
		Folder: folder, Delta: d, Case: letterCase, Conventions: plainFiles{},
		Changed: ignore, Refused: ignore, Warn: ignore,
	}, set)
	check(t, err)
	return tree, dir
}

func TestTheSearchForHardLinksHoldsUpNobodyElse(t *testing.T) {
	tree, dir := newTree(t, MindsCase)
	check(t, os.WriteFile(filepath.Join(dir, ".env"), nil, 0o600))
	check(t, os.Link(filepath.Join(dir, ".env"), filepath.Join(dir, "alias")))

	// While this lock is held, a search cannot end.
	tree.links.walking.Lock()
	results := make(chan error)
	go func() {
		_, err := tree.View().OpenFile("alias")
		results <- err
	}()
	go func() {
		results <- tree.AsWriter(func() error {
			tree.Lock()
			defer tree.Unlock()
			return tree.NewChange().Delete("alias")
		})
	}()
	testenv.Eventually(t, "both wait for the search", func() bool { return goroutinesIn("WalkIfNeeded") == 2 })
	if !tree.writer.TryLock() || !tree.mu.TryLock() {
		t.Fatal("a lock is held during the search")
	}
	tree.mu.Unlock()
	tree.writer.Unlock()
	tree.links.walking.Unlock()
	for range 2 {
		if err := <-results; !errors.Is(err, unix.EACCES) {
			t.Errorf("got %v, want EACCES", err)
		}
	}
}

func goroutinesIn(function string) int {
	stacks := make([]byte, 1<<20)
	stacks = stacks[:runtime.Stack(stacks, true)]
	return strings.Count(string(stacks), "."+function+"(")
}

func TestNamesInTheDeltaAnswerToAnySpelling(t *testing.T) {
	tree, _ := newTree(t, IgnoresCase)
	tx, err := tree.Begin()
	check(t, err)
	defer tx.End()
	err = tx.Mkdir("Dir/Ékk", 0o755)
	check(t, err)
	found, err := tree.View().Find("dIR/éKk", false)
	if err != nil || found.Path != "Dir/Ékk" {
		t.Errorf("found %q, %v", found.Path, err)
	}
	if _, err := tree.View().Find("Dir/É\u212Ak", false); err != unix.ENOENT {
		t.Errorf("the Kelvin sign gave %v", err)
	}
	err = tx.Remove("dir", true)
	check(t, err)
	check(t, tx.Mkdir("DIR", 0o755))
	found, err = tree.View().Find("dir", false)
	if err != nil || found.Path != "DIR" {
		t.Errorf("a removed name still spells the new one: %q, %v", found.Path, err)
	}
}
