//go:build linux

package fsguard_test

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/fsguard/internal/nodes"
	"github.com/towline-dev/towline/internal/disk/warm"
)

// warmed returns the directories that an idle sandbox would list, and the names that it would look up.
func (b *bench) warmed(first func(nodes.Request)) (paths []string) {
	cache := must(fsguard.Attach(b.Workspace))
	defer cache.Detach()
	if first != nil {
		first(cache)
	}
	source := b.Warming()
	for more := true; more; {
		var steps []warm.Step
		steps, more = source.Next()
		for _, step := range steps {
			paths = append(paths, step.Dir)
			for _, name := range step.Names {
				paths = append(paths, step.Dir+"/"+name)
			}
		}
	}
	return paths
}

func TestOnlyTrackedVisibleDirectoriesAreWarmed(t *testing.T) {
	content := files{"a/b/f": "", "secrets/f": "", "gone/f": "", "link/f": ""}
	b := newRepository(t, content, withRules("", "none:/a/.gitignore"))
	b.owner("mkdir -p untracked/d; rm -r gone link; ln -s a link")
	want := list(".", "./.gitignore", ".git", ".git/.gitignore", "a", "a/b", "a/b/.gitignore")
	equal(t, "warmed", b.warmed(nil), want)
	b.owner("git update-index --split-index")
	equal(t, "warmed, with a split index", b.warmed(nil), want)
	equal(t, "warmed, after a command's listing", b.warmed(func(cache nodes.Request) {
		check(t, cache.ReadDir(nodes.RootID, 0, func(nodes.Dirent, func() nodes.Attr) bool { return true }))
	}), want[2:])

	for _, damage := range list("truncate -s 33M .git/index", "echo DIRC > .git/index", "rm -r .git") {
		b.owner(damage)
		equal(t, "warmed, after "+damage, b.warmed(nil), nil)
	}
}

func TestWarmingIsBounded(t *testing.T) {
	b := newRepository(t, files{"f": ""})
	b.owner("touch g; git add g")
	equal(t, "warmed, when the kernel knows many files", b.warmed(func(cache nodes.Request) {
		// Each file that is replaced stays known under its old node.
		for range 1 << 14 {
			for _, name := range list("f", "g") {
				must(cache.Lookup(nodes.RootID, name))
			}
			check(t, swap(b.folder+"/f", b.folder+"/g"))
		}
	}), nil)
}

func swap(a, b string) error {
	return unix.Renameat2(unix.AT_FDCWD, a, unix.AT_FDCWD, b, unix.RENAME_EXCHANGE)
}

func TestWarmingWhatHasJustBeenHiddenIsNoRefusal(t *testing.T) {
	b := newRepository(t, files{"a/b/f": "", "c/f": "", "other": ""})
	b.owner("touch c/.gitignore")
	cache := must(fsguard.Attach(b.Workspace))
	defer cache.Detach()
	source := b.Warming()
	source.Next()
	b.setRules("none:/a/**", "none:/a", "none:/c/.gitignore", "none:/other")
	c := must(cache.Lookup(nodes.RootID, "c"))
	equal(t, "the hidden directory's node", must(cache.Lookup(nodes.RootID, "a")).ID, 0)
	equal(t, "the hidden file's node", must(cache.Lookup(c.ID, ".gitignore")).ID, 0)
	must(cache.Lookup(nodes.RootID, "other"))
	source.Done()
	must(cache.Lookup(nodes.RootID, "a"))

	var refused []string
	b.awaitEvent("the last refusal is reported", func(fsguard.Event) bool {
		refused = nil
		for _, event := range b.events {
			if event.Refused != "" {
				refused = append(refused, event.Refused)
			}
		}
		return slices.Contains(refused, "other") && slices.Contains(refused, "a")
	})
	equal(t, "refusals", refused, list("other", "a"))
}

func TestASweepWaitsForListingsButNotInVain(t *testing.T) {
	content := files{"b/f": "", "b/sub/f": "", "secrets/f": "", "t/f": "", "v/f": ""}
	for i := range 300 { // more than a batch
		content[fmt.Sprint("a/", i)], content[fmt.Sprint("u/", i)] = "", ""
	}
	synctest.Test(t, func(t *testing.T) {
		b := newRepository(t, content, exclusive) // a watcher would keep the fake clock from moving
		cache := must(fsguard.Attach(b.Workspace))
		defer cache.Detach()
		source := b.Warming()
		dir := func(name string) uint64 { return must(cache.Lookup(nodes.RootID, name)).ID }
		waited := func(dir uint64, name string) bool {
			began := time.Now()
			equal(t, name+" is found", must(cache.Lookup(dir, name)).ID != 0, true)
			return time.Since(began) > 0
		}
		for i := range 64 {
			equal(t, "a lookup waits before a sweep", waited(dir("a"), fmt.Sprint(i)), false)
		}
		<-source.Wanted()
		equal(t, "steps before a lookup waits", source.Urgent(), nil)

		timedOut := make(chan bool, 1)
		go func() { timedOut <- waited(dir("b"), "f") }()
		<-source.Wanted()
		synctest.Wait()
		equal(t, "lookups answered before the listing", len(timedOut), 0)
		var dirs []string
		for _, step := range source.Urgent() {
			dirs = append(dirs, step.Dir)
		}
		equal(t, "listed", dirs, list("b/sub", "t", "u", "b"))
		equal(t, "the helper waits on its way", waited(dir("b"), "sub"), false)
		check(t, cache.ReadDir(dir("b"), 0, func(nodes.Dirent, func() nodes.Attr) bool { return true }))
		equal(t, "the lookup waits after the listing", <-timedOut, false)

		equal(t, "a lookup waits for a listing that never comes", waited(dir("v"), "f"), true)
		equal(t, "the next waits too", waited(dir("a"), "100"), false)
	})
}
