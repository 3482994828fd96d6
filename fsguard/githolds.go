//go:build linux

package fsguard

import (
	"maps"
	"slices"

	"github.com/towline-dev/towline/fsguard/internal/guard"
	"github.com/towline-dev/towline/fsguard/internal/tree"
)

// gitHolds returns the reason for each of the paths that the owner's tools would run,
// or that belongs to one git operation with such a path. It needs the Tx.
func (w *Workspace) gitHolds(paths []string) map[string]string {
	if !w.config.Rules.Holds() || len(paths) == 0 {
		return map[string]string{}
	}
	// What an earlier commit left behind may be the rest of an operation.
	if w.lastHeld == nil {
		w.lastHeld = w.delta.Paths()
	}
	changes := map[string]guard.Pending{}
	for _, path := range slices.Concat(paths, w.lastHeld) {
		e := w.delta.Get(path)
		if e != nil && e.File != nil {
			changes[path] = guard.Pending{IsFile: true, IsLink: tree.IsLink(e.Mode), HasOtherNames: len(e.File.Paths) > 1}
		} else if e != nil {
			changes[path] = guard.Pending{}
		}
	}
	all := w.git.Judge(changes, w.history.Unused)
	w.lastHeld = slices.AppendSeq([]string{}, maps.Keys(all))

	reasons := map[string]string{}
	for _, path := range paths {
		if all[path] != "" {
			reasons[path] = all[path]
		}
	}
	return reasons
}
