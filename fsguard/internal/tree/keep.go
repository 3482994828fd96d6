//go:build linux

package tree

// keepers is implemented by Conventions that let some files be replaced but not removed.
type keepers interface {
	// MustStay reports such a file.
	MustStay(path string) bool
}

// removable refuses to take away a path that the conventions keep. It needs no lock.
func (t *Tree) removable(path string) error {
	keeper, ok := t.Conventions.(keepers)
	if ok && keeper.MustStay(path) {
		return &Refusal{path}
	}
	return nil
}
