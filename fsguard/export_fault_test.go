//go:build linux

package fsguard

import (
	"strings"

	"github.com/towline-dev/towline/fsguard/internal/tree"
)

// faultyConventions panics when it is asked about a path that holds "boom".
type faultyConventions struct {
	tree.Conventions
	armed func() bool
}

func (c faultyConventions) fault(path string) {
	if strings.Contains(path, "boom") && c.armed() {
		panic("a planted fault")
	}
}

func (c faultyConventions) Filters(path string) bool {
	c.fault(path)
	return c.Conventions.Filters(path)
}

func (c faultyConventions) LockTarget(path string) (string, bool) {
	c.fault(path)
	return c.Conventions.LockTarget(path)
}

// PlantPanic makes a workspace that is not yet in use panic under its locks, when
// it looks at or changes a file named boom while armed.
func PlantPanic(w *Workspace, armed func() bool) {
	w.tree.Conventions = faultyConventions{w.tree.Conventions, armed}
}
