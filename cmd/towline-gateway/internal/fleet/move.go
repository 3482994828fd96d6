package fleet

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/towline-dev/towline/cmd/towline-gateway/internal/store"
)

// snapshotsAtOnce bounds the memory and the spool that snapshots take.
const snapshotsAtOnce = 8

// tendInterval is short beside SnapshotInterval, which it may add to.
func (r *replica) tendInterval() time.Duration { return min(r.SnapshotInterval/4, 5*time.Second) }

// tendSessions hands over the sessions that do not run, and takes the snapshots that are due of those that do.
func (f *Fleet) tendSessions() {
	f.clearLeftBehind()
	for _, s := range f.allSessions() {
		// The round does not wait for its last, or one large snapshot would delay all the next ones.
		f.replica.tending <- struct{}{}
		f.background.Go(func() {
			defer func() { <-f.replica.tending }()
			if f.Ready() != nil || !s.change.TryLock() {
				return
			}
			defer s.change.Unlock()
			if time.Now().Before(s.nextTry) {
				return
			}
			err := contain(func() error { return f.tendSession(s) })
			if err == nil {
				return
			}
			f.reportOnce(fmt.Errorf("%s: %w", s.ID, err), "taking a snapshot")
			if !isOutage(err) {
				s.nextTry = time.Now().Add(f.replica.SnapshotInterval) // its own files are likely the cause
			}
		})
	}
}

// tendSession needs the change lock.
func (f *Fleet) tendSession(s *session) error {
	f.stopIfFailed(s)
	switch {
	case !s.ready:
		return nil
	case s.client == nil:
		return f.handOver(s)
	case time.Since(s.checked) < f.replica.SnapshotInterval-f.replica.tendInterval():
		return nil
	}
	began := time.Now()
	if s.box != nil && f.config.Host.Changed(f.path(sandboxesDir, s.Sandbox), s.snapshotted) {
		if err := f.snapshot(s); err != nil {
			return err
		}
	}
	if f.record(s).LastUsed.After(s.checked) {
		if err := f.save(s); err != nil { // so that the other replicas list it as used
			return err
		}
	}
	s.checked = began
	return nil
}

// spool returns an empty file that has no name.
func (f *Fleet) spool() (*os.File, error) {
	file, err := os.CreateTemp(f.path(spoolDir), "")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// snapshot stores a hosted session whose change lock is held.
func (f *Fleet) snapshot(s *session) error {
	r := f.replica
	var during *term
	var covered []int64
	f.update(func() { during, covered = r.term, slices.Clone(s.finished) })
	taken := time.Now()
	err := f.upload(during, s, taken, covered)
	if err != nil && during.Err() != nil {
		err = store.ErrDatabaseDown // and not a cancellation, which would blame the caller
	}
	if err != nil {
		r.failedSnapshots.Add(1)
		return f.heedFence(s, err)
	}
	r.snapshots.Add(1)
	s.snapshotted = taken
	f.update(func() { s.finished = s.finished[len(covered):] })
	return nil
}

// upload packs to the spool first, so that a sandbox is frozen only for as long as its own disk takes.
func (f *Fleet) upload(ctx context.Context, s *session, taken time.Time, covered []int64) error {
	file, err := f.spool()
	if err != nil {
		return err
	}
	defer file.Close()
	if err := f.config.Host.Snapshot(f.path(sandboxesDir, s.Sandbox), s.box, file); err != nil {
		return err
	}
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	name := store.SnapshotBlob(s.ID, newName(""))
	if err := f.replica.db.ExpectBlob(ctx, name); err != nil {
		return err
	}
	err = f.blobs.PutBlob(ctx, name, func(blob io.Writer) error {
		_, err := io.Copy(blob, file)
		return err
	})
	if err != nil {
		return err
	}
	return f.replica.db.SaveSnapshot(ctx, f.record(s), name, taken, covered)
}

// fetch gives a hosted session whose change lock is held its files, if it was claimed without them.
func (f *Fleet) fetch(ctx context.Context, s *session) error {
	if s.Sandbox != "" {
		return nil
	}
	name := newName(store.SandboxPrefix)
	err := f.restore(ctx, f.path(sandboxesDir, name), s.Snapshot)
	if err == nil {
		// Only once the database names the directory may anything be done there.
		f.update(func() { s.Sandbox = name })
		err = f.save(s)
	}
	if err != nil {
		f.update(func() { s.Sandbox = "" })
		return errors.Join(err, f.removeSandbox(name))
	}
	s.snapshotted = time.Now()
	_ = f.measure(s) // Use reports it; without this, moving would be a way around the disk limit
	return nil
}

func (f *Fleet) restore(ctx context.Context, dir, snapshot string) error {
	if snapshot == "" {
		_, err := f.config.Host.Create(dir, nil)
		return err
	}
	blob, err := f.blobs.OpenBlob(ctx, snapshot)
	if err != nil {
		return fmt.Errorf("opening %s: %w", snapshot, err)
	}
	defer blob.Close()
	return f.config.Host.Restore(dir, blob)
}

// handOver stores a session that is stopped and whose change lock is held, and leaves it
// to whichever replica next needs it. If that fails, it stays here with its files.
func (f *Fleet) handOver(s *session) error {
	if f.replica == nil || !s.ready {
		return nil
	}
	if err := f.save(s); err != nil {
		return err
	}
	if s.Sandbox != "" {
		if err := f.snapshot(s); err != nil {
			return err
		}
	}
	if err := f.replica.db.Yield(context.Background(), f.record(s)); err != nil {
		f.update(func() { s.doubted = true })
		return f.heedFence(s, err)
	}
	return f.forget(s)
}

// heedFence forgets a session if err says that it is no longer this replica's, and returns err.
func (f *Fleet) heedFence(s *session, err error) error {
	if errors.Is(err, store.ErrFenced) {
		f.report(f.forget(s), "removing a session that has moved")
	}
	return err
}

// Drain hands every session of a replica over to the cluster, and takes no more. The
// requests that are running get until ctx ends. Those that come meanwhile are passed on.
func (f *Fleet) Drain(ctx context.Context) error {
	r := f.replica
	if r == nil {
		return nil
	}
	f.update(func() { r.draining = true })
	// The others should stop sending it sandboxes now. If they are not told, it passes those on.
	_, _ = r.db.Renew(ctx, r.Lease, 0)
	var all errgroup.Group
	all.SetLimit(snapshotsAtOnce)
	for _, s := range f.allSessions() {
		all.Go(func() error {
			s.change.Lock()
			defer s.change.Unlock()
			return contain(func() error { return f.drainSession(ctx, s) })
		})
	}
	if err := all.Wait(); err != nil {
		return fmt.Errorf("some sessions were not handed over, and are whole only in %s: %w", f.config.Dir, err)
	}
	return nil
}

func (f *Fleet) drainSession(ctx context.Context, s *session) error {
	if s.client != nil {
		f.update(func() { s.leaving = true })
		for busy := true; busy && ctx.Err() == nil; {
			f.update(func() { busy = s.requests > 0 })
			if busy {
				time.Sleep(10 * time.Millisecond)
			}
		}
		f.report(f.disconnect(s, Idle), "stopping a session")
	}
	if err := f.handOver(s); s.ready {
		return err
	}
	return nil
}
