package history

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/lock"

	migrations "usher.dev/usher/migrations/visibility"
)

const (
	// checkTimeout is how soon a Postgres that does not answer counts as down.
	checkTimeout = 5 * time.Second
	// migrationLock must never change, since old and new releases contend for it.
	migrationLock = 0x7573686572766973 // "ushervis"

	undefinedTable = "42P01"
)

type querier interface {
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

var (
	snapshot = pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly}
	// A writer must see what the one before it committed while it waited for the cursor.
	writing = pgx.TxOptions{IsoLevel: pgx.ReadCommitted}
)

// newPool takes a URL that package leader has checked. A timeout of zero is none.
func newPool(url string, size int32, statementTimeout time.Duration) (*pgxpool.Pool, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		return nil, fmt.Errorf("read the Postgres URL: %w", err)
	}
	config.MaxConns = size
	config.ConnConfig.RuntimeParams["application_name"] = "usher-visibility"
	config.ConnConfig.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	if config.ConnConfig.ConnectTimeout == 0 {
		config.ConnConfig.ConnectTimeout = checkTimeout
	}
	config.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
		// A writer that freezes must let go of the cursor. A plan that was made while the
		// tables were empty must not be kept, and compiling one takes longer than running it.
		_, err := conn.Exec(ctx, `SELECT
			set_config('statement_timeout', $1, false), set_config('idle_in_transaction_session_timeout', '30s', false),
			set_config('plan_cache_mode', 'force_custom_plan', false), set_config('jit', 'off', false)`,
			strconv.FormatInt(statementTimeout.Milliseconds(), 10))
		return err
	}
	return pgxpool.NewWithConfig(context.Background(), config)
}

func rollBack(ctx context.Context, tx pgx.Tx) {
	_ = tx.Rollback(ctx) // if this fails pgx closes the connection, to the same effect
}

// prepare brings the schema to this release's version, and returns the cursor.
func prepare(ctx context.Context, pool *pgxpool.Pool) (cursor, error) {
	version, err := schemaVersion(ctx, pool)
	switch {
	case err != nil:
		return cursor{}, fmt.Errorf("ask Postgres: %w", err)
	case version > migrations.Version:
		return cursor{}, fmt.Errorf("schema visibility has version %d and this Usher knows up to %d: upgrade this service", version, migrations.Version)
	case version < migrations.Version:
		if err := migrate(ctx, pool); err != nil {
			return cursor{}, fmt.Errorf("set up schema visibility: %w", err)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	return readCursor(ctx, pool)
}

func schemaVersion(ctx context.Context, db querier) (version int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	err = db.QueryRow(ctx, "SELECT coalesce(max(version_id), 0) FROM visibility.migrations").Scan(&version)
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && refusal.Code == undefinedTable {
		return 0, nil
	}
	return version, err
}

func migrate(ctx context.Context, pool *pgxpool.Pool) error {
	// Goose keeps its table in the schema, so that dropping that starts afresh. IF NOT EXISTS
	// would race, and needs the right to create a schema even if an administrator has made it.
	if _, err := pool.Exec(ctx, fmt.Sprintf(`DO $$ BEGIN
		PERFORM pg_advisory_xact_lock(%d);
		IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'visibility') THEN CREATE SCHEMA visibility; END IF;
	END $$`, int64(migrationLock))); err != nil {
		return err
	}
	// Its connection is not the pool's, where a lock that was not given back would stay.
	db := stdlib.OpenDB(*pool.Config().ConnConfig)
	defer db.Close()
	locker, err := lock.NewPostgresSessionLocker(lock.WithLockID(migrationLock), lock.WithLockTimeout(1, 60))
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(goose.DialectPostgres, db, migrations.Migrations,
		goose.WithTableName("visibility.migrations"), goose.WithSessionLocker(locker), goose.WithDisableGlobalRegistry(true))
	if err != nil {
		return err
	}
	_, err = provider.Up(ctx)
	return err
}

// maxText is less than a third of what Postgres can index, and more than any name.
const maxText = 800

// storable returns text as Postgres takes it. One row that it refused would stop history for good.
func storable(text string) string {
	if len(text) > maxText {
		text = strings.ToValidUTF8(text[:maxText], "") + "…"
	}
	return strings.ReplaceAll(text, "\x00", "\uFFFD")
}
