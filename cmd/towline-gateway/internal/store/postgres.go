package store

import (
	"context"
	"crypto/cipher"
	"crypto/rand"
	"embed"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/towline-dev/towline/protocol"
)

// queryPatience bounds each step, so that a database that has gone silent is reported as down.
const queryPatience = 10 * time.Second

// migrations run in the order of their names. A released one is never edited.
//
//go:embed migrations/*.sql
var migrations embed.FS

// Postgres is [Records] that replicas share, as one of them sees it. It also holds
// their leases, and so decides which has each session.
type Postgres struct {
	pool *pgxpool.Pool
	// leases has a connection of its own, so that a queue of requests cannot cost the lease.
	leases *pgxpool.Pool
	// sealers has one for each of the [Keys], the current first.
	sealers []cipher.AEAD
	replica string
	queries queryCount
}

// OpenPostgres connects as the named replica, and brings the tables up to date.
// One of the keys must be the database's.
func OpenPostgres(ctx context.Context, url string, keys Keys, replica string) (*Postgres, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		// The library's message may quote the password.
		return nil, errors.New("--database must look like postgres://USER:PASSWORD@HOST/NAME")
	}
	p := &Postgres{replica: replica}
	p.sealers, err = newSealers(keys)
	if err != nil {
		return nil, err
	}
	config.ConnConfig.Tracer = &p.queries
	if config.ConnConfig.ConnectTimeout == 0 {
		config.ConnConfig.ConnectTimeout = queryPatience
	}
	// A replica that freezes within a transaction must not keep its locks from the others.
	config.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, "SET idle_in_transaction_session_timeout = '5s'")
		return err
	}
	single := config.Copy()
	single.MinConns, single.MaxConns = 0, 1
	p.pool, err = pgxpool.NewWithConfig(context.WithoutCancel(ctx), config)
	if err != nil {
		return nil, err
	}
	p.leases, err = pgxpool.NewWithConfig(context.WithoutCancel(ctx), single)
	if err != nil {
		p.pool.Close()
		return nil, err
	}
	err = pgx.BeginFunc(ctx, p.pool, func(tx pgx.Tx) error { return migrate(ctx, tx) })
	if err == nil {
		_, err = p.ClusterID(ctx)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("opening the database: %w", err), p.Close())
	}
	return p, nil
}

// Close ends the connections.
func (p *Postgres) Close() error {
	p.pool.Close()
	p.leases.Close()
	return nil
}

// migrate holds a lock, so that of the replicas that start together one does the work.
func migrate(ctx context.Context, tx pgx.Tx) error {
	_, err := tx.Exec(ctx, `SELECT pg_advisory_xact_lock(hashtextextended('towline migrations', 0));
		CREATE TABLE IF NOT EXISTS towline_migrations (version integer PRIMARY KEY)`)
	if err != nil {
		return err
	}
	var version int
	if err := tx.QueryRow(ctx, `SELECT coalesce(max(version), 0) FROM towline_migrations`).Scan(&version); err != nil {
		return err
	}
	files, _ := migrations.ReadDir("migrations") // they are in the binary
	if version > len(files) {
		return fmt.Errorf("its tables have version %d and this gateway knows up to %d; upgrade the gateway",
			version, len(files))
	}
	for _, file := range files[version:] {
		version++
		script, _ := migrations.ReadFile("migrations/" + file.Name())
		if _, err := tx.Exec(ctx, string(script)); err != nil {
			return fmt.Errorf("%s: %w", file.Name(), err)
		}
		if _, err := tx.Exec(ctx, `INSERT INTO towline_migrations VALUES ($1)`, version); err != nil {
			return err
		}
	}
	return nil
}

// setting returns a stored value, which is first if there was none.
func (p *Postgres) setting(ctx context.Context, name, first string) (string, error) {
	var sealed []byte
	err := p.scan(ctx, p.pool, `INSERT INTO towline_settings VALUES ($1, $2)
		ON CONFLICT (name) DO UPDATE SET name = $1 RETURNING value`, args{name, p.seal(first, name)}, &sealed)
	if err != nil {
		return "", err
	}
	return p.unseal(sealed, name)
}

// ClusterID tells this database from any other.
func (p *Postgres) ClusterID(ctx context.Context) (string, error) {
	return p.setting(ctx, "cluster", rand.Text())
}

// Secret implements [Records].
func (p *Postgres) Secret(ctx context.Context) ([]byte, error) {
	return p.OfferSecret(ctx, []byte(rand.Text()+rand.Text()))
}

// OfferSecret makes offer the signing secret unless there is one, and returns the one in force.
func (p *Postgres) OfferSecret(ctx context.Context, offer []byte) ([]byte, error) {
	secret, err := p.setting(ctx, "secret", string(offer))
	return []byte(secret), err
}

// Queries counts the statements sent so far.
func (p *Postgres) Queries() int64 { return p.queries.Load() }

type queryCount struct{ atomic.Int64 }

func (q *queryCount) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	q.Add(1)
	return ctx
}

func (*queryCount) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData) {}

type args = []any

// querier is a pool or a transaction.
type querier interface {
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
}

// collect runs a statement, and returns what read makes of each row.
func collect[T any](ctx context.Context, on querier, read pgx.RowToFunc[T], sql string, with ...any) ([]T, error) {
	bounded, cancel := context.WithTimeout(ctx, queryPatience)
	defer cancel()
	rows, err := on.Query(bounded, sql, with...)
	if err != nil {
		return nil, databaseError(ctx, err)
	}
	defer rows.Close()
	var found []T
	for rows.Next() {
		item, err := read(rows)
		if err != nil {
			return nil, err
		}
		found = append(found, item)
	}
	return found, databaseError(ctx, rows.Err())
}

// scan runs a statement that gives one row, or else returns ErrNotFound.
func (p *Postgres) scan(ctx context.Context, on querier, sql string, with args, into ...any) error {
	read := func(row pgx.CollectableRow) (bool, error) { return true, row.Scan(into...) }
	rows, err := collect(ctx, on, read, sql, with...)
	if err == nil && len(rows) == 0 {
		return ErrNotFound
	}
	return err
}

// exec runs a statement that gives no rows.
func exec(ctx context.Context, on querier, sql string, with ...any) error {
	_, err := collect(ctx, on, pgx.RowTo[any], sql, with...)
	return err
}

// transact commits what do has done, unless it fails.
func transact(ctx context.Context, pool *pgxpool.Pool, do func(pgx.Tx) error) error {
	bounded, cancel := context.WithTimeout(ctx, 2*queryPatience)
	defer cancel()
	var failure error
	err := pgx.BeginFunc(bounded, pool, func(tx pgx.Tx) error {
		failure = do(tx)
		return failure
	})
	if failure != nil {
		return failure
	}
	return databaseError(ctx, err)
}

// passingClasses are the SQLSTATE classes of a server that is starting, stopping, overloaded or not
// the primary, or that does not take this user. Any other is the statement's own fault.
var passingClasses = []string{"08", "25", "28", "40", "53", "57", "58"}

// databaseError gives an outage the code unavailable. The cause is for the log only.
func databaseError(ctx context.Context, err error) error {
	refusal, refused := errors.AsType[*pgconn.PgError](err)
	if err == nil || errors.Is(ctx.Err(), context.Canceled) {
		return err
	}
	if refused && !slices.Contains(passingClasses, refusal.Code[:2]) {
		return err
	}
	return fmt.Errorf("%w: %w", ErrDatabaseDown, err)
}

// ErrDatabaseDown and ErrBlobsDown are what callers hear of an outage.
var (
	ErrDatabaseDown = protocol.Errorf(protocol.Unavailable, "the gateway cannot reach its database; try again")
	ErrBlobsDown    = protocol.Errorf(protocol.Unavailable, "the gateway cannot reach its S3 server; try again")
)
