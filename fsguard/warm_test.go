//go:build linux

package fsguard_test

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/fsguard/internal/nodes"
)

// warmed returns the directories that an idle sandbox would list, and the names that it would look up.
func (b *bench) warmed(first func(nodes.Request)) (paths []string) {
	cache := must(fsguard.Attach(b.Workspace))
	defer cache.Detach()
	if first != nil {
		first(cache)
	}
	source := b.Warming()
	for steps := source.Next(); steps != nil; steps = source.Next() {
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
	want := list(".", "./.gitignore", "a", "a/b", "a/b/.gitignore")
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
