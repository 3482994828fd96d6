//go:build linux

package beneath

import "strings"

// graft is a second tree that a root shows under one name.
type graft struct {
	name string
	root *Root
}

// Graft makes the paths that start with name lead into other, which the caller keeps
// open for as long as r. The name is not listed. Call Graft before r is shared.
func (r *Root) Graft(name string, other *Root) { r.graft = graft{name, other} }

// IsGraft reports whether path is the name that was given to Graft.
func (r *Root) IsGraft(path string) bool { return r.graft.root != nil && path == r.graft.name }

// route returns the descriptor that a path starts from, and the path from there.
func (r *Root) route(path string) (fd int, rest string) {
	if r.graft.root == nil {
		return r.fd, path
	}
	first, rest, _ := strings.Cut(path, "/")
	if first != r.graft.name {
		return r.fd, path
	}
	return r.graft.root.fd, rest
}
