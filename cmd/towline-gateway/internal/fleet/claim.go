package fleet

import (
	"context"
	"errors"
	"time"

	"github.com/towline-dev/towline/cmd/towline-gateway/internal/store"
	"github.com/towline-dev/towline/protocol"
)

// purpose says what a session is locked for. Only a replica with room claims one to run it.
type purpose bool

const toManage, toRun purpose = false, true

// ReplicaID names the fleet in its cluster, and is empty outside one.
func (f *Fleet) ReplicaID() string {
	if f.replica == nil {
		return ""
	}
	return f.replica.db.Self()
}

// find asks the database for a session, unless the request just has.
func (f *Fleet) find(ctx context.Context, id string) (place store.Place, err error) {
	trip := tripOf(ctx)
	trip.with(func() { place = trip.found })
	if place.ID == id {
		return place, nil
	}
	place, err = f.replica.db.Find(ctx, id)
	if errors.Is(err, store.ErrNotFound) {
		return place, NoSession(id)
	}
	trip.with(func() { trip.found = place })
	return place, err
}

// claim takes a session that the replica does not hold, and returns it with its change
// lock held. If the session changes hands meanwhile, the error is [store.ErrFenced].
func (f *Fleet) claim(ctx context.Context, id string, why purpose) (*session, error) {
	r, trip := f.replica, tripOf(ctx)
	place, err := f.find(ctx, id)
	trip.with(func() { trip.found = store.Place{} }) // it is about to be out of date
	switch {
	case err != nil:
		return nil, err
	case place.Holder.ID != "" && place.Holder.ID != r.db.Self():
		trip.leaveFor(place.Holder)
		return nil, errMoving
	case place.Stranded > 0 && place.Stranded < r.VolumeWait:
		return nil, protocol.Errorf(protocol.Unavailable, "the replica with the session's newest files is down; "+
			"within %v it is back, or the session resumes from its last snapshot",
			(r.VolumeWait-place.Stranded).Truncate(time.Second)+time.Second)
	}
	s := &session{Record: place.Session}
	s.change.Lock()
	// It is listed before there is known to be room, so that a drain cannot overlook it.
	if err := f.add(s); err != nil {
		return nil, err
	}
	var claimed Record
	// If the database names this replica, an earlier claim succeeded unheard, and no other can take it.
	err = f.needRoom(why == toRun && s.Pairing == "")
	if err != nil && place.Holder.ID == "" {
		err = f.handOn(ctx, err)
	} else {
		claimed, err = r.db.Claim(context.WithoutCancel(ctx), place.Session)
	}
	if err != nil {
		f.unlist(s)
		s.change.Unlock()
		return nil, err
	}
	if place.Sandbox != "" {
		f.noteRollback(claimed)
	}
	f.update(func() { s.Record, s.ready = claimed, true })
	return s, nil
}

func (f *Fleet) noteRollback(record Record) {
	f.replica.rollbacks.Add(1)
	f.config.Log.Warn().Str("session", record.ID).Time("snapshot", record.Rollbacks[0]).
		Msg("a session's volume is gone, so it resumes from its last snapshot")
}

// needRoom refuses another session, if the replica is draining or has no room for its sandbox.
func (f *Fleet) needRoom(forSandbox bool) error {
	switch {
	case f.replica == nil:
		return nil
	case f.Status().Draining:
		return errStopping
	case forSandbox && f.room() <= 0:
		return f.noRoom()
	}
	return nil
}

// handOn sends a request that was refused for lack of room to a replica that has some, and returns the refusal.
func (f *Fleet) handOn(ctx context.Context, refusal error) error {
	trip := tripOf(ctx)
	if trip == nil || (!errors.Is(refusal, errNoRoom) && refusal != errStopping) {
		return refusal
	}
	other, err := f.replica.db.Roomiest(ctx, trip.Via)
	if err == nil {
		trip.leaveFor(other)
	} else if !errors.Is(err, store.ErrNotFound) {
		return err
	}
	return refusal
}

// startOrHandOn is start, but leaves a session that finds no room to a replica that has some.
func (f *Fleet) startOrHandOn(ctx context.Context, s *session, lazy bool) error {
	err := f.start(ctx, s, lazy)
	if f.replica == nil || !errors.Is(err, errNoRoom) {
		return err
	}
	if err := f.handOver(s); err != nil {
		return err
	}
	return f.handOn(ctx, err)
}

// confirm makes sure that the replica should go on with a session whose change lock is held.
// If it should not, the session is no longer ready.
func (f *Fleet) confirm(s *session) error {
	var doubted, draining bool
	f.update(func() { doubted, draining = s.doubted, f.replica.draining })
	var err error
	if draining && s.client == nil {
		err = f.handOver(s)
	} else if doubted {
		err = f.save(s)
		f.update(func() { s.doubted = err != nil })
	}
	if !s.ready {
		return nil
	}
	return err
}
