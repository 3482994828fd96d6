package fleet

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"time"

	"github.com/towline-dev/towline/cmd/towline-gateway/internal/store"
	"github.com/towline-dev/towline/protocol"
)

// Create starts the session that want describes by its User, Name, Key, Request,
// Managed, and either Pairing or a Policy with any Codebase or FromSnapshot. If exported is
// not nil, the files and Policy come from that archive. A repeated Key gets the first session.
func (f *Fleet) Create(ctx context.Context, want Record, exported io.Reader) (Record, error) {
	if want.Pairing == "" {
		want.Preset = cmp.Or(want.Preset, f.config.Preset)
		if err := f.needHost(); err != nil {
			return Record{}, err
		}
		if err := want.Validate(); err != nil {
			return Record{}, err
		}
	}
	assignID(&want.Identity, "sb_")
	want.State, want.LastUsed, want.Fence = Idle, want.Created, store.FirstFence
	s := &session{Record: want}
	s.change.Lock()
	defer s.change.Unlock()
	// It is listed before it is reserved, so that a retry can always find it and wait.
	if err := f.add(s); err != nil {
		return Record{}, err
	}
	first, repeated, err := f.admit(ctx, s)
	if err != nil || repeated {
		f.unlist(s)
		return first, err
	}
	if err := f.build(ctx, s, exported); err != nil {
		f.report(f.destroy(s), "removing a session that did not start")
		return Record{}, f.handOn(ctx, err)
	}
	f.update(func() { s.ready = true })
	return f.record(s), nil
}

func (f *Fleet) add(s *session) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case f.life.Err() != nil:
		return errStopping
	case f.lapsedLocked():
		return store.ErrDatabaseDown
	case f.sessions[s.ID] != nil:
		return store.ErrFenced // another request is claiming it
	}
	f.sessions[s.ID] = s
	return nil
}

// admit reserves a place for s. If an earlier request has its Key, admit waits for
// that one's session and returns it, or tries again if it fails to start.
func (f *Fleet) admit(ctx context.Context, s *session) (first Record, repeated bool, err error) {
	failed := ""
	for {
		id, err := f.reserve(ctx, store.Sessions, s.Identity, f.config.MaxSessions, "release")
		if err != nil || id == "" {
			return Record{}, false, err
		}
		if id == failed {
			return Record{}, false, protocol.Errorf(protocol.Conflict,
				"the first request with this Idempotency-Key failed and could not be undone; use a new one")
		}
		earlier, err := f.lockHeld(id)
		if err != nil {
			return Record{}, false, err
		}
		if earlier != nil {
			defer earlier.change.Unlock()
			return f.record(earlier), true, nil
		}
		if f.replica != nil {
			first, err = f.Session(ctx, id)
			if errors.Is(err, protocol.NotFound) {
				err = protocol.Errorf(protocol.Busy,
					"the first request with this Idempotency-Key is still going on; try again")
			}
			return first, true, err
		}
		failed = id
	}
}

// build gives a new session its files, and starts it.
func (f *Fleet) build(ctx context.Context, s *session, exported io.Reader) error {
	if err := f.needRoom(s.Pairing == ""); err != nil {
		return err
	}
	if s.Pairing != "" {
		if err := f.projects.admit(s.User, s.Pairing, f.config.MaxSessions, time.Now()); err != nil {
			return err
		}
		return f.start(ctx, s, false)
	}
	if f.Status().BlobsDown {
		return store.ErrBlobsDown
	}
	empty := exported == nil && s.Codebase == "" && s.FromSnapshot == ""
	if empty && len(s.Rules) == 0 && s.Preset == f.config.Preset {
		w, ok := f.takeWarm()
		if ok {
			f.update(func() { s.Sandbox, s.Warm = w.name, true })
			return f.markRunning(s, w.box, w.box.Client())
		}
	}
	f.update(func() { s.Sandbox = newName(store.SandboxPrefix) })
	dir := f.path(sandboxesDir, s.Sandbox)
	if exported != nil {
		if err := tripOf(ctx).settle(nil); err != nil {
			return err
		}
		policy, err := f.config.Host.Import(dir, exported)
		if err != nil {
			return err
		}
		policy.Preset = cmp.Or(policy.Preset, f.config.Preset)
		f.update(func() { s.Policy = policy })
		return f.startWithFiles(ctx, s)
	}
	if s.FromSnapshot != "" {
		if err := f.unpackSnapshot(ctx, dir, s.FromSnapshot); err != nil {
			return err
		}
		return f.startWithFiles(ctx, s)
	}
	var files io.Reader
	if s.Codebase != "" {
		archive, err := f.openArchive(ctx, store.Codebases, s.Codebase)
		if err != nil {
			return err
		}
		defer archive.Close()
		files = archive
	}
	if _, err := f.config.Host.Create(dir, files); err != nil {
		return err
	}
	if files == nil {
		return f.start(ctx, s, false)
	}
	return f.startWithFiles(ctx, s)
}

// startWithFiles takes a first snapshot in a cluster, or a lost volume would leave the session empty.
func (f *Fleet) startWithFiles(ctx context.Context, s *session) error {
	if f.replica != nil {
		if err := f.snapshot(s); err != nil {
			return err
		}
	}
	return f.start(ctx, s, false)
}

// needFiles makes sure that the files of a session whose change lock is held are here.
func (f *Fleet) needFiles(ctx context.Context, s *session) error {
	if s.Pairing != "" {
		return protocol.Errorf(protocol.BadRequest,
			"an attached session has no export and no snapshots: its files are on its owner's machine")
	}
	if err := f.needHost(); err != nil {
		return err
	}
	f.stopIfFailed(s)
	if s.gone {
		return errMoving
	}
	return f.fetch(ctx, s)
}

// Export returns a hosted session as an archive in a file that has no name. The
// session is frozen only while that is written, however slowly it is then read.
func (f *Fleet) Export(ctx context.Context, id string) (*os.File, error) {
	s, err := f.lockSession(ctx, id, toManage)
	if err != nil {
		return nil, err
	}
	defer s.change.Unlock()
	if err := f.needFiles(ctx, s); err != nil {
		return nil, err
	}
	file, err := f.spool()
	if err != nil {
		return nil, err
	}
	err = f.config.Host.Export(ctx, f.path(sandboxesDir, s.Sandbox), s.Policy, s.box, file)
	if err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}
