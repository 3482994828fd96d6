//go:build linux

package sandbox

import (
	"context"
	"errors"
	"reflect"
	"slices"

	"github.com/towline-dev/towline/runtime"
)

// built describes the sandbox that runs.
type built struct {
	// config is what it started with.
	config runtime.Config
	// waiting names the options in which that differs from the wanted Config, and that it cannot take.
	waiting []string
}

// Configure sets what the sandbox is to start with.
func (l *Lazy) Configure(config runtime.Config) {
	l.starting.Lock()
	defer l.starting.Unlock()
	l.wanted = config
}

// Built returns the Config with which the running sandbox started, or nil.
func (l *Lazy) Built() *runtime.Config {
	if b := l.built.Load(); b != nil {
		return &b.config
	}
	return nil
}

// Waiting names the options that wait for a new sandbox.
func (l *Lazy) Waiting() []string {
	if b := l.built.Load(); b != nil {
		return b.waiting
	}
	return nil
}

// Update gives the sandbox the next Config. If that takes a new sandbox, it makes one at once when
// nothing runs or now is set, and otherwise leaves it to ReplaceIfQuiet. After an error, the last Config holds.
func (l *Lazy) Update(ctx context.Context, next runtime.Config, now bool) error {
	l.starting.Lock()
	defer l.starting.Unlock()
	last, failedBefore := l.wanted, l.failed
	if err := l.updateLocked(ctx, next); err != nil {
		return err
	}
	// Only a change that asks for a new sandbox may fail for want of one.
	var none runtime.Config
	sameShape := reflect.DeepEqual(withShapeOf(none, last), withShapeOf(none, next))
	if len(l.Waiting()) == 0 || sameShape && !now {
		return nil
	}
	_, err := l.replaceLocked(ctx, now)
	if err != nil {
		l.failed = failedBefore
		err = errors.Join(err, l.updateLocked(ctx, last))
	}
	return err
}

// withShapeOf returns config with those of other's settings that a sandbox keeps for life.
func withShapeOf(config, other runtime.Config) runtime.Config {
	config.Kind, config.Image, config.Network = other.Kind, other.Image, other.Network
	config.Mounts, config.ShareCaches = other.Mounts, other.ShareCaches
	config.Memory, config.CPUs, config.Pids, config.MaxRunning = other.Memory, other.CPUs, other.Pids, other.MaxRunning
	return config
}

func (l *Lazy) updateLocked(ctx context.Context, next runtime.Config) error {
	// A mount whose source has since gone must not keep a rule from being tightened, or a grant from ending.
	checked := next
	if slices.Equal(next.Mounts, l.wanted.Mounts) && slices.Equal(next.Hide, l.wanted.Hide) {
		checked.Mounts = nil
	}
	if err := checked.Validate(); err != nil {
		return err
	}
	if box := l.Current(); box != nil {
		waiting, err := box.Update(ctx, checked)
		if err != nil {
			return err
		}
		waiting = slices.DeleteFunc(waiting, func(option string) bool { return option == "--mount" })
		if !slices.Equal(next.Mounts, l.Built().Mounts) {
			waiting = append(waiting, "--mount")
		}
		l.built.Store(&built{*l.Built(), waiting})
	}
	l.wanted = next
	return nil
}

// ReplaceIfQuiet starts a new sandbox if settings wait for one, and nothing runs in the old.
func (l *Lazy) ReplaceIfQuiet(ctx context.Context) (replaced bool, err error) {
	l.starting.Lock()
	defer l.starting.Unlock()
	if len(l.Waiting()) == 0 || l.failed {
		return false, nil
	}
	return l.replaceLocked(ctx, false)
}

// Due reports whether ReplaceIfQuiet has something to try.
func (l *Lazy) Due() bool {
	l.starting.Lock()
	defer l.starting.Unlock()
	return len(l.Waiting()) > 0 && !l.failed
}

// replaceLocked falls back on a sandbox like the old one, if the wanted one cannot start.
func (l *Lazy) replaceLocked(ctx context.Context, now bool) (replaced bool, err error) {
	if ctx.Err() != nil {
		return false, ctx.Err() // the daemon is closing
	}
	l.failed = false
	old := l.takeOutOfUse(now)
	if old == nil {
		return false, nil
	}
	last := l.built.Swap(nil)
	if err := old.Close(); err != nil {
		return false, err
	}
	l.Replaced()
	_, err = l.startLocked(ctx, l.wanted)
	if err == nil {
		return true, nil
	}
	l.failed = true
	if _, againErr := l.startLocked(ctx, withShapeOf(l.wanted, last.config)); againErr != nil {
		return false, errors.Join(err, againErr)
	}
	return false, errors.Join(err, l.updateLocked(ctx, l.wanted))
}

// takeOutOfUse returns the sandbox, for which requests then wait, or nil if it is busy and now is not set.
func (l *Lazy) takeOutOfUse(now bool) *runtime.Sandbox {
	l.using.Lock()
	defer l.using.Unlock()
	if !now && (l.users > 0 || l.Active()) {
		return nil
	}
	l.restartsTold.Store(0)
	return l.current.Swap(nil)
}

// use counts a request that has the sandbox, until done is called.
func (l *Lazy) use() (done func()) {
	l.using.Lock()
	defer l.using.Unlock()
	l.users++
	return func() {
		l.using.Lock()
		defer l.using.Unlock()
		l.users--
	}
}
