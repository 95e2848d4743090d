package readmodel

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/lock"
)

const (
	watchPeriod = time.Second

	undefinedTable = "42P01"
)

// Schema is one service's part of the database.
type Schema struct {
	// Name goes into SQL as it is.
	Name string
	// Migrations are in goose's format, and Version is the number of the last.
	Migrations fs.FS
	Version    int64
	// Lock is held while it is migrated. It must never change, since old and new releases contend for it.
	Lock int64
}

// Prepare brings the schema to this release's version, and refuses one that is newer.
func (s Schema) Prepare(ctx context.Context, pool *pgxpool.Pool) error {
	switch version, err := s.storedVersion(ctx, pool); {
	case err != nil:
		return fmt.Errorf("ask Postgres: %w", err)
	case version > s.Version:
		return fmt.Errorf("schema %s has version %d and this Usher knows up to %d: upgrade this service", s.Name, version, s.Version)
	case version < s.Version:
		if err := s.migrate(ctx, pool); err != nil {
			return fmt.Errorf("set up schema %s: %w", s.Name, err)
		}
	}
	return nil
}

// Watch reports the outcome of prepare, at once and then again and again until ctx ends.
// So it notices a schema that was dropped, or that a newer release has taken over.
func Watch(ctx context.Context, prepare func(context.Context) error, report func(error)) {
	for {
		err := prepare(ctx)
		if ctx.Err() != nil {
			return
		}
		report(err)
		select {
		case <-time.After(watchPeriod):
		case <-ctx.Done():
			return
		}
	}
}

func (s Schema) versionTable() string { return s.Name + ".migrations" }

// VersionQuery selects the stored version. It fails until the first migration has begun.
func (s Schema) VersionQuery() string {
	return "SELECT coalesce(max(version_id), 0) FROM " + s.versionTable()
}

func (s Schema) storedVersion(ctx context.Context, pool *pgxpool.Pool) (version int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, CheckTimeout)
	defer cancel()
	err = pool.QueryRow(ctx, s.VersionQuery()).Scan(&version)
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && refusal.Code == undefinedTable {
		return 0, nil
	}
	return version, err
}

func (s Schema) migrate(ctx context.Context, pool *pgxpool.Pool) error {
	// Goose keeps its table in the schema, so that dropping that starts afresh. IF NOT EXISTS
	// would race, and needs the right to create a schema even if an administrator has made it.
	if _, err := pool.Exec(ctx, fmt.Sprintf(`DO $$ BEGIN
		PERFORM pg_advisory_xact_lock(%[1]d);
		IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = '%[2]s') THEN CREATE SCHEMA %[2]s; END IF;
	END $$`, s.Lock, s.Name)); err != nil {
		return err
	}
	// Its connection is not the pool's, where a lock that was not given back would stay.
	db := stdlib.OpenDB(*pool.Config().ConnConfig)
	defer db.Close()
	locker, err := lock.NewPostgresSessionLocker(lock.WithLockID(s.Lock), lock.WithLockTimeout(1, 60))
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(goose.DialectPostgres, db, s.Migrations,
		goose.WithTableName(s.versionTable()), goose.WithSessionLocker(locker), goose.WithDisableGlobalRegistry(true))
	if err != nil {
		return err
	}
	_, err = provider.Up(ctx)
	return err
}
