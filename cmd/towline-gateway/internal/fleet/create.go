package fleet

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/towline-dev/towline/protocol"
)

var errKeyReused = protocol.Errorf(protocol.Conflict, "this Idempotency-Key was used for another request; use a new one")

// Create starts the session that want describes by its User, Name, Key, Request,
// Managed, and either Pairing or Policy and Codebase. If exported is not nil, the
// files and Policy come from that archive. A repeated Key gets the first session.
func (f *Fleet) Create(ctx context.Context, want Record, exported io.Reader) (Record, error) {
	if want.Pairing == "" {
		want.Preset = cmp.Or(want.Preset, f.config.Preset)
		if err := cmp.Or(f.needHost(), want.Validate()); err != nil {
			return Record{}, err
		}
	}
	want.assign("sb_")
	want.State, want.LastUsed = Idle, want.Created
	s := &session{Record: want}
	s.change.Lock()
	defer s.change.Unlock()
	for {
		first, err := f.admit(s)
		if err != nil {
			return Record{}, err
		} else if first == nil {
			break
		}
		if first, err := f.lockSession(first.ID); err == nil {
			defer first.change.Unlock()
			return f.snapshot(first), nil
		}
	}
	if err := f.build(ctx, s, exported); err != nil {
		f.report(f.destroy(s), "removing a session that did not start")
		return Record{}, err
	}
	f.update(func() { s.ready = true })
	return f.snapshot(s), nil
}

// admit adds s, unless a session with its Key is there already.
func (f *Fleet) admit(s *session) (first *session, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.life.Err() != nil {
		return nil, errStopping
	}
	owned := 0
	for _, other := range f.sessions {
		if s.Key != "" && other.Key == s.Key {
			if other.Request != s.Request {
				return nil, errKeyReused
			}
			return other, nil
		}
		if other.User == s.User {
			owned++
		}
	}
	if owned >= f.config.MaxSessions {
		return nil, protocol.Errorf(protocol.Busy, "the user has %d sessions, which is the most; release one", owned)
	}
	f.sessions[s.ID] = s
	return nil, nil
}

// build gives a new session its files, and starts it.
func (f *Fleet) build(ctx context.Context, s *session, exported io.Reader) error {
	if s.Pairing != "" {
		return f.start(ctx, s, false)
	}
	if exported == nil && s.Codebase == "" && len(s.Rules) == 0 && s.Preset == f.config.Preset {
		if w, ok := f.takeWarm(); ok {
			f.update(func() { s.Sandbox, s.Warm = w.name, true })
			return f.markRunning(s, w.box, w.box.Client())
		}
	}
	f.update(func() { s.Sandbox = newName(sandboxPrefix) })
	dir := f.path(sandboxesDir, s.Sandbox)
	if exported != nil {
		policy, err := f.config.Host.Import(dir, exported)
		if err != nil {
			return err
		}
		policy.Preset = cmp.Or(policy.Preset, f.config.Preset)
		f.update(func() { s.Policy = policy })
		return f.start(ctx, s, false)
	}
	var files io.Reader
	if s.Codebase != "" {
		archive, err := os.Open(f.path(codebasesDir, s.Codebase+archiveSuffix))
		if errors.Is(err, fs.ErrNotExist) {
			return NoCodebase(s.Codebase)
		} else if err != nil {
			return err
		}
		defer archive.Close()
		files = archive
	}
	if _, err := f.config.Host.Create(dir, files); err != nil {
		return err
	}
	return f.start(ctx, s, false)
}

// Export returns a hosted session as an archive in a file that has no name. The
// session is frozen only while that is written, however slowly it is then read.
func (f *Fleet) Export(ctx context.Context, id string) (*os.File, error) {
	s, err := f.lockSession(id)
	if err != nil {
		return nil, err
	}
	defer s.change.Unlock()
	if s.Pairing != "" {
		return nil, protocol.Errorf(protocol.BadRequest, "an attached session cannot be exported: its files are on its owner's machine")
	}
	if err := f.needHost(); err != nil {
		return nil, err
	}
	file, err := os.CreateTemp(f.path(spoolDir), "")
	if err != nil {
		return nil, err
	}
	if err = os.Remove(file.Name()); err == nil {
		err = f.config.Host.Export(ctx, f.path(sandboxesDir, s.Sandbox), s.Policy, s.box, file)
	}
	if err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}
