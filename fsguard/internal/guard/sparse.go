//go:build linux

package guard

// Discards reports whether it is git in a sparse checkout that makes a hidden path. It ignores the marks
// that [Git.Filter] sets, and a refusal would stop it halfway, as in git stash or git reset --hard.
func (g *Git) Discards(name string) bool {
	return g.layout.SparseCheckoutRestores(g.After, name)
}
