package fleet

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/towline-dev/towline/protocol"
)

// sweepInterval is a variable so that tests can do the sweeping themselves.
var sweepInterval = 10 * time.Second

// sweepRest keeps the measuring of disks to a tenth of one core.
const sweepRest = 10

func (f *Fleet) sweepForever() {
	interval := min(sweepInterval, cmp.Or(f.config.IdleTimeout, sweepInterval))
	for wait := interval; ; {
		select {
		case <-f.life.Done():
			return
		case <-time.After(wait):
		}
		wait = max(interval, sweepRest*f.sweep(time.Now()))
	}
}

// sweep stops the sessions that are unused or over the disk limit, and destroys
// those long idle. It returns the time that it spent measuring.
func (f *Fleet) sweep(now time.Time) (measuring time.Duration) {
	var sessions []*session
	f.update(func() { sessions = slices.Collect(maps.Values(f.sessions)) })
	for _, s := range sessions {
		if f.life.Err() != nil || !s.change.TryLock() {
			continue
		}
		if s.ready {
			f.report(f.retire(s, now), "cleaning up an idle session")
		}
		if s.box != nil {
			began := time.Now()
			f.report(f.enforceDisk(s), "checking a sandbox's disk")
			measuring += time.Since(began)
		}
		s.change.Unlock()
	}
	return measuring
}

func (f *Fleet) retire(s *session, now time.Time) error {
	timeout, retention := f.config.IdleTimeout, f.config.IdleRetention
	box, client := s.box, s.client
	var stop, destroy bool
	// Deciding and stopping are one step, or a request could slip in between.
	f.update(func() {
		unused := now.Sub(s.LastUsed)
		destroy = s.State == Idle && timeout > 0 && retention > 0 && unused >= timeout+retention
		if stop = s.State == Running && s.requests == 0 && timeout > 0 && unused >= timeout; stop {
			s.box, s.client, s.State = nil, nil, Idle
		}
	})
	if destroy {
		f.config.Log.Info().Str("session", s.ID).Msg("destroying a session that was long idle")
		return f.destroy(s)
	} else if stop {
		return errors.Join(f.end(box, client), f.save(s))
	}
	return nil
}

// enforceDisk stops the processes of a sandbox that has gone over the limit. While
// it stays over, Use lets none start.
func (f *Fleet) enforceDisk(s *session) error {
	var known bool
	if f.update(func() { known = s.full }); known {
		return nil
	}
	err := f.measure(s)
	if errors.Is(err, protocol.NoSpace) {
		f.config.Log.Warn().Str("session", s.ID).Msg("stopping a sandbox that is over the disk limit")
		f.update(func() { s.overflowed = s.client })
		return errors.Join(f.stop(s), f.trim(s))
	}
	return err
}

// trim makes room in a stopped sandbox that is over the limit. Its user could not,
// since no command may run.
func (f *Fleet) trim(s *session) error {
	err := f.config.Host.Trim(f.life, f.path(sandboxesDir, s.Sandbox), s.Policy)
	_ = f.measure(s) // Use reports it
	return err
}

func (f *Fleet) measure(s *session) error {
	err := f.config.Host.Fits(f.path(sandboxesDir, f.snapshot(s).Sandbox))
	full := errors.Is(err, protocol.TooLarge)
	f.update(func() { s.full = full })
	if full {
		return protocol.Errorf(protocol.NoSpace, "%v, so its processes were stopped; delete files from the workspace, or release the sandbox", err)
	}
	return err
}
