//go:build linux

package fsguard

import "github.com/towline-dev/towline/internal/disk/echo"

// Echoes is for runtime.Config.Echoes. With it, inotify on the mount also reports file
// operations, the owner's edits and all else that commands did not do themselves. It
// returns nil while the workspace is not served.
func (w *Workspace) Echoes() echo.Source { return w.tree.Echoes() }
