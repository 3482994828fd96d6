package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	// uploadLife is how long a blob may take to be named by a record.
	uploadLife = 24 * time.Hour
	// lostLife is how long a lost request is remembered, which is as long as a daemon's journal would.
	lostLife = 7 * 24 * time.Hour
)

// BeginRequest notes that a request with effects is about to run, and returns a number for this attempt.
// If lost, an earlier attempt began on a volume that has been given up, and this one must not run.
func (p *Postgres) BeginRequest(ctx context.Context, s Session, name []byte) (number int64, lost bool, err error) {
	err = p.fenced(ctx, p.pool, s, `WITH held AS (SELECT id FROM towline_records WHERE`+isHeld+`FOR SHARE)
		INSERT INTO towline_requests (session, name) SELECT id, $4 FROM held
		RETURNING number, EXISTS (SELECT FROM towline_requests WHERE session = $1 AND name = $4 AND lost IS NOT NULL)`,
		args{name}, &number, &lost)
	return number, lost, err
}

// ExpectBlob has a blob deleted in time, unless it becomes a snapshot first.
func (p *Postgres) ExpectBlob(ctx context.Context, name string) error {
	return exec(ctx, p.pool, `INSERT INTO towline_garbage VALUES ($1, now() + $2::interval)`, name, uploadLife)
}

// SaveSnapshot makes an expected blob the session's snapshot, and the one before it garbage.
// Covered numbers the requests that had ended when it was taken.
func (p *Postgres) SaveSnapshot(ctx context.Context, s Session, blob string, taken time.Time, covered []int64) error {
	return transact(ctx, p.pool, func(tx pgx.Tx) error {
		var before string
		err := p.fenced(ctx, tx, s, `SELECT blob FROM towline_records WHERE`+isHeld+`FOR UPDATE`, nil, &before)
		if err != nil {
			return err
		}
		// Once a blob is due it may be half deleted, so it can no longer be claimed.
		return p.scan(ctx, tx, `WITH
			kept AS (DELETE FROM towline_garbage WHERE blob = $2 AND due > now() RETURNING blob),
			replaced AS (INSERT INTO towline_garbage SELECT $5::text WHERE $5 <> '' ON CONFLICT DO NOTHING),
			covered AS (DELETE FROM towline_requests WHERE session = $1 AND number = ANY($4) AND lost IS NULL)
			UPDATE towline_records SET blob = kept.blob, blob_at = $3 FROM kept WHERE id = $1 RETURNING true`,
			args{s.ID, blob, taken, covered, before}, nil)
	})
}

// Collect deletes what nothing needs any more: blobs, lost requests, and replicas that hold no session.
func (p *Postgres) Collect(ctx context.Context, blobs Blobs) error {
	err := exec(ctx, p.pool, `WITH old AS (DELETE FROM towline_requests WHERE lost < now() - $1::interval)
		DELETE FROM towline_replicas r WHERE ended AND expires < now() - $1::interval
			AND NOT EXISTS (SELECT FROM towline_records WHERE holder = r.id)`, lostLife)
	if err != nil {
		return err
	}
	// A full replica replaces a thousand snapshots a minute, so one batch a turn could fall behind.
	const batch = 1000
	for {
		// The order is random so that replicas seldom repeat each other's work.
		names, err := collect(ctx, p.pool, pgx.RowTo[string],
			`SELECT blob FROM towline_garbage WHERE due <= now() ORDER BY random() LIMIT $1`, batch)
		if err != nil {
			return err
		}
		for _, name := range names {
			if err := blobs.DeleteBlob(ctx, name); err != nil {
				return err
			}
			if err := exec(ctx, p.pool, `DELETE FROM towline_garbage WHERE blob = $1`, name); err != nil {
				return err
			}
		}
		if len(names) < batch {
			return nil
		}
	}
}
