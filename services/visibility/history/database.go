package history

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"usher.dev/usher/libs/readmodel"
	migrations "usher.dev/usher/migrations/visibility"
)

// Schema holds history's tables.
var Schema = readmodel.Schema{
	Name: "visibility", Migrations: migrations.Migrations, Version: migrations.Version,
	Lock: 0x7573686572766973, // "ushervis"
}

type querier interface {
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

var snapshot = pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly}

func rollBack(ctx context.Context, tx pgx.Tx) {
	_ = tx.Rollback(ctx) // if this fails pgx closes the connection, to the same effect
}

// prepare brings the schema to this release's version, and returns the cursor.
func prepare(ctx context.Context, pool *pgxpool.Pool) (cursor, error) {
	if err := Schema.Prepare(ctx, pool); err != nil {
		return cursor{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, readmodel.CheckTimeout)
	defer cancel()
	return readCursor(ctx, pool)
}
