package store

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
)

// Each replica has one lease, which covers all the sessions that it holds. Only the
// database's clock is compared with the times that it stores.

// ErrLeaseEnded means that other replicas may have taken this one's sessions.
var ErrLeaseEnded = errors.New("the replica's lease has ended")

// Replica is a gateway whose lease has not ended.
type Replica struct{ ID, URL string }

// Self returns this replica's id.
func (p *Postgres) Self() string { return p.replica }

// Join starts a new lease, and returns the sessions that the replica still holds, with new fences.
func (p *Postgres) Join(ctx context.Context, url string, lease time.Duration, room int) (held []Session, err error) {
	err = transact(ctx, p.leases, func(tx pgx.Tx) error {
		err := exec(ctx, tx, `INSERT INTO towline_replicas VALUES ($1, $2, $3, now() + $4::interval)
			ON CONFLICT (id) DO UPDATE SET url = $2, room = $3, expires = excluded.expires, ended = false`,
			p.replica, url, room, lease)
		if err != nil {
			return err
		}
		if err := vacate(ctx, tx, []string{p.replica}); err != nil {
			return err
		}
		held, err = collect(ctx, tx, p.readSession,
			`UPDATE towline_records SET fence = fence + 1 WHERE holder = $1 RETURNING`+sessionColumns, p.replica)
		return err
	})
	return held, err
}

// vacate ends the reservations of replicas that run nothing now, and makes their sessions idle.
func vacate(ctx context.Context, tx pgx.Tx, replicas []string) error {
	if len(replicas) == 0 {
		return nil
	}
	return exec(ctx, tx, discarding(`holder = ANY($1) AND record IS NULL`)+
		`UPDATE towline_records SET state = 'idle', last_used = now() WHERE holder = ANY($1) AND state = 'running'`,
		replicas)
}

// Renew extends the lease and says how many more sandboxes the replica would take, or returns ErrLeaseEnded.
// Peers are the URLs of a few other replicas.
func (p *Postgres) Renew(ctx context.Context, lease time.Duration, room int) (peers []string, err error) {
	err = p.scan(ctx, p.leases, `UPDATE towline_replicas SET expires = now() + $2::interval, room = $3
		WHERE id = $1 AND NOT ended
		RETURNING ARRAY(SELECT url FROM towline_replicas WHERE id <> $1 AND NOT ended ORDER BY random() LIMIT 4)`,
		args{p.replica, lease, room}, &peers)
	if errors.Is(err, ErrNotFound) {
		return nil, ErrLeaseEnded
	}
	return peers, err
}

// Leave ends the lease of this replica, whose sandboxes have all stopped.
func (p *Postgres) Leave(ctx context.Context) error {
	_, err := p.endLeases(ctx, `id = $1`, p.replica)
	return err
}

// EndExpired ends the leases that were not renewed in time, and returns their replicas' ids.
func (p *Postgres) EndExpired(ctx context.Context) ([]string, error) {
	return p.endLeases(ctx, `expires < now()`)
}

func (p *Postgres) endLeases(ctx context.Context, condition string, with ...any) (ended []string, err error) {
	err = transact(ctx, p.pool, func(tx pgx.Tx) error {
		ended, err = collect(ctx, tx, pgx.RowTo[string],
			`UPDATE towline_replicas SET ended = true, expires = now() WHERE NOT ended AND `+condition+` RETURNING id`,
			with...)
		if err != nil {
			return err
		}
		return vacate(ctx, tx, ended)
	})
	return ended, err
}

// Roomiest returns the replica with the most room, apart from this one and those listed, or ErrNotFound.
func (p *Postgres) Roomiest(ctx context.Context, except []string) (r Replica, err error) {
	err = p.scan(ctx, p.pool, `SELECT id, url FROM towline_replicas
		WHERE NOT ended AND expires > now() AND room > 0 AND id <> ALL($1) ORDER BY room DESC, random() LIMIT 1`,
		args{append([]string{p.replica}, except...)}, &r.ID, &r.URL)
	return r, err
}

// Place is a session and where it is.
type Place struct {
	Session
	// Holder is zero unless a replica has the session under a lease that has not ended.
	Holder Replica
	// Stranded is how long ago the lease of the replica that has its newest files ended, or zero.
	Stranded time.Duration
}

// Find returns a saved session, or ErrNotFound.
func (p *Postgres) Find(ctx context.Context, id string) (Place, error) {
	if !possibleID.MatchString(id) {
		return Place{}, ErrNotFound
	}
	read := func(row pgx.CollectableRow) (place Place, err error) {
		var holder Replica
		var ended bool
		var since time.Duration
		place.Session, err = p.scanSession(row, &holder.ID, &holder.URL, &ended, &since)
		if !ended {
			place.Holder = holder
		} else if place.Sandbox != "" {
			place.Stranded = max(since, 1)
		}
		return place, err
	}
	found, err := collect(ctx, p.pool, read, `SELECT`+sessionColumns+`,
			coalesce(r.id, ''), coalesce(r.url, ''), coalesce(r.ended, true), coalesce(now() - r.expires, '0')
		FROM towline_records s LEFT JOIN towline_replicas r ON r.id = s.holder
		WHERE s.id = $1 AND kind = 'sessions' AND record IS NOT NULL`, id)
	if err == nil && len(found) == 0 {
		err = ErrNotFound
	}
	if err != nil {
		return Place{}, err
	}
	return found[0], nil
}

// Claim takes a session that Find gave with no other holder, or returns ErrFenced if it has changed hands since.
// It gives up the session's sandbox, if there was one, and so what was done there after the last snapshot.
func (p *Postgres) Claim(ctx context.Context, found Session) (claimed Session, err error) {
	err = transact(ctx, p.pool, func(tx pgx.Tx) error {
		// Callers notice a rollback by its time, so a second one to the same snapshot gets a microsecond less.
		rows, err := collect(ctx, tx, p.readSession, `UPDATE towline_records SET
				holder = $2, fence = fence + 1, sandbox = '',
				state = CASE state WHEN 'running' THEN 'idle' ELSE state END,
				rollbacks = CASE sandbox WHEN '' THEN rollbacks ELSE (coalesce(blob_at, $4) || rollbacks)[:$5] END,
				untold = CASE sandbox WHEN '' THEN untold ELSE least(untold, coalesce(blob_at, $4)) END,
				blob_at = coalesce(blob_at, $4) - '1 microsecond'::interval
			WHERE id = $1 AND fence = $3 RETURNING`+sessionColumns,
			found.ID, p.replica, found.Fence, found.Created, rememberedRollbacks)
		if err != nil {
			return err
		}
		if len(rows) == 0 {
			return ErrFenced
		}
		claimed = rows[0]
		// A second statement, to see the requests that the first had to wait for.
		return exec(ctx, tx, `UPDATE towline_requests SET lost = now() WHERE session = $1 AND lost IS NULL`, found.ID)
	})
	return claimed, err
}

// Yield lets any replica claim a session, whose last snapshot must hold all of it.
func (p *Postgres) Yield(ctx context.Context, s Session) error {
	return p.fenced(ctx, p.pool, s, `WITH yielded AS (
			UPDATE towline_records SET holder = NULL, fence = fence + 1, sandbox = '' WHERE`+isHeld+`RETURNING id),
		covered AS (DELETE FROM towline_requests WHERE session IN (SELECT id FROM yielded) AND lost IS NULL)
		SELECT true FROM yielded`, nil, nil)
}

// Unused returns some idle sessions that no replica has, and that nobody has used for the given time.
func (p *Postgres) Unused(ctx context.Context, period time.Duration) ([]string, error) {
	return collect(ctx, p.pool, pgx.RowTo[string], `SELECT s.id
		FROM towline_records s LEFT JOIN towline_replicas r ON r.id = s.holder
		WHERE state = 'idle' AND last_used < now() - $1::interval AND coalesce(r.ended, true)
		ORDER BY last_used LIMIT 100`, period)
}
