// Package store keeps what must outlive the gateway's process: [Records] of sessions
// and archives, and their [Blobs]. [Dir] keeps both in one directory.
// [Postgres] keeps the records of a cluster, whose blobs are in S3.
//
// A record is saved after what it names, and deleted before it. So a crash can leave
// files that no record names, but never a record whose files are partly gone.
package store

import (
	"context"
	"errors"
	"io"

	"github.com/towline-dev/towline/protocol"
)

// Kind tells the sorts of record apart. Each has its own keys and limits.
type Kind string

// The kinds.
const (
	Sessions  Kind = "sessions"
	Codebases Kind = "codebases"
	Snapshots Kind = "snapshots"
)

// The errors that callers tell apart. Any other means that the store failed, and
// says nothing of what exists.
var (
	ErrNotFound  = errors.New("the store has no such item")
	ErrKeyReused = errors.New("the key belongs to another request")
	ErrLimit     = errors.New("the user is at the limit")
	// ErrFenced means that the session has gone to another replica, or is deleted.
	ErrFenced = protocol.Errorf(protocol.Unavailable, "the session has moved to another replica; try again")
)

// Records is safe for concurrent use, and each method is one atomic step.
type Records interface {
	// Secret returns the secret that signs tokens, and makes it the first time.
	Secret(ctx context.Context) ([]byte, error)

	// Reserve claims an id, its Key and one of the user's limit places, before the
	// slow work of making the thing. If the Key is taken by the same Request, it
	// claims nothing and returns the first id, which may not be saved yet. Otherwise
	// it fails with ErrKeyReused or ErrLimit. Only Delete ends a reservation, or the
	// death of the process that made it and saved no record.
	Reserve(ctx context.Context, kind Kind, id Identity, limit int) (first string, err error)
	// Delete removes a record and its reservation. An unknown id is no error.
	Delete(ctx context.Context, kind Kind, id string) error

	// SaveSession durably adds or replaces the record of a reserved id.
	SaveSession(ctx context.Context, session Session) error
	// Sessions returns one user's saved sessions, or everyone's if user is empty.
	Sessions(ctx context.Context, user string) ([]Session, error)

	// SaveArchive durably adds the record of a reserved id.
	SaveArchive(ctx context.Context, archive Archive) error
	// Archive returns a saved codebase or snapshot, or ErrNotFound.
	Archive(ctx context.Context, kind Kind, id string) (Archive, error)
	// Archives returns one user's saved archives of a kind, or everyone's if user is empty.
	Archives(ctx context.Context, kind Kind, user string) ([]Archive, error)
}

// Blobs keeps streams of any length under slash-separated names. A blob is written
// once and never changed. It is safe for concurrent use.
type Blobs interface {
	// PutBlob durably stores what write produces. If either fails, nothing is kept.
	PutBlob(ctx context.Context, name string, write func(io.Writer) error) error
	// OpenBlob returns a blob for the caller to close, or ErrNotFound.
	OpenBlob(ctx context.Context, name string) (io.ReadCloser, error)
	// DeleteBlob removes a blob. An unknown name is no error.
	DeleteBlob(ctx context.Context, name string) error
}
