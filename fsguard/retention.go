//go:build linux

package fsguard

import (
	"time"

	"github.com/towline-dev/towline/fsguard/internal/history"
)

// SetHistoryLimits says how many bytes of disk the history may use, and how long it
// keeps a commit. They are remembered for every session of the folder, and zero leaves
// one as it is. The only copies of the owner's files are kept even past the size.
func (w *Workspace) SetHistoryLimits(size int64, age time.Duration) error {
	if size == 0 && age == 0 {
		return nil
	}
	return w.history.SetLimits(history.Limits{Bytes: size, Age: age})
}

func (w *Workspace) historyOptions() history.Options {
	return history.Options{Secret: w.linksToSecret, Folder: w.config.Folder, Warn: w.warn}
}
