//go:build linux

package fsguard

import "github.com/towline-dev/towline/internal/disk/warm"

// Warming is for runtime.Config.Warming. With it, the kernel learns of the files that git
// tracks a directory at a time, and may do so before any command asks. Call it once for
// each mount. It returns nil while the workspace is not served, and where that would not help.
func (w *Workspace) Warming() warm.Source { return w.tree.Warming(w.git.TrackedDirs) }
