// Package lazy makes package-level values when they are first used. The program starts three times for
// each sandbox, and two of its copies stay, so whatever initialisation costs is paid several times over.
//
// In a test binary the values are made at once. A bad pattern then fails every test of its package, and
// no value is made inside a bubble of testing/synctest, outside which its channels could not be used.
package lazy

import (
	"regexp"
	"sync"
	"testing"
)

// Value returns a function that calls build once, and returns its result ever after.
func Value[T any](build func() T) func() T {
	get := sync.OnceValue(build)
	if testing.Testing() {
		get()
	}
	return get
}

// Regexp is [regexp.MustCompile] for a package-level variable.
func Regexp(pattern string) func() *regexp.Regexp {
	return Value(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}
