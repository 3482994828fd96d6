//go:build linux

package nodes

import (
	"strconv"
	"testing"

	"github.com/towline-dev/towline/fsguard/internal/tree"
)

func TestAFloodOfNewsIsBoundedAndWarnedOfOnce(t *testing.T) {
	warnings := 0
	config := tree.Config{Warn: func(string) { warnings++ }}
	e := newEchoes(&Cache{tree: &tree.Tree{Config: config}, warned: map[string]bool{}})
	const last = maxNews + 100
	dir := &node{}
	for i := range last + 1 {
		e.addLocked(news{at: name{dir, strconv.Itoa(i)}})
		e.addLocked(news{at: name{dir, strconv.Itoa(i)}, written: true})
	}
	if len(e.queue) != maxNews || len(e.byName) != maxNews || warnings != 1 {
		t.Errorf("%d waiting, %d by name, %d warnings", len(e.queue), len(e.byName), warnings)
	}
	if newest := e.popLocked(true); newest.at.name != strconv.Itoa(last) || !newest.written {
		t.Errorf("the newest is %+v", newest)
	}
}
