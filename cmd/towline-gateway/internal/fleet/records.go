package fleet

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/towline-dev/towline/cmd/towline-gateway/internal/store"
	"github.com/towline-dev/towline/protocol"
)

// The fleet describes sessions and archives by their stored records.
type (
	Identity = store.Identity
	Record   = store.Session
	State    = store.State
	Archive  = store.Archive
)

// The states of a session.
const (
	Running = store.Running
	Idle    = store.Idle
	Paused  = store.Paused
)

// The fleet's working directories, within Config.Dir.
const (
	sandboxesDir = store.SandboxesDir
	spoolDir     = store.SpoolDir
)

func (f *Fleet) path(parts ...string) string {
	return filepath.Join(f.config.Dir, filepath.Join(parts...))
}

func newName(prefix string) string { return prefix + strings.ToLower(rand.Text()) }

// assignID completes the identity of something new.
func assignID(id *Identity, prefix string) {
	id.Version = store.Version
	id.ID = newName(prefix)
	id.Created = time.Now().UTC()
}

func oldestFirst(a, b Identity) int { return a.Created.Compare(b.Created) }

// Secret returns the signing secret that is kept with the state, making it the first time.
func (f *Fleet) Secret() ([]byte, error) { return f.records.Secret(f.life) }

var errKeyReused = protocol.Errorf(protocol.Conflict,
	"this Idempotency-Key was used for another request; use a new one")

// reserve is [store.Records.Reserve] with errors for the user. remedy is the verb
// that frees a place.
func (f *Fleet) reserve(ctx context.Context, kind store.Kind, id Identity, limit int, remedy string) (string, error) {
	first, err := f.records.Reserve(context.WithoutCancel(ctx), kind, id, limit)
	switch {
	case errors.Is(err, store.ErrKeyReused):
		return "", errKeyReused
	case errors.Is(err, store.ErrDatabaseDown):
		f.abandon(kind, id.ID) // it may have been made all the same
	case errors.Is(err, store.ErrLimit):
		return "", protocol.Errorf(protocol.Busy, "the user has %d %s, which is the most; %s one", limit, kind, remedy)
	}
	return first, err
}

// save stores a session whose change lock is held. No caller's hang-up may cancel it.
func (f *Fleet) save(s *session) error {
	return f.heedFence(s, f.records.SaveSession(context.Background(), f.record(s)))
}

// load opens the store, takes up its sessions, and deletes the working files that none names.
func (f *Fleet) load(ctx context.Context) error {
	if f.config.Cluster != nil {
		if err := f.openReplica(ctx, *f.config.Cluster); err != nil {
			return err
		}
		return f.startReplica(ctx)
	}
	dir, err := store.OpenDir(f.config.Dir)
	if err != nil {
		return err
	}
	f.records, f.blobs, f.stores = dir, dir, []io.Closer{dir}
	records, err := f.records.Sessions(ctx, "")
	if err != nil {
		return err
	}
	f.takeUp(records)
	return f.clearUnnamed()
}

func (f *Fleet) takeUp(records []Record) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, record := range records {
		if record.State == Running {
			// It was in use until the gateway died, however long ago that was.
			record.State = Idle
			record.LastUsed = time.Now().UTC()
		}
		f.sessions[record.ID] = &session{Record: record, ready: true}
	}
}

// clearUnnamed is for the start, when no other work has files.
func (f *Fleet) clearUnnamed() error {
	if f.config.Host == nil {
		return nil
	}
	inUse := map[string]bool{}
	for _, s := range f.allSessions() {
		inUse[s.Sandbox] = true
	}
	for _, dir := range []string{sandboxesDir, spoolDir} {
		entries, err := os.ReadDir(f.path(dir))
		if err != nil {
			return err
		}
		for _, entry := range entries {
			if !inUse[entry.Name()] {
				f.report(f.config.Host.Remove(f.path(dir, entry.Name())), "clearing away what a crash left")
			}
		}
	}
	return nil
}
