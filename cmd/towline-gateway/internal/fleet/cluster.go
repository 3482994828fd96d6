package fleet

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/towline-dev/towline/cmd/towline-gateway/internal/store"
)

// Cluster makes a fleet one of several replicas. It then has in memory, and in its
// directory, only the sessions that it holds. docs/cluster.md explains the design.
type Cluster struct {
	// Database is a Postgres URL.
	Database string
	Keys     store.Keys
	Blobs    SharedBlobs
	// Advertise is the URL at which the other replicas reach this one.
	Advertise string
	// Lease is how long after its last word a replica keeps its sessions. Those with
	// files on its volume wait VolumeWait more for it to come back.
	Lease, VolumeWait time.Duration
	// SnapshotInterval bounds the work that is lost with a volume.
	SnapshotInterval time.Duration
}

// SharedBlobs are blobs that every replica reaches.
type SharedBlobs interface {
	store.Blobs
	Ping(ctx context.Context) error
}

// replica is the fleet's part in a cluster.
type replica struct {
	Cluster
	db *store.Postgres

	snapshots, failedSnapshots, rollbacks, lapses atomic.Int64
	// tending has a place for each session that is being checked or stored.
	tending chan struct{}
	// mustRejoin lasts until a join is known to have succeeded. Only [Fleet.renew] uses it.
	mustRejoin bool

	// Fleet.mu guards the rest.

	term  *term
	peers []string
	// steadySince is when the present run of renewals began, or zero after one that failed.
	steadySince time.Time
	blobsDown   bool
	draining    bool
	// abandoned holds the reservations that an outage kept from being deleted.
	abandoned map[string]store.Kind
	// leftBehind names the sandboxes of the sessions that were held under a lease that has ended.
	leftBehind map[string]bool
}

// openReplica takes the place of [store.OpenDir].
func (f *Fleet) openReplica(ctx context.Context, config Cluster) error {
	volume, err := store.OpenVolume(f.config.Dir)
	if err != nil {
		return err
	}
	f.stores = append(f.stores, volume)
	db, err := store.OpenPostgres(ctx, config.Database, config.Keys, volume.Replica)
	if err != nil {
		return err
	}
	f.stores = append(f.stores, db)
	id, err := db.ClusterID(ctx)
	if err != nil {
		return err
	}
	if err := volume.Bind(id); err != nil {
		return err
	}
	f.records, f.blobs = db, store.Remote(config.Blobs, func() bool { return f.Status().BlobsDown })
	f.replica = &replica{
		Cluster: config, db: db, tending: make(chan struct{}, snapshotsAtOnce),
		abandoned: map[string]store.Kind{}, leftBehind: map[string]bool{},
	}
	return nil
}

// startReplica joins the cluster, and starts the work that keeps the replica in it.
func (f *Fleet) startReplica(ctx context.Context) error {
	r := f.replica
	if err := f.join(ctx); err != nil {
		return err
	}
	if err := f.clearUnnamed(); err != nil {
		return err
	}
	f.checkBlobs()
	f.renew() // those two may have taken long
	beat := r.Lease / beatsPerLease
	f.every(beat, f.renew)
	f.every(beat, f.checkBlobs)
	f.every(beat, f.endExpired)
	f.every(r.tendInterval(), f.tendSessions)
	f.every(min(r.SnapshotInterval, time.Minute), f.collect)
	return nil
}

// every repeats work, with a rest before each turn, until the fleet closes.
func (f *Fleet) every(rest time.Duration, work func()) {
	f.background.Go(func() {
		for {
			select {
			case <-f.life.Done():
				return
			case <-time.After(rest):
				work()
			}
		}
	})
}

// reportOnce logs an error unless it is an outage, which is logged when it begins, or the fleet is closing.
func (f *Fleet) reportOnce(err error, doing string) {
	if f.life.Err() == nil && (!isOutage(err) || f.Ready() == nil) {
		f.report(err, doing)
	}
}

func isOutage(err error) bool {
	return errors.Is(err, store.ErrDatabaseDown) || errors.Is(err, store.ErrBlobsDown)
}

func (f *Fleet) checkBlobs() {
	const patience = 10 * time.Second
	ctx, cancel := context.WithTimeout(f.life, patience)
	defer cancel()
	err := f.replica.Blobs.Ping(ctx)
	var wasDown bool
	f.update(func() { wasDown, f.replica.blobsDown = f.replica.blobsDown, err != nil })
	if !wasDown && f.life.Err() == nil {
		f.report(err, "reaching the S3 server; sandboxes may not change until it is back")
	}
}

// collect destroys the sessions that were long idle and that no replica holds, and deletes what nothing names.
func (f *Fleet) collect() {
	r := f.replica
	var abandoned map[string]store.Kind
	f.update(func() { abandoned, r.abandoned = r.abandoned, map[string]store.Kind{} })
	for id, kind := range abandoned {
		if err := r.db.Delete(f.life, kind, id); err != nil && !errors.Is(err, store.ErrFenced) {
			f.abandon(kind, id)
		}
	}
	if timeout, retention := f.config.IdleTimeout, f.config.IdleRetention; timeout > 0 && retention > 0 {
		unused, err := r.db.Unused(f.life, timeout+retention)
		f.reportOnce(err, "looking for idle sessions")
		for _, id := range unused {
			// If it fails, another replica has been quicker or the next turn tries again.
			if s, err := f.lockSession(f.life, id, toManage); err == nil {
				f.reportOnce(f.retire(s, time.Now()), "cleaning up an idle session")
				s.change.Unlock()
			}
		}
	}
	f.reportOnce(r.db.Collect(f.life, f.blobs), "deleting old snapshots")
}

// abandon has a reservation deleted once the database answers, so that its key and its place come free.
func (f *Fleet) abandon(kind store.Kind, id string) {
	if f.replica != nil {
		f.update(func() { f.replica.abandoned[id] = kind })
	}
}

// Ready returns why the fleet should be sent no requests, or nil.
func (f *Fleet) Ready() error {
	status := f.Status()
	switch {
	case status.Draining:
		return errStopping
	case status.DatabaseDown:
		return store.ErrDatabaseDown
	case status.BlobsDown:
		return store.ErrBlobsDown
	}
	return nil
}

// Status is what an operator watches. All but Sandboxes is zero outside a cluster.
type Status struct {
	// Sandboxes counts the hosted ones that run, apart from the warm pool.
	Sandboxes                         int
	Draining, DatabaseDown, BlobsDown bool
	// These count from the start. A rollback is a session's return to its last snapshot.
	Snapshots, FailedSnapshots, Rollbacks, Lapses, Queries int64
}

// Status describes the fleet without asking any server.
func (f *Fleet) Status() Status {
	f.mu.Lock()
	defer f.mu.Unlock()
	sandboxes := f.pool.slots - len(f.pool.warm)
	r := f.replica
	if r == nil {
		return Status{Sandboxes: sandboxes}
	}
	return Status{
		Sandboxes: sandboxes, Draining: r.draining, BlobsDown: r.blobsDown,
		DatabaseDown: r.steadySince.IsZero() || r.term.isOver(),
		Snapshots:    r.snapshots.Load(), FailedSnapshots: r.failedSnapshots.Load(),
		Rollbacks: r.rollbacks.Load(), Lapses: r.lapses.Load(), Queries: r.db.Queries(),
	}
}

// room counts the sandboxes that the fleet would still take.
func (f *Fleet) room() int {
	status := f.Status()
	if status.Draining {
		return 0
	}
	return f.config.MaxSandboxes - status.Sandboxes
}
