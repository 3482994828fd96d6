//go:build linux

package fsguard

import (
	"sync"
	"sync/atomic"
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
	return history.Options{Secret: w.linksToSecret, Folder: w.config.Folder, Warn: w.warn, OverLimits: w.expireSoon}
}

// expiry lets one run of the history's Expire go on, and one more wait behind it.
type expiry struct {
	running sync.Mutex
	waiting atomic.Bool
}

// expireSoon brings the history within its limits while requests go on. Close waits for
// it, or a folder that only has short sessions would never get there.
func (w *Workspace) expireSoon() {
	if w.expiry.waiting.Swap(true) {
		return
	}
	w.background.Go(func() {
		defer w.tree.Recover()
		w.expiry.running.Lock()
		defer w.expiry.running.Unlock()
		w.expiry.waiting.Store(false)
		_ = w.history.Expire() // the next commit asks again
	})
}
