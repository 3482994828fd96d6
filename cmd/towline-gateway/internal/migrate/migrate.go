// Package migrate copies the state of a gateway that ran alone into a cluster's Postgres and S3.
// Each blob is stored before its record, and each record is brought in once, so a run
// that was cut short can be repeated, even while the cluster serves.
package migrate

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"time"

	"github.com/towline-dev/towline/cmd/towline-gateway/internal/hosted"
	"github.com/towline-dev/towline/cmd/towline-gateway/internal/store"
)

// Migration says what to copy, and where.
type Migration struct {
	// Dir is the state directory. No gateway may be using it.
	Dir string
	// Host packs its sandboxes. It may be nil if there are none.
	Host     hosted.Host
	Database *store.Postgres
	Blobs    store.Blobs
	// Progress gets a line for each record.
	Progress io.Writer
}

// run is a Migration under way.
type run struct {
	Migration
	source                  *store.Dir
	copied, present, failed int
}

// Run copies all that it can, and fails if anything is left.
func (m Migration) Run(ctx context.Context) error {
	source, err := store.OpenExistingDir(m.Dir)
	if err != nil {
		return err
	}
	defer source.Close()
	r := &run{Migration: m, source: source}
	for _, step := range []func(context.Context) error{r.copySecret, r.copyArchives, r.copySessions} {
		if err := step(ctx); err != nil {
			return fmt.Errorf("%w; run this again to go on", err)
		}
	}
	r.say("%d copied, %d there already. %s keeps all that it had.", r.copied, r.present, m.Dir)
	if r.failed > 0 {
		return fmt.Errorf("%d could not be copied, for the reasons above; another run tries only those", r.failed)
	}
	return nil
}

func (r *run) say(format string, args ...any) { fmt.Fprintf(r.Progress, format+"\n", args...) }

func (r *run) copySecret(ctx context.Context) error {
	if !r.source.HasSecret() {
		return nil // the operator has their own
	}
	secret, err := r.source.Secret(ctx)
	if err != nil {
		return err
	}
	inForce, err := r.Database.OfferSecret(ctx, secret)
	if err == nil && !bytes.Equal(inForce, secret) {
		r.say("The cluster has a signing secret of its own already, so users need new tokens.")
	}
	return err
}

func (r *run) copyArchives(ctx context.Context) error {
	for _, kind := range store.ArchiveKinds {
		archives, err := r.source.Archives(ctx, kind, "")
		if err != nil {
			return err
		}
		for _, archive := range archives {
			err := r.once(ctx, archive.ID, time.Time{}, func() error { return r.copyArchive(ctx, archive) })
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *run) copyArchive(ctx context.Context, archive store.Archive) error {
	name := store.ArchiveBlob(archive.Kind(), archive.ID)
	content, err := r.source.OpenBlob(ctx, name)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	defer content.Close()
	err = r.Blobs.PutBlob(ctx, name, func(blob io.Writer) error {
		_, err := io.Copy(blob, content)
		return err
	})
	if err != nil {
		return err
	}
	return r.Database.ImportArchive(ctx, archive)
}

func (r *run) copySessions(ctx context.Context) error {
	sessions, err := r.source.Sessions(ctx, "")
	if err != nil {
		return err
	}
	for _, session := range sessions {
		err := r.once(ctx, session.ID, session.LastUsed, func() error { return r.copySession(ctx, session) })
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *run) copySession(ctx context.Context, session store.Session) error {
	if session.State == store.Running {
		// It was in use until the gateway died, however long ago that was.
		session.State, session.LastUsed = store.Idle, time.Now()
	}
	if session.Pairing != "" {
		return r.Database.ImportSession(ctx, session)
	}
	if r.Host == nil {
		return errors.New("copying a hosted session needs Linux, and a --runtime other than none")
	}
	dir := filepath.Join(r.Dir, store.SandboxesDir, session.Sandbox)
	if hosted.Moved(dir) {
		return errors.New("its home and history are filed under another path; put --state-dir where the gateway had it")
	}
	// The name is fixed, so that a repeat replaces what a run that was cut short has left.
	session.Snapshot = store.SnapshotBlob(session.ID, "migrated")
	err := r.Blobs.PutBlob(ctx, session.Snapshot, func(blob io.Writer) error { return r.Host.Snapshot(dir, nil, blob) })
	if err != nil {
		return err
	}
	return r.Database.ImportSession(ctx, session)
}

// once brings in a record unless an earlier run has. It returns only an error that would stop the others too.
func (r *run) once(ctx context.Context, id string, lastUsed time.Time, bring func() error) error {
	at, err := r.Database.ImportedAt(ctx, id)
	if err == nil {
		r.present++
		if lastUsed.After(at) {
			r.say("%s was used here after it was copied. The cluster keeps its copy, without that work.", id)
		}
		return nil
	}
	if !errors.Is(err, store.ErrNotFound) {
		return err
	}
	err = bring()
	switch {
	case err == nil:
		r.copied++
		r.say("Copied %s.", id)
	case ctx.Err() != nil || errors.Is(err, store.ErrDatabaseDown) || errors.Is(err, store.ErrBlobsDown):
		return err
	default:
		r.failed++
		r.say("%s was not copied: %q", id, err) // quoted, since it may hold a tenant's text
	}
	return nil
}
