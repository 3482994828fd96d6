package fleet

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/hosted"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/store"
	"github.com/towline-dev/towline/protocol"
)

// ownerPatience bounds a wait for an attached daemon that may be asleep.
const ownerPatience = 10 * time.Second

// session is a record and what runs for it. Its change lock is taken before Fleet.mu.
// A field is written under both, and so may be read under either. The exceptions are
// LastUsed, Untold and the fields from requests on, which Fleet.mu alone guards.
type session struct {
	// change is held while the session starts, stops or is exported.
	change sync.Mutex
	Record
	// ready is false until the session has first started, and once it is destroyed.
	ready bool
	// gone is set once it is destroyed, or is no longer this replica's.
	gone   bool
	client *agentlink.Client // nil unless it runs
	box    hosted.Box        // nil too if it is attached
	// term is the one that it last started in. It is nil outside a cluster.
	term *term
	// snapshotted is when its files last matched its snapshot, and checked when a
	// change was last looked for. After a snapshot has failed, the next waits for nextTry.
	// The change lock alone guards these three.
	snapshotted, checked, nextTry time.Time

	requests int
	// full means that it was over the disk limit when last measured.
	full bool
	// overflowed is the last client that was closed for that reason.
	overflowed *agentlink.Client
	// finished numbers the requests that have ended since the last snapshot.
	finished []int64
	// doubted means that it may no longer be this replica's, and leaving that it is being drained.
	doubted, leaving bool
}

// failureOf returns why a hosted daemon can serve no more, or nil. It looks at the
// disk, so Fleet.mu must not be held.
func failureOf(box hosted.Box) error {
	if box == nil {
		return nil
	}
	return contain(box.Err)
}

// NoSession is the error for an id that does not exist or is another user's.
func NoSession(id string) error {
	return protocol.Errorf(protocol.NotFound,
		"there is no sandbox %.64q; it may have been released, or cleaned up when idle", id)
}

// update calls change with Fleet.mu held.
func (f *Fleet) update(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
}

// record returns a copy of what is stored of a session.
func (f *Fleet) record(s *session) Record {
	f.mu.Lock()
	defer f.mu.Unlock()
	return s.Record
}

// allSessions includes those that are not ready.
func (f *Fleet) allSessions() []*session {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Collect(maps.Values(f.sessions))
}

// Session returns the session with the given id.
func (f *Fleet) Session(ctx context.Context, id string) (record Record, err error) {
	f.update(func() {
		if s := f.sessions[id]; s != nil && s.ready && !s.doubted && !f.lapsedLocked() {
			record = s.Record
		}
	})
	switch {
	case record.ID != "":
		return record, nil
	case f.replica == nil:
		return record, NoSession(id)
	}
	place, err := f.find(ctx, id)
	return place.Session, err
}

// Sessions returns one user's sessions, or everyone's if user is empty, the oldest first.
func (f *Fleet) Sessions(ctx context.Context, user string) (records []Record, err error) {
	if f.replica == nil {
		records = f.Held(user)
	} else {
		records, err = f.records.Sessions(ctx, user)
	}
	slices.SortFunc(records, func(a, b Record) int { return oldestFirst(a.Identity, b.Identity) })
	return records, err
}

// Held is Sessions in any order, and in a cluster only for those that this replica has.
func (f *Fleet) Held(user string) (records []Record) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, s := range f.sessions {
		if s.ready && (user == "" || s.User == user) {
			records = append(records, s.Record)
		}
	}
	return records
}

// lockSession returns a session with its change lock held. In a cluster it claims one that
// no replica has, and for one that another has, it fails and tells the request's [Trip].
func (f *Fleet) lockSession(ctx context.Context, id string, why purpose) (*session, error) {
	const tries = 5
	for range tries {
		s, err := f.lockHeld(id)
		if s == nil && err == nil && f.replica == nil {
			return nil, NoSession(id)
		}
		if s == nil && err == nil {
			s, err = f.claim(ctx, id, why)
		}
		if !errors.Is(err, store.ErrFenced) {
			return s, err
		}
	}
	return nil, errMoving
}

// lockHeld is lockSession for the sessions in memory. For any other it returns nil and no error.
func (f *Fleet) lockHeld(id string) (s *session, err error) {
	f.update(func() { s = f.sessions[id] })
	if s == nil {
		return nil, nil
	}
	s.change.Lock()
	var lapsed bool
	f.update(func() { lapsed = f.lapsedLocked() })
	if lapsed {
		err = store.ErrDatabaseDown
	} else if s.ready && f.replica != nil {
		err = f.confirm(s)
	}
	if err != nil || !s.ready {
		s.change.Unlock()
		return nil, err
	}
	return s, nil
}

// start runs a session whose change lock is held. If lazy, it starts no process
// and does not wait for an attached daemon.
func (f *Fleet) start(ctx context.Context, s *session, lazy bool) error {
	f.stopIfFailed(s)
	switch {
	case s.client != nil:
		return nil
	case s.gone:
		return errMoving
	case f.life.Err() != nil:
		return errStopping
	case s.Pairing != "":
		client, err := f.attach(ctx, s.Pairing, lazy)
		if err != nil {
			return err
		}
		return f.markRunning(s, nil, client)
	}
	if err := f.needHost(); err != nil {
		return err
	}
	if err := f.takeSlot(); err != nil {
		return err
	}
	var box hosted.Box
	err := f.fetch(ctx, s)
	if err == nil {
		box, err = f.config.Host.Start(ctx, f.path(sandboxesDir, s.Sandbox), s.Policy, lazy)
	}
	if err != nil {
		f.freeSlot()
		return err
	}
	return f.markRunning(s, box, box.Client())
}

func (f *Fleet) attach(ctx context.Context, pairing string, lazy bool) (_ *agentlink.Client, err error) {
	defer recoverInto(&err)
	if lazy {
		return f.hub.Open(pairing)
	}
	return f.hub.Connect(ctx, pairing)
}

func (f *Fleet) markRunning(s *session, box hosted.Box, client *agentlink.Client) error {
	if f.replica != nil && box != nil {
		client = agentlink.NewClient(onceOnly{f, s, box.Handler()})
	}
	var lapsed bool
	f.update(func() {
		s.box, s.client, s.State, s.LastUsed = box, client, Running, time.Now().UTC()
		if f.replica != nil {
			s.term, lapsed = f.replica.term, f.lapsedLocked()
		}
	})
	if lapsed {
		return errors.Join(store.ErrDatabaseDown, f.disconnect(s, Idle))
	}
	s.checked = time.Now()
	return f.save(s)
}

// disconnect ends whatever runs for a session whose change lock is held, and
// leaves it in the given state. Its requests in flight are interrupted.
func (f *Fleet) disconnect(s *session, state State) error {
	box, client := s.box, s.client
	f.update(func() { s.box, s.client, s.State = nil, nil, state })
	return f.end(box, client)
}

func (f *Fleet) end(box hosted.Box, client *agentlink.Client) error {
	if box != nil {
		defer f.freeSlot()
	}
	return closeBoth(box, client)
}

func closeBoth(box hosted.Box, client *agentlink.Client) (err error) {
	if client != nil {
		err = contain(client.Close)
	}
	if box != nil {
		err = errors.Join(err, contain(box.Close))
	}
	return err
}

// stop makes a running session idle.
func (f *Fleet) stop(s *session) error {
	err := f.disconnect(s, Idle)
	return errors.Join(err, f.save(s))
}

// stopIfFailed makes a session idle if its daemon has failed or its term is over, so that
// the next request gets a new one on the same files.
func (f *Fleet) stopIfFailed(s *session) {
	if s.client != nil && s.term != nil && s.term.isOver() {
		if err := f.stop(s); !errors.Is(err, store.ErrFenced) {
			f.reportOnce(err, "stopping a session after the lease had lapsed")
		}
	}
	if err := failureOf(s.box); err != nil {
		f.config.Log.Error().Err(err).Str("session", s.ID).Msg("stopping a sandbox that has failed")
		f.report(f.stop(s), "stopping a sandbox that has failed")
	}
}

// destroy ends a session whose change lock is held. The record goes first, so
// that no crash can bring back a part of it.
func (f *Fleet) destroy(s *session) error {
	err := f.records.Delete(context.Background(), store.Sessions, s.ID)
	if err != nil && s.ready {
		f.update(func() { s.doubted = f.replica != nil }) // the record may be gone all the same
		return f.heedFence(s, err)
	}
	if err != nil {
		f.abandon(store.Sessions, s.ID)
	}
	return errors.Join(err, f.forget(s))
}

// forget drops a session and deletes its files, and leaves its record alone.
func (f *Fleet) forget(s *session) error {
	err := f.drop(s)
	return errors.Join(err, f.removeSandbox(s.Sandbox))
}

// drop stops a session whose change lock is held, and takes it out of memory.
func (f *Fleet) drop(s *session) error {
	f.unlist(s)
	if s.client == nil {
		return nil
	}
	return f.disconnect(s, Idle)
}

func (f *Fleet) unlist(s *session) {
	f.mu.Lock()
	defer f.mu.Unlock()
	s.ready, s.gone = false, true
	if f.sessions[s.ID] == s {
		delete(f.sessions, s.ID)
	}
}

func (f *Fleet) removeSandbox(name string) error {
	if name == "" || f.config.Host == nil {
		return nil
	}
	return f.config.Host.Remove(f.path(sandboxesDir, name))
}

// Release destroys a hosted session with its files, and forgets an attached one.
func (f *Fleet) Release(ctx context.Context, id string) error {
	s, err := f.lockSession(ctx, id, toManage)
	if err != nil {
		return err
	}
	defer s.change.Unlock()
	return f.destroy(s)
}

// Pause stops a session's processes, and keeps it until it is resumed or released.
func (f *Fleet) Pause(ctx context.Context, id string) (Record, error) {
	s, err := f.lockSession(ctx, id, toManage)
	if err != nil {
		return Record{}, err
	}
	defer s.change.Unlock()
	if s.Pairing != "" && s.State != Paused {
		if err := f.start(ctx, s, true); err == nil {
			killBackground(ctx, s.client)
		}
	}
	ran := s.box != nil
	err = f.disconnect(s, Paused)
	err = errors.Join(err, f.save(s))
	if ran && s.ready {
		// The sweep measures only what runs, so a quick pause would escape the disk limit.
		if err := f.measure(s); errors.Is(err, protocol.NoSpace) {
			f.report(f.trim(s), "making room in a sandbox that is over the disk limit")
		}
	}
	if err == nil {
		err = f.handOver(s)
	}
	return f.record(s), err
}

// killBackground stops the processes of a daemon whose sandbox is not ours to end.
// It does what it can: an owner's sleeping laptop must not prevent a pause.
func killBackground(ctx context.Context, client *agentlink.Client) {
	ctx, cancel := context.WithTimeout(ctx, ownerPatience)
	defer cancel()
	processes, _ := client.Processes(ctx)
	for _, process := range processes {
		if process.Running {
			_ = client.Process(process.Proc).Signal(ctx, "KILL")
		}
	}
}

// Resume makes a session run.
func (f *Fleet) Resume(ctx context.Context, id string) (Record, error) {
	s, err := f.lockSession(ctx, id, toRun)
	if err != nil {
		return Record{}, err
	}
	defer s.change.Unlock()
	err = f.startOrHandOn(ctx, s, false)
	return f.record(s), err
}
