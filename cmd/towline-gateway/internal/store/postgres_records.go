package store

import (
	"context"
	"encoding/json"
	"errors"
	"regexp"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/towline-dev/towline/protocol"
)

// possibleID keeps a caller's text that Postgres would refuse, such as a NUL, out of queries.
var possibleID = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

const uniqueViolation = "23505"

// Reserve implements [Records]. The reservation ends with this replica's lease.
func (p *Postgres) Reserve(ctx context.Context, kind Kind, id Identity, limit int) (first string, err error) {
	err = transact(ctx, p.pool, func(tx pgx.Tx) error {
		// One user's reservations take turns, or two could both have the last place.
		if err := exec(ctx, tx, `SELECT pg_advisory_xact_lock(hashtextextended($1, 1))`, id.User); err != nil {
			return err
		}
		var request string
		var count int
		err := p.scan(ctx, tx, `SELECT coalesce(max(id), ''), coalesce(max(request), ''),
				(SELECT count(*) FROM towline_records WHERE user_id = $3 AND kind = $1)
			FROM towline_records WHERE kind = $1 AND key = $2`, args{kind, id.Key, id.User}, &first, &request, &count)
		switch {
		case err != nil:
			return err
		case first != "" && request != id.Request:
			return ErrKeyReused
		case first != "":
			return nil
		case count >= limit:
			return ErrLimit
		}
		blob := ""
		if kind != Sessions {
			blob = ArchiveBlob(kind, id.ID)
		}
		return exec(ctx, tx, `INSERT INTO towline_records (id, kind, user_id, key, request, holder, blob)
			VALUES ($1, $2, $3, nullif($4, ''), $5, $6, $7)`, id.ID, kind, id.User, id.Key, id.Request, p.replica, blob)
	})
	// An admin used one key for two users at once.
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && refusal.Code == uniqueViolation {
		err = ErrKeyReused
	}
	if err != nil {
		return "", err
	}
	return first, nil
}

// discarding begins a statement that deletes the records that match a condition, and makes garbage of their blobs.
func discarding(condition string) string {
	return `WITH gone AS (DELETE FROM towline_records WHERE ` + condition + ` RETURNING id, blob),
		noted AS (INSERT INTO towline_garbage SELECT blob FROM gone WHERE blob <> '' ON CONFLICT DO NOTHING) `
}

// Delete implements [Records]. A session that this replica does not hold is ErrFenced.
func (p *Postgres) Delete(ctx context.Context, kind Kind, id string) error {
	var remains bool
	err := p.scan(ctx, p.pool, discarding(`id = $1 AND kind = $2 AND (kind <> 'sessions' OR holder = $3)`)+
		`SELECT kind = 'sessions' AND NOT EXISTS (SELECT FROM gone) FROM towline_records WHERE id = $1 AND kind = $2`,
		args{id, kind, p.replica}, &remains)
	switch {
	case errors.Is(err, ErrNotFound):
		return nil
	case remains:
		return ErrFenced
	}
	return err
}

// fenced runs a statement that gives a row only if this replica has the session. It
// gets the id, the replica and the fence as $1 to $3.
func (p *Postgres) fenced(ctx context.Context, on querier, s Session, sql string, with args, into ...any) error {
	err := p.scan(ctx, on, sql, append(args{s.ID, p.replica, s.Fence}, with...), into...)
	if errors.Is(err, ErrNotFound) {
		return ErrFenced
	}
	return err
}

const isHeld = ` id = $1 AND holder = $2 AND fence = $3 `

// pairingPlace ties a pairing to its session and user.
func pairingPlace(id Identity) string { return id.ID + "\x00" + id.User }

// encodeSession returns the columns record and pairing.
func (p *Postgres) encodeSession(s Session) (record, pairing []byte, err error) {
	if s.Pairing != "" {
		pairing = p.seal(s.Pairing, pairingPlace(s.Identity))
	}
	s.Pairing, s.Sandbox, s.State, s.LastUsed = "", "", "", time.Time{}
	s.Version = sessionVersion
	record, err = json.Marshal(s)
	return record, pairing, err
}

// decodeRecord refuses a version above newest. Saving that record again would drop what this build does not know.
func decodeRecord(record []byte, newest int, value any) error {
	var header struct {
		Version int `json:"version"`
	}
	if err := json.Unmarshal(record, &header); err != nil {
		return err
	}
	if header.Version > newest {
		// During an upgrade, another replica can serve the retry.
		return protocol.Errorf(protocol.Unavailable,
			"a record has format version %d and this gateway reads up to %d; upgrade the gateway",
			header.Version, newest)
	}
	return json.Unmarshal(record, value)
}

// SaveSession implements [Records]. It returns ErrFenced unless this replica holds the session.
func (p *Postgres) SaveSession(ctx context.Context, s Session) error {
	record, pairing, err := p.encodeSession(s)
	if err != nil {
		return err
	}
	return p.fenced(ctx, p.pool, s, `UPDATE towline_records
		SET record = $4, pairing = $5, sandbox = $6, state = $7, last_used = $8, untold = CASE WHEN $9 THEN untold END
		WHERE`+isHeld+`RETURNING true`,
		args{string(record), pairing, s.Sandbox, s.State, s.LastUsed, !s.Untold.IsZero()}, nil)
}

const sessionColumns = ` record, pairing, sandbox, state, last_used, fence, blob, rollbacks, untold `

// scanSession reads sessionColumns, and then more.
func (p *Postgres) scanSession(row pgx.CollectableRow, more ...any) (s Session, err error) {
	var record, pairing []byte
	var own Session // the fields that have their own columns
	var untold *time.Time
	columns := args{
		&record, &pairing, &own.Sandbox, &own.State, &own.LastUsed, &s.Fence, &s.Snapshot, &own.Rollbacks, &untold,
	}
	if err := row.Scan(append(columns, more...)...); err != nil {
		return s, err
	}
	if err := decodeRecord(record, sessionVersion, &s); err != nil {
		return s, err
	}
	s.Sandbox, s.State, s.LastUsed = own.Sandbox, own.State, own.LastUsed.UTC()
	for _, moment := range own.Rollbacks {
		s.Rollbacks = append(s.Rollbacks, moment.UTC())
	}
	if untold != nil {
		s.Untold = untold.UTC()
	}
	if pairing != nil {
		s.Pairing, err = p.unseal(pairing, pairingPlace(s.Identity))
	}
	return s, err
}

func (p *Postgres) readSession(row pgx.CollectableRow) (Session, error) { return p.scanSession(row) }

// savedOf selects the saved records of the kind $1, for the user $2 or, if that is empty, for everyone.
func savedOf(user string) string {
	// Two statements, since a plan for both could not use the index.
	if user == "" {
		return `FROM towline_records WHERE kind = $1 AND record IS NOT NULL AND $2 = ''`
	}
	return `FROM towline_records WHERE kind = $1 AND record IS NOT NULL AND user_id = $2`
}

// Sessions implements [Records].
func (p *Postgres) Sessions(ctx context.Context, user string) ([]Session, error) {
	return collect(ctx, p.pool, p.readSession, `SELECT`+sessionColumns+savedOf(user), Sessions, user)
}

// SaveArchive implements [Records].
func (p *Postgres) SaveArchive(ctx context.Context, archive Archive) error {
	err := p.scan(ctx, p.pool, `UPDATE towline_records SET record = $2, holder = NULL WHERE id = $1 RETURNING true`,
		args{archive.ID, archive}, nil)
	if errors.Is(err, ErrNotFound) {
		return ErrDatabaseDown // for so long that the reservation ended with the lease
	}
	return err
}

// Archive implements [Records].
func (p *Postgres) Archive(ctx context.Context, kind Kind, id string) (archive Archive, err error) {
	if !possibleID.MatchString(id) {
		return archive, ErrNotFound
	}
	var record []byte
	err = p.scan(ctx, p.pool, `SELECT record FROM towline_records WHERE id = $1 AND kind = $2 AND record IS NOT NULL`,
		args{id, kind}, &record)
	if err == nil {
		err = decodeRecord(record, Version, &archive)
	}
	return archive, err
}

func readArchive(row pgx.CollectableRow) (archive Archive, err error) {
	var record []byte
	err = row.Scan(&record)
	if err == nil {
		err = decodeRecord(record, Version, &archive)
	}
	return archive, err
}

// Archives implements [Records].
func (p *Postgres) Archives(ctx context.Context, kind Kind, user string) ([]Archive, error) {
	return collect(ctx, p.pool, readArchive, `SELECT record `+savedOf(user), kind, user)
}
