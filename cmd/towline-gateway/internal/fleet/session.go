package fleet

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/hosted"
	"github.com/towline-dev/towline/internal/disk/statefile"
	"github.com/towline-dev/towline/protocol"
)

// ownerPatience bounds a wait for an attached daemon that may be asleep.
const ownerPatience = 10 * time.Second

// session is a record and what runs for it. Its fields are written under both
// change and Fleet.mu, and so may be read under either; LastUsed and the last
// three belong to Fleet.mu alone.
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

// NoSession is the error for an id that does not exist or is another user's.
func NoSession(id string) error {
	return protocol.Errorf(protocol.NotFound, "there is no sandbox %.64q; it may have been released, or cleaned up when idle", id)
}

func (f *Fleet) update(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
}

func (f *Fleet) snapshot(s *session) (record Record) {
	f.update(func() { record = s.Record })
	return record
}

func (f *Fleet) save(s *session) error {
	return statefile.Save(f.path(sessionsDir, s.ID+recordSuffix), f.snapshot(s))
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
func (f *Fleet) lockSession(id string) (s *session, err error) {
	if f.update(func() { s = f.sessions[id] }); s == nil {
		return nil, NoSession(id)
	}
	if s.change.Lock(); !s.ready {
		s.change.Unlock()
		return nil, NoSession(id)
	}
	return s, nil
}

// Use calls do with the session's client, waking the session if it is idle, and
// keeps it from going idle meanwhile. grows says that do could take more disk.
func (f *Fleet) Use(ctx context.Context, id string, grows bool, do func(*agentlink.Client) error) error {
	s, client, full := f.enter(id)
	if client == nil {
		locked, err := f.lockSession(id)
		if err != nil {
			return err
		}
		if locked.State == Paused {
			err = protocol.Errorf(protocol.Conflict, "the session is paused; resume it first")
		} else if err = f.start(ctx, locked, true); err == nil {
			s, client, full = f.enter(id)
		}
		if locked.change.Unlock(); err != nil {
			return err
		}
	}
	defer f.update(func() { s.requests, s.LastUsed = s.requests-1, time.Now().UTC() })
	if grows && full {
		if err := f.measure(s); err != nil {
			return err
		}
	}
	if client.State() != agentlink.Online {
		wait, cancel := context.WithTimeout(ctx, ownerPatience)
		defer cancel()
		if err := client.WaitOnline(wait); err != nil && wait.Err() == nil {
			return err
		} else if err != nil {
			return protocol.Errorf(protocol.Unavailable, "the daemon is offline, so nothing ran; try again when its owner has started it")
		}
	}
	err := do(client)
	if f.update(func() { full = s.overflowed == client }); full && (errors.Is(err, agentlink.ErrClosed) || errors.Is(err, protocol.Interrupted)) {
		return protocol.Errorf(protocol.NoSpace, "the sandbox went over its disk limit, so its processes were stopped, and /tmp, ~/.cache and unfinished changes are dropped")
	}
	return err
}

// enter counts a request of a session, if that is running.
func (f *Fleet) enter(id string) (s *session, client *agentlink.Client, full bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if s = f.sessions[id]; s == nil || s.client == nil {
		return nil, nil, false
	}
	s.requests++
	return s, s.client, s.full
}

// start runs a session whose change lock is held. If lazy, it starts no process
// and does not wait for an attached daemon.
func (f *Fleet) start(ctx context.Context, s *session, lazy bool) error {
	switch {
	case s.client != nil:
		return nil
	case f.life.Err() != nil:
		return errStopping
	case s.Pairing != "":
		connect := func() (*agentlink.Client, error) { return f.hub.Connect(ctx, s.Pairing) }
		if lazy {
			connect = func() (*agentlink.Client, error) { return f.hub.Open(s.Pairing) }
		}
		client, err := connect()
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
	if box != nil {
		defer f.freeSlot()
		return box.Close()
	} else if client != nil {
		return client.Close()
	}
	return nil
}

// stop makes a running session idle.
func (f *Fleet) stop(s *session) error { return errors.Join(f.disconnect(s, Idle), f.save(s)) }

// destroy ends a session whose change lock is held. The record goes first, so
// that no crash can bring back a part of it.
func (f *Fleet) destroy(s *session) error {
	err := os.Remove(f.path(sessionsDir, s.ID+recordSuffix))
	if err != nil && !errors.Is(err, fs.ErrNotExist) && s.ready {
		return err
	}
	f.update(func() { s.ready = false; delete(f.sessions, s.ID) })
	err = f.disconnect(s, Idle)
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
	if s.Pairing != "" && s.State != Paused && f.start(ctx, s, true) == nil {
		killBackground(ctx, s.client)
	}
	ran := s.box != nil
	err = errors.Join(f.disconnect(s, Paused), f.save(s))
	// Or pausing between two sweeps would escape the disk limit.
	if ran && errors.Is(f.measure(s), protocol.NoSpace) {
		f.report(f.trim(s), "making room in a sandbox that is over the disk limit")
	}
	return f.snapshot(s), err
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
	return f.snapshot(s), err
}
