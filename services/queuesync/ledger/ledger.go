// Package ledger keeps Armada's queues in Postgres for auditors: each Queue resource as it
// is, and every change that was ever logged.
//
// # Invariants
//
//   - Nothing in Usher reads these rows or waits for them.
//   - One replica at a time writes, from a fold of its own. The lock gives liveness only.
//   - Rows are stored in the transaction that moves the cursor, by compare-and-set. A writer
//     that finds the cursor anywhere but where it left it, as in a schema that was dropped,
//     ends its term.
//   - The resources are those of the state at the cursor. Where the log does not continue
//     the cursor, they are all replaced and a gap is noted.
//   - Changes are only added. Each has the same key whether it is read from its record or
//     from a snapshot, so reading it again adds nothing.
//   - Nothing that a tenant or Armada writes can make Postgres refuse a row.
package ledger

import (
	"cmp"
	"context"
	"sync"

	"github.com/jackc/pgx/v5/pgxpool"

	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/host"
	"usher.dev/usher/libs/leader"
	"usher.dev/usher/libs/readmodel"
	migrations "usher.dev/usher/migrations/queuesync"
)

// Schema holds the ledger's tables.
var Schema = readmodel.Schema{
	Name: "queuesync", Migrations: migrations.Migrations, Version: migrations.Version,
	Lock: 0x757368657273796e, // "ushersyn"
}

// Ledger is one replica's use of the database.
type Ledger struct {
	log      *eventlog.Log
	election *leader.Election
	database *host.Dependency
	pool     *pgxpool.Pool
}

// Open checks the URL, but does not connect.
func Open(postgresURL string, log *eventlog.Log, service *host.Service) (_ *Ledger, err error) {
	l := &Ledger{log: log}
	fit := func() error { return cmp.Or(l.database.Err(), log.Check()) }
	if l.election, err = leader.New(leader.Config{PostgresURL: postgresURL, Role: "ledger", Shards: 1, Fit: fit}, service); err != nil {
		return nil, err
	}
	if l.database, err = service.Dependency("ledger"); err != nil {
		return nil, err
	}
	if l.pool, err = Schema.NewPool(postgresURL, 2, 0); err != nil {
		return nil, err
	}
	return l, nil
}

// Close ends the connections.
func (l *Ledger) Close() { l.pool.Close() }

// Run keeps the schema up to date, and writes whenever this replica has the ledger's lock,
// until ctx ends. It outlasts every failure of Postgres and of the log.
func (l *Ledger) Run(ctx context.Context) {
	var watcher sync.WaitGroup
	defer watcher.Wait()
	watcher.Go(func() { readmodel.Watch(ctx, l.prepare, l.database.Report) })
	l.election.Run(ctx, func(ctx context.Context, _ []int) error { return l.Write(ctx) })
}

func (l *Ledger) prepare(ctx context.Context) error { return Schema.Prepare(ctx, l.pool) }
