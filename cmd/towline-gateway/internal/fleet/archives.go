package fleet

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/towline-dev/towline/cmd/towline-gateway/internal/store"
	"github.com/towline-dev/towline/protocol"
)

// NoArchive is the error for an id that does not exist or is another user's.
func NoArchive(kind store.Kind, id string) error {
	return protocol.Errorf(protocol.NotFound, "there is no %s %.64q", strings.TrimSuffix(string(kind), "s"), id)
}

// addArchive saves the record added, with what write produces as its blob. Write may
// complete the record. A repeated Key gets the first archive.
func (f *Fleet) addArchive(
	ctx context.Context, added *Archive, limit int, write func(io.Writer) error,
) (Archive, error) {
	kind := added.Kind()
	first, err := f.reserve(ctx, kind, added.Identity, limit, "delete")
	if err != nil {
		return Archive{}, err
	}
	if first != "" {
		found, err := f.records.Archive(ctx, kind, first)
		if errors.Is(err, store.ErrNotFound) {
			err = protocol.Errorf(protocol.Busy,
				"the first request with this Idempotency-Key is still going on; try again")
		}
		return found, err
	}
	err = f.blobs.PutBlob(ctx, store.ArchiveBlob(kind, added.ID), write)
	if err == nil {
		err = f.records.SaveArchive(ctx, *added)
	}
	if err != nil {
		if err := f.RemoveArchive(ctx, kind, added.ID); err != nil {
			f.report(err, "removing an archive that was not stored")
			f.abandon(kind, added.ID)
		}
		return Archive{}, err
	}
	return *added, nil
}

// Archive returns the codebase or snapshot with the given id.
func (f *Fleet) Archive(ctx context.Context, kind store.Kind, id string) (Archive, error) {
	found, err := f.records.Archive(ctx, kind, id)
	if errors.Is(err, store.ErrNotFound) {
		return Archive{}, NoArchive(kind, id)
	}
	return found, err
}

// Archives returns one user's archives of a kind, or everyone's if user is empty, the oldest first.
func (f *Fleet) Archives(ctx context.Context, kind store.Kind, user string) ([]Archive, error) {
	found, err := f.records.Archives(ctx, kind, user)
	slices.SortFunc(found, func(a, b Archive) int { return oldestFirst(a.Identity, b.Identity) })
	return found, err
}

func (f *Fleet) openArchive(ctx context.Context, kind store.Kind, id string) (io.ReadCloser, error) {
	blob, err := f.blobs.OpenBlob(ctx, store.ArchiveBlob(kind, id))
	if errors.Is(err, store.ErrNotFound) {
		return nil, NoArchive(kind, id)
	}
	return blob, err
}

// RemoveArchive deletes one whose id came from its record. The sandboxes on it keep their copies.
func (f *Fleet) RemoveArchive(ctx context.Context, kind store.Kind, id string) error {
	ctx = context.WithoutCancel(ctx) // a hang-up must not leave half of it
	if err := f.records.Delete(ctx, kind, id); err != nil {
		return err
	}
	if f.replica != nil {
		return nil // the database has noted the blob as garbage
	}
	return f.blobs.DeleteBlob(ctx, store.ArchiveBlob(kind, id))
}
