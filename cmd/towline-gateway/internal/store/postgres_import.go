package store

import (
	"context"
	"encoding/json"
	"time"
)

// ImportedAt returns when a record was brought in from a [Dir], or ErrNotFound.
func (p *Postgres) ImportedAt(ctx context.Context, id string) (at time.Time, err error) {
	err = p.scan(ctx, p.pool, `SELECT at FROM towline_imported WHERE id = $1`, args{id}, &at)
	return at, err
}

// importedRow holds the columns that differ between the kinds.
type importedRow struct {
	record, pairing []byte
	blob            string
	state           State
	lastUsed        time.Time
}

// ImportSession adds a session that does not run, for any replica to claim. Its Snapshot must be stored.
func (p *Postgres) ImportSession(ctx context.Context, s Session) error {
	record, pairing, err := p.encodeSession(s)
	if err != nil {
		return err
	}
	return p.importRow(ctx, Sessions, s.Identity, importedRow{record, pairing, s.Snapshot, s.State, s.LastUsed})
}

// ImportArchive adds an archive whose blob is stored.
func (p *Postgres) ImportArchive(ctx context.Context, a Archive) error {
	record, err := json.Marshal(a)
	if err != nil {
		return err
	}
	row := importedRow{record: record, blob: ArchiveBlob(a.Kind(), a.ID), lastUsed: a.Created}
	return p.importRow(ctx, a.Kind(), a.Identity, row)
}

// importRow heeds no limit, so that nothing is left behind. A key that the cluster has used stays with that use.
func (p *Postgres) importRow(ctx context.Context, kind Kind, id Identity, row importedRow) error {
	return exec(ctx, p.pool, `WITH noted AS (INSERT INTO towline_imported (id) VALUES ($1))
		INSERT INTO towline_records (id, kind, user_id, key, request, record, pairing, blob, blob_at, state, last_used)
		VALUES ($1, $2, $3,
			(SELECT nullif($4, '') WHERE NOT EXISTS (SELECT FROM towline_records WHERE kind = $2 AND key = $4)),
			$5, $6, $7, $8, now(), $9, $10)`,
		id.ID, kind, id.User, id.Key, id.Request, string(row.record), row.pairing, row.blob, row.state, row.lastUsed)
}
