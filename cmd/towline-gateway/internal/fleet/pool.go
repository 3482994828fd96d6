package fleet

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/towline-dev/towline/cmd/towline-gateway/internal/hosted"
	"github.com/towline-dev/towline/protocol"
)

const (
	sandboxPrefix = "box_"
	// poolRetry follows a failure to fill the pool.
	poolRetry = 5 * time.Second
	// poolCalm is how long the pool must not run dry before it shrinks by one.
	poolCalm = time.Minute
)

// pool holds the sandboxes that nobody has used yet, and counts all that run.
type pool struct {
	warm   []warmSandbox
	target int
	// slots counts the hosted sandboxes that run, are starting or are stopping.
	slots   int
	changed chan struct{}
}

type warmSandbox struct {
	name string
	box  hosted.Box
}

func (p *pool) notify() {
	select {
	case p.changed <- struct{}{}:
	default:
	}
}

// Warm counts the sandboxes in the pool.
func (f *Fleet) Warm() (count int) {
	f.update(func() { count = len(f.pool.warm) })
	return count
}

func (p *pool) popLocked() (w warmSandbox, ok bool) {
	if ok = len(p.warm) > 0; ok {
		w, p.warm = p.warm[0], p.warm[1:]
	}
	return w, ok
}

// takeWarm hands over a sandbox with its slot. A miss makes the pool grow.
func (f *Fleet) takeWarm() (w warmSandbox, ok bool) {
	f.update(func() {
		if w, ok = f.pool.popLocked(); !ok {
			f.pool.target = min(f.pool.target+1, f.config.PoolMax)
		}
	})
	f.pool.notify()
	return w, ok
}

// takeSlot makes room for one more sandbox, if need be at the pool's cost.
func (f *Fleet) takeSlot() error {
	var free, evicted bool
	var w warmSandbox
	f.update(func() {
		if free = f.pool.slots < f.config.MaxSandboxes; free {
			f.pool.slots++
		} else {
			w, evicted = f.pool.popLocked()
		}
	})
	if evicted {
		f.discard(w)
	} else if !free {
		return protocol.Errorf(protocol.Busy, "the gateway runs %d sandboxes, which is the most; release or pause one, or try again later", f.config.MaxSandboxes)
	}
	return nil
}

func (f *Fleet) freeSlot() {
	f.update(func() { f.pool.slots-- })
	f.pool.notify()
}

// discard destroys a warm sandbox, and leaves its slot with the caller.
func (f *Fleet) discard(w warmSandbox) {
	f.report(errors.Join(w.box.Close(), f.config.Host.Remove(f.path(sandboxesDir, w.name))), "removing a warm sandbox")
}

func (f *Fleet) addWarm(ctx context.Context) (err error) {
	w := warmSandbox{name: newName(sandboxPrefix)}
	dir := f.path(sandboxesDir, w.name)
	if _, err = f.config.Host.Create(dir, nil); err == nil {
		w.box, err = f.config.Host.Start(ctx, dir, hosted.Policy{Preset: f.config.Preset}, false)
	}
	if err != nil {
		f.freeSlot()
		return errors.Join(err, f.config.Host.Remove(dir))
	}
	f.update(func() { f.pool.warm = append(f.pool.warm, w) })
	return nil
}

// startPool starts one sandbox even for an empty pool, so that a machine or a
// setting that cannot work is the operator's error and not the first user's.
func (f *Fleet) startPool(ctx context.Context) error {
	f.pool.slots++
	if err := f.addWarm(ctx); err != nil {
		return fmt.Errorf("no sandbox can start: %w\n`towline doctor` checks this machine; with --runtime none the gateway only attaches daemons", err)
	}
	f.background.Go(func() {
		for f.life.Err() == nil {
			changed, calm := f.pool.changed, time.After(poolCalm)
			if settled, err := f.adjustPool(); err != nil && f.life.Err() == nil {
				f.report(err, "filling the warm pool")
				changed, calm = nil, time.After(poolRetry)
			} else if !settled {
				continue
			}
			select {
			case <-f.life.Done():
			case <-changed:
			case <-calm:
				f.update(func() { f.pool.target = max(f.pool.target-1, f.config.PoolMin) })
			}
		}
	})
	return nil
}

// adjustPool adds or removes one sandbox, unless the pool is as it should be.
func (f *Fleet) adjustPool() (settled bool, err error) {
	var grow, shrink bool
	var w warmSandbox
	f.update(func() {
		p := &f.pool
		if grow = len(p.warm) < p.target && p.slots < f.config.MaxSandboxes; grow {
			p.slots++
		} else if len(p.warm) > p.target {
			w, shrink = p.popLocked()
		}
	})
	if grow {
		err = f.addWarm(f.life)
	} else if shrink {
		f.discard(w)
		f.freeSlot()
	}
	return !grow && !shrink, err
}
