package fleet

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/towline-dev/towline/cmd/towline-gateway/internal/store"
)

// A user's snapshot is an export that the gateway keeps. Unlike those by which a session
// moves, it has no request journal or history, which must belong to one session only.

// rememberedRestores bounds the keys in a session's record.
const rememberedRestores = 32

// TakeSnapshot stores a hosted session under the User, Name, Key and Request of want.
// A repeated Key gets the first snapshot.
func (f *Fleet) TakeSnapshot(ctx context.Context, want Identity, of Record) (Archive, error) {
	// This sends the request to the session's replica before anything is reserved.
	s, err := f.lockSession(ctx, of.ID, toManage)
	if err != nil {
		return Archive{}, err
	}
	s.change.Unlock()
	assignID(&want, "sn_")
	added := Archive{Identity: want, Session: of.ID, Policy: of.Policy, Managed: of.Managed}
	return f.addArchive(ctx, &added, f.config.MaxSnapshots, func(blob io.Writer) error {
		exported, err := f.Export(ctx, of.ID)
		if err != nil {
			return err
		}
		defer exported.Close()
		_, err = io.Copy(blob, exported)
		return err
	})
}

// unpackSnapshot makes a sandbox's directory.
func (f *Fleet) unpackSnapshot(ctx context.Context, dir, id string) error {
	blob, err := f.openArchive(ctx, store.Snapshots, id)
	if err != nil {
		return err
	}
	defer blob.Close()
	_, err = f.config.Host.Import(dir, blob)
	return err
}

// RestoreSnapshot stops a hosted session and gives it a snapshot's files. They are unpacked
// beside its own, so that a failure loses nothing. A repeat of restore's Key does nothing.
func (f *Fleet) RestoreSnapshot(ctx context.Context, id, snapshot string, restore store.Restore) (Record, error) {
	s, err := f.lockSession(ctx, id, toManage)
	if err != nil {
		return Record{}, err
	}
	defer s.change.Unlock()
	if slices.Contains(s.Restores, restore) {
		return f.record(s), nil
	}
	if slices.ContainsFunc(s.Restores, func(earlier store.Restore) bool { return earlier.Key == restore.Key }) {
		return Record{}, errKeyReused
	}
	if err := f.needFiles(ctx, s); err != nil {
		return Record{}, err
	}
	sandbox := newName(store.SandboxPrefix)
	if err := f.prepareHeir(ctx, s, sandbox, snapshot); err != nil {
		return Record{}, errors.Join(err, f.removeSandbox(sandbox))
	}
	err = f.switchSandbox(s, sandbox, restore)
	return f.record(s), err
}

// prepareHeir makes the sandbox that is to replace that of s, which it stops.
func (f *Fleet) prepareHeir(ctx context.Context, s *session, sandbox, snapshot string) error {
	dir := f.path(sandboxesDir, sandbox)
	if err := f.unpackSnapshot(ctx, dir, snapshot); err != nil {
		return err
	}
	if s.client != nil {
		if err := f.stop(s); err != nil {
			return err
		}
	}
	return f.config.Host.Inherit(dir, f.path(sandboxesDir, s.Sandbox))
}

// switchSandbox makes a stopped session use another directory, and deletes the one that it had.
func (f *Fleet) switchSandbox(s *session, sandbox string, restore store.Restore) (err error) {
	before := f.record(s)
	restores := before.Restores
	if restore.Key != "" {
		restores = slices.Concat(restores[max(0, len(restores)+1-rememberedRestores):], []store.Restore{restore})
	}
	f.update(func() { s.Sandbox, s.Restores, s.LastUsed = sandbox, restores, time.Now().UTC() })
	if f.replica != nil {
		// First, or a lost volume would undo a restore that the record says is done.
		err = f.snapshot(s)
	}
	if err == nil {
		err = f.save(s)
	}
	if err != nil && s.ready {
		// The stored record may name either directory. Both stay, and the next start clears one away.
		f.update(func() { s.Sandbox, s.Restores, s.doubted = before.Sandbox, before.Restores, f.replica != nil })
		s.snapshotted = time.Time{}
		return err
	}
	f.report(f.removeSandbox(before.Sandbox), "removing the files that a snapshot has replaced")
	return err
}
