// Package tasklabel names the tasks that nobody has named.
package tasklabel

import (
	"crypto/rand"
	"strings"
)

// New returns a label such as "mcp-k3f7qa", which says where the work came from and is easy to type.
func New(origin string) string { return Of(origin, rand.Text()) }

// Of is New for something that already has a random id.
func Of(origin, id string) string {
	const length = 6
	return origin + "-" + strings.ToLower(id[:min(len(id), length)])
}
