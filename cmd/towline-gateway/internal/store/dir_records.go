package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"github.com/towline-dev/towline/internal/disk/statefile"
)

func (d *Dir) recordPath(kind Kind, id string) string { return d.path(string(kind), id+recordSuffix) }

// Secret implements [Records].
func (d *Dir) Secret(context.Context) ([]byte, error) {
	d.makingSecret.Lock()
	defer d.makingSecret.Unlock()
	stored := struct {
		Version int    `json:"version"`
		Secret  string `json:"secret"`
	}{Version: Version}
	path := d.path(secretFile)
	err := statefile.Load(path, Version, &stored)
	if errors.Is(err, fs.ErrNotExist) {
		stored.Secret = rand.Text() + rand.Text()
		err = statefile.Save(path, stored)
	}
	if err != nil {
		return nil, err
	}
	if stored.Secret == "" {
		return nil, fmt.Errorf("%s holds no secret; delete it to have one made", path)
	}
	return []byte(stored.Secret), nil
}

// Reserve implements [Records].
func (d *Dir) Reserve(_ context.Context, kind Kind, id Identity, limit int) (first string, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.reserved[kind].reserve(id, limit)
}

// Delete implements [Records].
func (d *Dir) Delete(_ context.Context, kind Kind, id string) error {
	err := removeFile(d.recordPath(kind, id))
	d.mu.Lock()
	defer d.mu.Unlock()
	_, isSession := d.sessions[id]
	_, isArchive := d.archives[kind][id]
	// A reservation with no record ends even on a failing disk, or its key could never be used.
	if err != nil && (isSession || isArchive) {
		return err
	}
	d.reserved[kind].remove(id)
	if kind == Sessions {
		delete(d.sessions, id)
	} else {
		delete(d.archives[kind], id)
	}
	return err
}

// SaveSession implements [Records].
func (d *Dir) SaveSession(_ context.Context, session Session) error {
	session.Version = sessionVersion
	if err := statefile.Save(d.recordPath(Sessions, session.ID), session); err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.sessions[session.ID] = session
	return nil
}

// Sessions implements [Records].
func (d *Dir) Sessions(_ context.Context, user string) ([]Session, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return ownedBy(user, d.sessions, d.reserved[Sessions]), nil
}

// SaveArchive implements [Records].
func (d *Dir) SaveArchive(_ context.Context, archive Archive) error {
	if err := statefile.Save(d.recordPath(archive.Kind(), archive.ID), archive); err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.archives[archive.Kind()][archive.ID] = archive
	return nil
}

// Archive implements [Records].
func (d *Dir) Archive(_ context.Context, kind Kind, id string) (Archive, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	archive, saved := d.archives[kind][id]
	if !saved {
		return Archive{}, ErrNotFound
	}
	return archive, nil
}

// Archives implements [Records].
func (d *Dir) Archives(_ context.Context, kind Kind, user string) ([]Archive, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return ownedBy(user, d.archives[kind], d.reserved[kind]), nil
}

// ownedBy returns one user's records, or everyone's if user is empty.
func ownedBy[T any](user string, saved map[string]T, reserved *reservations) (found []T) {
	if user == "" {
		return slices.Collect(maps.Values(saved))
	}
	for id := range reserved.byUser[user] {
		if record, ok := saved[id]; ok {
			found = append(found, record)
		}
	}
	return found
}
