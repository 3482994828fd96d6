package fleet

import (
	"cmp"
	"errors"
	"time"

	"github.com/towline-dev/towline/protocol"
)

// sweepInterval is a variable so that tests can do the sweeping themselves.
var sweepInterval = 10 * time.Second

// sweepRest is how many times longer the sweep rests than it spent measuring disks.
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

// sweep stops the sessions that have failed, are unused or are over the disk limit,
// and destroys those long idle. It returns the time that it spent measuring.
func (f *Fleet) sweep(now time.Time) (measuring time.Duration) {
	f.projects.expire(now)
	for _, s := range f.allSessions() {
		if f.life.Err() != nil {
			break
		}
		spent, err := f.sweepSession(s, now)
		f.report(err, "checking a session")
		measuring += spent
	}
	return measuring
}

func (f *Fleet) sweepSession(s *session, now time.Time) (measuring time.Duration, err error) {
	defer recoverInto(&err)
	locked := s.change.TryLock()
	if !locked {
		return 0, nil // it is starting, stopping or being exported
	}
	defer s.change.Unlock()
	if !s.ready {
		return 0, nil
	}
	f.stopIfFailed(s)
	if s.ready {
		f.reportOnce(f.retire(s, now), "cleaning up an idle session")
	}
	if s.box == nil {
		return 0, nil
	}
	began := time.Now()
	err = f.enforceDisk(s)
	return time.Since(began), err
}

// retire stops a session that has been unused for long, and later destroys it.
func (f *Fleet) retire(s *session, now time.Time) error {
	timeout, retention := f.config.IdleTimeout, f.config.IdleRetention
	box, client := s.box, s.client
	var stop, destroy bool
	// Deciding and stopping are one step, or a request could slip in between.
	f.update(func() {
		unused := now.Sub(s.LastUsed)
		destroy = s.State == Idle && timeout > 0 && retention > 0 && unused >= timeout+retention
		stop = s.State == Running && s.requests == 0 && timeout > 0 && unused >= timeout
		if stop {
			s.box, s.client, s.State = nil, nil, Idle
		}
	})
	if destroy {
		f.config.Log.Info().Str("session", s.ID).Msg("destroying a session that was long idle")
		return f.destroy(s)
	}
	if stop {
		err := f.end(box, client)
		return errors.Join(err, f.save(s))
	}
	return nil
}

// enforceDisk stops the processes of a sandbox that has gone over the limit. While
// it stays over, Use lets none start.
func (f *Fleet) enforceDisk(s *session) error {
	if f.isFull(s) {
		return nil // it runs only so that its user can delete files
	}
	err := f.measure(s)
	if errors.Is(err, protocol.NoSpace) {
		f.config.Log.Warn().Str("session", s.ID).Msg("stopping a sandbox that is over the disk limit")
		f.update(func() { s.overflowed = s.client })
		err := f.stop(s)
		return errors.Join(err, f.trim(s))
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

func (f *Fleet) isFull(s *session) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return s.full
}

// measure notes whether a sandbox is over the disk limit, and if so returns [protocol.NoSpace].
func (f *Fleet) measure(s *session) error {
	err := f.config.Host.Fits(f.path(sandboxesDir, f.record(s).Sandbox))
	full := errors.Is(err, protocol.TooLarge)
	f.update(func() { s.full = full })
	if full {
		return protocol.Errorf(protocol.NoSpace,
			"%v, so its processes were stopped; delete files from the workspace, or release the sandbox", err)
	}
	return err
}
