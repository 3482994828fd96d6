package fleet

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/towline-dev/towline/cmd/towline-gateway/internal/hosted"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/store"
	"github.com/towline-dev/towline/protocol"
)

const (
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

func (p *pool) popLocked() (warmSandbox, bool) {
	if len(p.warm) == 0 {
		return warmSandbox{}, false
	}
	oldest := p.warm[0]
	p.warm = p.warm[1:]
	return oldest, true
}

// takeWarm hands over a sandbox with its slot. A miss makes the pool grow.
func (f *Fleet) takeWarm() (warmSandbox, bool) {
	defer f.pool.notify()
	f.mu.Lock()
	defer f.mu.Unlock()
	w, found := f.pool.popLocked()
	if !found {
		f.pool.target = min(f.pool.target+1, f.config.PoolMax)
	}
	return w, found
}

// takeSlot makes room for one more sandbox, if need be by discarding a warm one.
func (f *Fleet) takeSlot() error {
	f.mu.Lock()
	if f.pool.slots < f.config.MaxSandboxes {
		f.pool.slots++
		f.mu.Unlock()
		return nil
	}
	w, found := f.pool.popLocked()
	f.mu.Unlock()
	if !found {
		return f.noRoom()
	}
	f.discard(w)
	return nil
}

// errNoRoom marks the refusal that another replica may be able to cure.
var errNoRoom = errors.New("no room")

func (f *Fleet) noRoom() error {
	return errors.Join(errNoRoom, protocol.Errorf(protocol.Busy,
		"the gateway runs %d sandboxes, which is the most; release or pause one, or try again later",
		f.config.MaxSandboxes))
}

func (f *Fleet) freeSlot() {
	f.update(func() { f.pool.slots-- })
	f.pool.notify()
}

// discard destroys a warm sandbox, and leaves its slot with the caller.
func (f *Fleet) discard(w warmSandbox) {
	f.report(contain(w.box.Close), "stopping a warm sandbox")
	f.report(f.config.Host.Remove(f.path(sandboxesDir, w.name)), "removing a warm sandbox")
}

func (f *Fleet) addWarm(ctx context.Context) error {
	w := warmSandbox{name: newName(store.SandboxPrefix)}
	dir := f.path(sandboxesDir, w.name)
	_, err := f.config.Host.Create(dir, nil)
	if err == nil {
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
		return fmt.Errorf("no sandbox can start: %w\n"+
			"`towline doctor` checks this machine; with --runtime none the gateway only attaches daemons", err)
	}
	f.background.Go(f.tendPool)
	return nil
}

// tendPool keeps the pool at its target until the fleet closes.
func (f *Fleet) tendPool() {
	for f.life.Err() == nil {
		settled, err := f.adjustPool()
		if err == nil && !settled {
			continue
		}
		changed, wait := f.pool.changed, poolCalm
		if err != nil && f.life.Err() == nil {
			f.report(err, "filling the warm pool")
			// The failure freed a slot, and waking for that would retry without a pause.
			changed, wait = nil, poolRetry
		}
		select {
		case <-f.life.Done():
		case <-changed:
		case <-time.After(wait):
			f.update(func() { f.pool.target = max(f.pool.target-1, f.config.PoolMin) })
		}
	}
}

// adjustPool adds or removes one sandbox, unless the pool is as it should be.
func (f *Fleet) adjustPool() (settled bool, err error) {
	defer recoverInto(&err)
	var grow, shrink bool
	var w warmSandbox
	f.update(func() {
		p := &f.pool
		grow = len(p.warm) < p.target && p.slots < f.config.MaxSandboxes
		if grow {
			p.slots++
		} else if len(p.warm) > p.target {
			w, shrink = p.popLocked()
		}
	})
	switch {
	case grow:
		return false, f.addWarm(f.life)
	case shrink:
		f.discard(w)
		f.freeSlot()
		return false, nil
	}
	return true, nil
}
