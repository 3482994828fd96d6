// Package version names this build.
package version

import "runtime/debug"

// stamped is set by the Makefile.
var stamped string

const module = "github.com/towline-dev/towline"

// String returns the release's version, also where Towline is a dependency.
func String() string {
	if stamped != "" {
		return stamped
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append(info.Deps, &info.Main) {
			if m.Path == module && m.Version != "" && m.Version != "(devel)" {
				return m.Version
			}
		}
	}
	return "dev"
}
