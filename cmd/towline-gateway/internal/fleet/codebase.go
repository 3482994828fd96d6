package fleet

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/towline-dev/towline/cmd/towline-gateway/internal/store"
	"github.com/towline-dev/towline/protocol"
)

// NoCodebase is the error for an id that does not exist or is another user's.
func NoCodebase(id string) error {
	return protocol.Errorf(protocol.NotFound, "there is no codebase %.64q", id)
}

// AddCodebase stores a tar or tar.gz archive under the User, Name, Key and Request
// of want. A repeated Key gets the first codebase.
func (f *Fleet) AddCodebase(ctx context.Context, want Identity, archive io.Reader) (Codebase, error) {
	if err := f.needHost(); err != nil {
		return Codebase{}, err
	}
	if err := tripOf(ctx).settle(time.Time{}); err != nil {
		return Codebase{}, err
	}
	assignID(&want, "cb_")
	first, err := f.reserve(ctx, store.Codebases, want, f.config.MaxCodebases, "delete")
	if err != nil {
		return Codebase{}, err
	}
	if first != "" {
		found, err := f.records.Codebase(ctx, first)
		if errors.Is(err, store.ErrNotFound) {
			err = protocol.Errorf(protocol.Busy,
				"the first upload with this Idempotency-Key is still going on; try again")
		}
		return found, err
	}
	added := Codebase{Identity: want}
	added.Files, err = f.storeArchive(ctx, added.ID, archive)
	if err == nil {
		err = f.records.SaveCodebase(ctx, added)
	}
	if err != nil {
		if err := f.removeCodebase(ctx, added.ID); err != nil {
			f.report(err, "removing a refused codebase")
			f.abandon(store.Codebases, added.ID)
		}
		return Codebase{}, err
	}
	return added, nil
}

// storeArchive unpacks the archive once as it arrives, so that a bad one is refused now.
func (f *Fleet) storeArchive(ctx context.Context, id string, archive io.Reader) (files int, err error) {
	trial := f.path(spoolDir, id)
	err = f.blobs.PutBlob(ctx, store.CodebaseBlob(id), func(blob io.Writer) (err error) {
		files, err = f.config.Host.Create(trial, io.TeeReader(archive, blob))
		return err
	})
	f.report(f.config.Host.Remove(trial), "removing a codebase's trial copy")
	return files, err
}

// Codebase returns the codebase with the given id.
func (f *Fleet) Codebase(ctx context.Context, id string) (Codebase, error) {
	found, err := f.records.Codebase(ctx, id)
	if errors.Is(err, store.ErrNotFound) {
		return Codebase{}, NoCodebase(id)
	}
	return found, err
}

// Codebases returns one user's codebases, or everyone's if user is empty, the oldest first.
func (f *Fleet) Codebases(ctx context.Context, user string) ([]Codebase, error) {
	found, err := f.records.Codebases(ctx, user)
	slices.SortFunc(found, func(a, b Codebase) int { return oldestFirst(a.Identity, b.Identity) })
	return found, err
}

// RemoveCodebase deletes a codebase. The sandboxes on it keep their copies.
func (f *Fleet) RemoveCodebase(ctx context.Context, id string) error {
	if _, err := f.Codebase(ctx, id); err != nil {
		return err
	}
	return f.removeCodebase(ctx, id)
}

func (f *Fleet) removeCodebase(ctx context.Context, id string) error {
	ctx = context.WithoutCancel(ctx) // a hang-up must not leave half of it
	if err := f.records.Delete(ctx, store.Codebases, id); err != nil {
		return err
	}
	if f.replica != nil {
		return nil // the database has noted the blob as garbage
	}
	return f.blobs.DeleteBlob(ctx, store.CodebaseBlob(id))
}
