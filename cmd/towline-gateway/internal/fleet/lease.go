package fleet

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/towline-dev/towline/cmd/towline-gateway/internal/store"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/watchdog"
)

const (
	beatsPerLease = 6
	// trustedBeats is how long a renewal is relied on. The rest of the lease is for stopping the sandboxes.
	trustedBeats = 4
)

// term is an unbroken stretch in which no other replica can take this one's sessions.
// Whatever was started in it is stopped at its end.
type term struct {
	context.Context
	end      context.CancelFunc
	timer    *time.Timer
	deadline atomic.Pointer[time.Time]
	// watchdog ends the process, and so its sandboxes, if it is frozen or cannot stop them
	// before their sessions may run elsewhere. It is nil if the replica hosts none.
	watchdog *watchdog.Timer
}

// release is for when nothing that was started in the term runs any more.
func (t *term) release() {
	if t != nil && t.watchdog != nil {
		t.watchdog.Stop()
	}
}

// isOver reads the clock, since in a process that was frozen a request can come before the timer.
func (t *term) isOver() bool {
	return t == nil || t.Err() != nil || time.Now().After(*t.deadline.Load())
}

// lapsedLocked reports whether a replica must act on no session.
func (f *Fleet) lapsedLocked() bool { return f.replica != nil && f.replica.term.isOver() }

// extendTerm follows a renewal. It counts from when that was sent, which is before the database did.
func (f *Fleet) extendTerm(sent time.Time) (err error) {
	r := f.replica
	beat := r.Lease / beatsPerLease
	deadline := sent.Add(beat * trustedBeats)
	f.mu.Lock()
	defer f.mu.Unlock()
	if r.term.isOver() || !r.term.timer.Stop() {
		t := &term{}
		if f.config.Host != nil {
			t.watchdog, err = watchdog.New()
			if err != nil {
				return fmt.Errorf("making the watchdog that stops the sandboxes of a frozen replica: %w", err)
			}
		}
		t.Context, t.end = context.WithCancel(f.life)
		t.timer = time.AfterFunc(time.Until(deadline), func() { f.lapse(t) })
		r.term, r.steadySince = t, time.Time{}
	} else {
		r.term.timer.Reset(time.Until(deadline))
	}
	r.term.deadline.Store(&deadline)
	if r.steadySince.IsZero() {
		r.steadySince = time.Now()
	}
	// Nothing starts in a term that began too late, and its watchdog could end the process at once.
	if r.term.watchdog == nil || r.term.isOver() {
		return nil
	}
	return r.term.watchdog.Set(sent.Add(r.Lease + r.VolumeWait - beat/2))
}

// lapse stops what was started in a term. It waits for no session's lock, which a slow
// step may hold, and leaves the rest to [Fleet.stopIfFailed].
func (f *Fleet) lapse(t *term) {
	if t.Err() != nil {
		return
	}
	t.end()
	f.replica.lapses.Add(1)
	f.config.Log.Error().Msg("the lease was not renewed in time, so every sandbox is stopped; their files are kept")
	var all sync.WaitGroup
	f.update(func() {
		for _, s := range f.sessions {
			if box, client := s.box, s.client; s.term == t && client != nil {
				all.Go(func() { f.report(closeBoth(box, client), "stopping a session") })
			}
		}
	})
	all.Wait()
	t.release()
}

// Peers returns the URLs of a few other replicas, as of the last renewal.
func (f *Fleet) Peers() (peers []string) {
	if f.replica != nil {
		f.update(func() { peers = f.replica.peers })
	}
	return peers
}

func (f *Fleet) renew() {
	r := f.replica
	var err error
	if !r.mustRejoin {
		sent := time.Now()
		var peers []string
		peers, err = r.db.Renew(f.life, r.Lease, f.room())
		r.mustRejoin = errors.Is(err, store.ErrLeaseEnded)
		if err == nil {
			f.update(func() { r.peers = peers })
			err = f.extendTerm(sent)
		}
	}
	if r.mustRejoin {
		err = f.rejoin()
		r.mustRejoin = err != nil
	}
	if err != nil {
		f.reportOnce(err, "renewing the lease")
		f.update(func() { r.steadySince = time.Time{} })
	}
}

// endExpired lets the sessions of silent replicas be claimed. It waits until this one has been
// heard for a whole lease, or after an outage the first to be back would end all the others.
func (f *Fleet) endExpired() {
	r := f.replica
	var steady bool
	f.update(func() { steady = !r.term.isOver() && !r.steadySince.IsZero() && time.Since(r.steadySince) > r.Lease })
	if !steady {
		return
	}
	ended, err := r.db.EndExpired(f.life)
	f.reportOnce(err, "looking for silent replicas")
	if err == nil && len(ended) > 0 {
		f.config.Log.Warn().Strs("replicas", ended).Msg("ended the leases of silent replicas")
	}
}

// join starts a lease, and takes up the sessions that the replica still holds.
func (f *Fleet) join(ctx context.Context) error {
	r := f.replica
	sent := time.Now()
	held, err := r.db.Join(ctx, r.Advertise, r.Lease, f.room())
	if err != nil {
		return fmt.Errorf("joining the cluster: %w", err)
	}
	for i, record := range held {
		if _, err := os.Lstat(f.path(sandboxesDir, record.Sandbox)); errors.Is(err, os.ErrNotExist) {
			if held[i], err = r.db.Claim(ctx, record); err != nil {
				return err
			}
			f.noteRollback(held[i])
		}
	}
	f.takeUp(held)
	f.update(func() {
		for _, record := range held {
			delete(r.leftBehind, record.Sandbox)
		}
	})
	return f.extendTerm(sent)
}

// rejoin starts afresh, as a restart would, since any session may have been taken.
func (f *Fleet) rejoin() error {
	f.config.Log.Warn().Msg("the lease has ended; joining the cluster again")
	var ended *term
	f.update(func() { ended = f.replica.term })
	f.lapse(ended)
	var all sync.WaitGroup
	for _, s := range f.allSessions() {
		all.Go(func() {
			s.change.Lock()
			defer s.change.Unlock()
			f.report(f.drop(s), "stopping a session")
			f.update(func() { f.replica.leftBehind[s.Sandbox] = true })
		})
	}
	all.Wait()
	return f.join(f.life)
}

// clearLeftBehind deletes the files of the sessions that a rejoin did not get back.
func (f *Fleet) clearLeftBehind() {
	var names map[string]bool
	f.update(func() {
		if !f.lapsedLocked() {
			names, f.replica.leftBehind = f.replica.leftBehind, map[string]bool{}
		}
	})
	for name := range names {
		f.report(f.removeSandbox(name), "removing the files of a session that has moved")
	}
}
