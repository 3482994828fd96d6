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
// LastUsed, requests, full and overflowed, which Fleet.mu alone guards.
type session struct {
	// change is held while the session starts, stops or is exported.
	change sync.Mutex
	Record
	// ready is false until the session has first started, and once it is destroyed.
	ready  bool
	client *agentlink.Client // nil unless it runs
	box    hosted.Box        // nil too if it is attached

	requests int
	// full means that it was over the disk limit when last measured.
	full bool
	// overflowed is the last client that was closed for that reason.
	overflowed *agentlink.Client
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
func (f *Fleet) Session(id string) (Record, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if s := f.sessions[id]; s != nil && s.ready {
		return s.Record, nil
	}
	return Record{}, NoSession(id)
}

// Sessions returns the sessions of the users that wanted accepts, the oldest first.
func (f *Fleet) Sessions(wanted func(user string) bool) (records []Record) {
	f.update(func() {
		for _, s := range f.sessions {
			if s.ready && wanted(s.User) {
				records = append(records, s.Record)
			}
		}
	})
	slices.SortFunc(records, func(a, b Record) int { return oldestFirst(a.Identity, b.Identity) })
	return records
}

// lockSession returns a session with its change lock held.
func (f *Fleet) lockSession(id string) (*session, error) {
	f.mu.Lock()
	s := f.sessions[id]
	f.mu.Unlock()
	if s == nil {
		return nil, NoSession(id)
	}
	s.change.Lock()
	if !s.ready {
		s.change.Unlock()
		return nil, NoSession(id)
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
	box, err := f.config.Host.Start(ctx, f.path(sandboxesDir, s.Sandbox), s.Policy, lazy)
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
	f.update(func() { s.box, s.client, s.State, s.LastUsed = box, client, Running, time.Now().UTC() })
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
	switch {
	case box != nil:
		defer f.freeSlot()
		return contain(box.Close)
	case client != nil:
		return contain(client.Close)
	}
	return nil
}

// stop makes a running session idle.
func (f *Fleet) stop(s *session) error {
	err := f.disconnect(s, Idle)
	return errors.Join(err, f.save(s))
}

// stopIfFailed makes a session idle if its daemon has failed, so that the next
// request gets a new one on the same files.
func (f *Fleet) stopIfFailed(s *session) {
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
		return err
	}
	f.update(func() {
		s.ready = false
		delete(f.sessions, s.ID)
	})
	err = errors.Join(err, f.disconnect(s, Idle))
	if s.Sandbox != "" && f.config.Host != nil {
		err = errors.Join(err, f.config.Host.Remove(f.path(sandboxesDir, s.Sandbox)))
	}
	return err
}

// Release destroys a hosted session with its files, and forgets an attached one.
func (f *Fleet) Release(id string) error {
	s, err := f.lockSession(id)
	if err != nil {
		return err
	}
	defer s.change.Unlock()
	return f.destroy(s)
}

// Pause stops a session's processes, and keeps it until it is resumed or released.
func (f *Fleet) Pause(ctx context.Context, id string) (Record, error) {
	s, err := f.lockSession(id)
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
	if ran {
		// The sweep measures only what runs, so a quick pause would escape the disk limit.
		if err := f.measure(s); errors.Is(err, protocol.NoSpace) {
			f.report(f.trim(s), "making room in a sandbox that is over the disk limit")
		}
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
	s, err := f.lockSession(id)
	if err != nil {
		return Record{}, err
	}
	defer s.change.Unlock()
	err = f.start(ctx, s, false)
	return f.record(s), err
}
