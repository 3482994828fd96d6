package fleet

import (
	"context"
	"errors"
	"time"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/protocol"
)

// Use calls do with the session's client, waking the session if it is idle, and
// keeps it from going idle meanwhile. grows says that do could take more disk.
func (f *Fleet) Use(ctx context.Context, id string, grows bool, do func(*agentlink.Client) error) error {
	s, client := f.enter(id)
	if client == nil {
		var err error
		s, client, err = f.wake(ctx, id)
		if err != nil {
			return err
		}
	}
	defer f.leave(s)
	if err := tripOf(ctx).settle(f.record(s).Rollbacks); err != nil {
		return err
	}
	if grows && f.isFull(s) {
		if err := f.measure(s); err != nil {
			return err
		}
	}
	if err := waitOnline(ctx, client); err != nil {
		return err
	}
	err := do(client)
	if refusal := tripOf(ctx).takeRefusal(); refusal != nil {
		return refusal
	}
	interrupted := errors.Is(err, agentlink.ErrClosed) || errors.Is(err, protocol.Interrupted)
	if interrupted && f.closedForDisk(s, client) {
		return protocol.Errorf(protocol.NoSpace,
			"the sandbox went over its disk limit, so its processes were stopped, "+
				"and /tmp, ~/.cache and unfinished changes are dropped")
	}
	return err
}

// enter counts a request of a session and returns its client, if it is running and sound.
func (f *Fleet) enter(id string) (*session, *agentlink.Client) {
	f.mu.Lock()
	s := f.sessions[id]
	if s == nil || s.client == nil || s.doubted || s.leaving || (s.term != nil && s.term.isOver()) {
		f.mu.Unlock()
		return nil, nil
	}
	s.requests++
	box, client := s.box, s.client
	f.mu.Unlock()
	if err := failureOf(box); err != nil {
		f.leave(s)
		return nil, nil
	}
	return s, client
}

var errPaused = protocol.Errorf(protocol.Conflict, "the session is paused; resume it first")

// wake is enter for a session that must be started first.
func (f *Fleet) wake(ctx context.Context, id string) (*session, *agentlink.Client, error) {
	// Asked before the lock too, so that a paused session is not claimed for nothing.
	if record, err := f.Session(ctx, id); err == nil && record.State == Paused {
		return nil, nil, errPaused
	}
	s, err := f.lockSession(ctx, id, toRun)
	if err != nil {
		return nil, nil, err
	}
	defer s.change.Unlock()
	if s.State == Paused {
		return nil, nil, errPaused
	}
	if err := f.startOrHandOn(ctx, s, true); err != nil {
		return nil, nil, err
	}
	f.update(func() { s.requests++ })
	return s, s.client, nil
}

func (f *Fleet) leave(s *session) {
	f.mu.Lock()
	defer f.mu.Unlock()
	s.requests--
	s.LastUsed = time.Now().UTC()
}

func (f *Fleet) closedForDisk(s *session, client *agentlink.Client) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return s.overflowed == client
}

func waitOnline(ctx context.Context, client *agentlink.Client) error {
	if client.State() == agentlink.Online {
		return nil
	}
	wait, cancel := context.WithTimeout(ctx, ownerPatience)
	defer cancel()
	err := client.WaitOnline(wait)
	if err != nil && wait.Err() != nil {
		return protocol.Errorf(protocol.Unavailable,
			"the daemon is offline, so nothing ran; try again when its owner has started it")
	}
	return err
}
