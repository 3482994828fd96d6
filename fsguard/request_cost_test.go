//go:build linux

package fsguard_test

import (
	"strings"
	"testing"

	"github.com/towline-dev/towline/fsguard"
	"github.com/towline-dev/towline/fsguard/internal/nodes"
	"github.com/towline-dev/towline/internal/testkit/testenv"
)

// lookUpFile makes a file at a depth, and looks it up as the kernel would.
func lookUpFile(t *testing.T, depth int) (cache nodes.Request, dir, file uint64) {
	b := newBench(t, files{strings.Repeat("d/", depth) + "f": strings.Repeat("x", 1<<20)}, review)
	b.WarnOfHistory(t.Context()) // waits for the start's search of the folder, whose allocations would count
	cache = must(fsguard.Attach(b.Workspace))
	t.Cleanup(cache.Detach)
	dir = nodes.RootID
	for range depth {
		dir = must(cache.Lookup(dir, "d")).ID
	}
	return cache, dir, must(cache.Lookup(dir, "f")).ID
}

func TestReadsAndWritesAllocateAtMostAPath(t *testing.T) {
	cache, _, file := lookUpFile(t, 3)
	page, offset := make([]byte, 4096), int64(0)
	read := func() { offset += int64(must(cache.Read(file, page, offset, false))) }
	equal(t, "the allocations of a read", testing.AllocsPerRun(100, read), 0)
	write := func() { check(t, cache.Write(file, page, 0, false)) }
	equal(t, "the allocations of a write", testing.AllocsPerRun(100, write), 1)
}

func TestARequestCostsInProportionToItsDepth(t *testing.T) {
	allocatedAt := func(depth int) int {
		cache, dir, file := lookUpFile(t, depth)
		return testenv.Allocated(func() {
			for range 100 {
				must(cache.Lookup(dir, "f"))
				must(cache.GetAttr(file))
			}
		})
	}
	shallow, deep := allocatedAt(70), allocatedAt(700)
	if deep > 20*shallow {
		t.Errorf("ten times the depth took %d bytes, against %d", deep, shallow)
	}
}
