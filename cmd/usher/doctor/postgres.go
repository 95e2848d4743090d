package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"usher.dev/usher/cmd/usher/terminal"
	"usher.dev/usher/libs/leader"
	"usher.dev/usher/libs/readmodel"
	"usher.dev/usher/services/queuesync/ledger"
	"usher.dev/usher/services/visibility/history"
)

const (
	// oldestPostgres has idle_session_timeout, which makes a lock a lease.
	oldestPostgres = 14
	// connectionsPerSet is the most that one of each service holds: one each for ingest and
	// admission, seven for visibility and four for queue-sync.
	connectionsPerSet = 13
)

// database is one session. It prepares and sets nothing, which would stay behind in a pooler.
type database struct {
	config  *pgx.ConnConfig
	conn    *pgx.Conn
	timeout time.Duration
}

func checkPostgres(ctx context.Context, o *options) []finding {
	const t topic = "connection"
	config, err := leader.Configure(o.postgresURL)
	if err != nil {
		return t.says(problem, "%v", err).fix("Mend --postgres-url").only()
	}
	config.DefaultQueryExecMode, config.RuntimeParams["application_name"] = pgx.QueryExecModeExec, "usher-doctor"
	db := &database{config: config, timeout: o.timeout}
	if err = db.open(ctx); errors.Is(err, pgconn.ErrReadOnlyConnection) {
		config.ValidateConnect = nil // no host takes writes, so look at one that does not
		err = db.open(ctx)
	}
	if err != nil {
		return t.says(problem, "%v", err).fix("Check the host, port, user, password, database and sslmode in --postgres-url").only()
	}
	defer db.close(ctx)

	var found []finding
	run := func(t topic, check func(context.Context, topic) (finding, error)) {
		f, err := check(ctx, t)
		if err != nil {
			f = t.says(unknown, "%v", err)
		}
		found = append(found, f)
	}
	run("version", db.checkVersion)
	run("writable", db.checkWritable)
	run("locks", db.checkLocks)
	for _, schema := range []readmodel.Schema{history.Schema, ledger.Schema} {
		run("schema", func(ctx context.Context, t topic) (finding, error) { return db.checkSchema(ctx, t, schema) })
	}
	run("fsync", db.checkDurability)
	run("replicas", db.checkStandbys)
	run("connections", db.checkConnections)
	run("timeouts", db.checkTimeouts)
	run("pooler", db.checkPooler) // last, as it may wait until that breaks the session
	return found
}

func (db *database) open(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, db.timeout)
	defer cancel()
	db.conn, err = pgx.ConnectConfig(ctx, db.config)
	return err
}

func (db *database) close(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, db.timeout)
	defer cancel()
	_ = db.conn.Close(ctx) // the server notices by itself
}

// ask reads one row.
func (db *database) ask(ctx context.Context, sql string, args []any, into ...any) error {
	ctx, cancel := context.WithTimeout(ctx, db.timeout)
	defer cancel()
	return db.conn.QueryRow(ctx, sql, args...).Scan(into...)
}

func (db *database) role() string { return pgx.Identifier{db.config.User}.Sanitize() }

func (db *database) checkVersion(ctx context.Context, t topic) (finding, error) {
	var number int
	var name string
	err := db.ask(ctx, "SELECT current_setting('server_version_num')::int, split_part(current_setting('server_version'), ' ', 1)", nil, &number, &name)
	if number/10000 < oldestPostgres {
		return t.says(problem, "PostgreSQL %s cannot end an idle session, which is how a frozen leader loses its lock", name).
			fix("Upgrade to %d or later", oldestPostgres), err
	}
	return t.says(ok, "PostgreSQL %s", name), err
}

func (db *database) checkWritable(ctx context.Context, t topic) (finding, error) {
	var standby, readOnly bool
	err := db.ask(ctx, "SELECT pg_is_in_recovery(), current_setting('transaction_read_only')::bool", nil, &standby, &readOnly)
	switch {
	case standby:
		return t.says(problem, "This is a read-only standby, so no service would lead").fix("Name the primary, or every host: postgres://A,B/DATABASE"), err
	case readOnly:
		return t.says(problem, "Transactions are read-only, so no service would lead").fix("Turn default_transaction_read_only off for this role and database"), err
	}
	return t.says(ok, "It is a primary, and takes writes"), err
}

// checkLocks takes no lock, since the leaders and the migrations would feel that.
func (db *database) checkLocks(ctx context.Context, t topic) (finding, error) {
	var denied []string
	err := db.ask(ctx, `SELECT array(
		SELECT 'EXECUTE ON FUNCTION ' || f FROM unnest(array[
			'pg_try_advisory_lock(int, int)', 'pg_advisory_lock_shared(int, int)', 'pg_advisory_unlock(int, int)',
			'pg_try_advisory_lock(bigint)', 'pg_advisory_unlock(bigint)', 'pg_advisory_xact_lock(bigint)', 'set_config(text, text, bool)'
		]) f WHERE NOT has_function_privilege(f, 'EXECUTE')
		UNION ALL SELECT 'SELECT ON pg_locks' WHERE NOT has_table_privilege('pg_catalog.pg_locks', 'SELECT'))`, nil, &denied)
	if len(denied) > 0 {
		return t.says(problem, "Role %s lacks what elections and migrations need", db.role()).naming(denied...).fix("GRANT each of them TO %s", db.role()), err
	}
	return t.says(ok, "Role %s may take advisory locks", db.role()), err
}

func (db *database) checkSchema(ctx context.Context, t topic, schema readmodel.Schema) (finding, error) {
	var name string
	var exists, mayCreateSchema, mayUse, mayCreateIn, versioned bool
	var denied, foreign []string
	if err := db.ask(ctx, `
		WITH tables AS (SELECT c.* FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = $1 AND relkind IN ('r', 'p'))
		SELECT current_database(), n.oid IS NOT NULL, has_database_privilege(current_database(), 'CREATE'),
			coalesce(has_schema_privilege(n.oid, 'USAGE'), false), coalesce(has_schema_privilege(n.oid, 'CREATE'), false),
			EXISTS (SELECT FROM tables WHERE relname = 'migrations'),
			array(SELECT relname::text FROM tables WHERE NOT (
				SELECT bool_and(has_table_privilege(tables.oid, p)) FROM unnest(array['SELECT', 'INSERT', 'UPDATE', 'DELETE']) p) ORDER BY 1),
			array(SELECT relname::text FROM tables WHERE NOT pg_has_role(relowner, 'USAGE') ORDER BY 1)
		FROM (SELECT) one LEFT JOIN pg_namespace n ON nspname = $1`,
		[]any{schema.Name}, &name, &exists, &mayCreateSchema, &mayUse, &mayCreateIn, &versioned, &denied, &foreign); err != nil {
		return finding{}, err
	}
	own := fmt.Sprintf("Make %s the owner of the schema and of all that is in it", db.role())
	switch {
	case !exists && mayCreateSchema:
		return t.says(ok, "Schema %s will be created when it is first needed", schema.Name), nil
	case !exists:
		return t.says(problem, "Schema %s is missing, and role %s may not create it", schema.Name, db.role()).
			fix("GRANT CREATE ON DATABASE %s TO %s, or CREATE SCHEMA %s AUTHORIZATION %[2]s", pgx.Identifier{name}.Sanitize(), db.role(), schema.Name), nil
	case !mayUse:
		return t.says(problem, "Role %s may not use schema %s", db.role(), schema.Name).fix("%s", own), nil
	case len(denied) > 0:
		return t.says(problem, "Role %s may not read and write some tables of schema %s", db.role(), schema.Name).naming(denied...).fix("%s", own), nil
	}
	var version int64
	if versioned {
		if err := db.ask(ctx, schema.VersionQuery(), nil, &version); err != nil {
			return finding{}, err
		}
	}
	switch mayMigrate := mayCreateIn && len(foreign) == 0; {
	case version > schema.Version:
		return t.says(problem, "Schema %s has version %d, and this Usher knows up to %d", schema.Name, version, schema.Version).
			fix("Run the newer Usher that migrated it"), nil
	case version < schema.Version && !mayMigrate:
		return t.says(problem, "Schema %s has version %d, and role %s may not migrate it to %d", schema.Name, version, db.role(), schema.Version).
			fix("%s, or run usher migrate as its owner", own), nil
	case version < schema.Version:
		return t.says(ok, "Schema %s will be migrated from version %d to %d when it is next needed", schema.Name, version, schema.Version), nil
	}
	return t.says(ok, "Schema %s is at version %d", schema.Name, version), nil
}

func (db *database) checkDurability(ctx context.Context, t topic) (finding, error) {
	var off []string
	err := db.ask(ctx, `SELECT array(SELECT s FROM unnest(array['fsync', 'full_page_writes', 'synchronous_commit']) s WHERE current_setting(s) = 'off')`, nil, &off)
	switch {
	case slices.Contains(off, "fsync"):
		return t.says(problem, "fsync is off, so a power cut can corrupt the database").fix("Set fsync = on"), err
	case slices.Contains(off, "full_page_writes"):
		return t.says(warning, "full_page_writes is off, so a power cut can corrupt the database on most file systems").fix("Set full_page_writes = on"), err
	case slices.Contains(off, "synchronous_commit"):
		return t.says(warning, "synchronous_commit is off, so after a crash history goes back until it has read the log again").fix("Set synchronous_commit = on"), err
	}
	return t.says(ok, "A commit is on disk before it is acknowledged"), err
}

func (db *database) checkStandbys(ctx context.Context, t topic) (finding, error) {
	var standbys int
	var awaited, standby bool
	// Any role sees the rows, if not what is in them.
	err := db.ask(ctx, `SELECT (SELECT count(*) FROM pg_stat_replication), pg_is_in_recovery(),
		current_setting('synchronous_standby_names') <> '' AND current_setting('synchronous_commit') NOT IN ('off', 'local')`, nil, &standbys, &standby, &awaited)
	switch {
	case standby:
		return t.says(unknown, "Only the primary knows its standbys"), err
	case standbys == 0 && awaited:
		return t.says(problem, "Commits wait for a synchronous standby, and none is connected").fix("Bring the standby back, or clear synchronous_standby_names"), err
	case standbys == 0:
		return t.says(warning, "No standby streams from it, and while it is down nothing is admitted").fix("For production, add a standby with automatic failover"), err
	}
	return t.says(ok, "It streams to %s", terminal.Count(standbys, "standby")), err
}

func (db *database) checkConnections(ctx context.Context, t topic) (finding, error) {
	var limit string
	var room int
	// The connections that Usher holds already count as room for it.
	err := db.ask(ctx, `
		WITH others AS (SELECT * FROM pg_stat_activity WHERE datid IS NOT NULL AND usesysid IS NOT NULL
			AND NOT (application_name LIKE 'usher-%' AND datname = current_database()))
		SELECT 'max_connections', current_setting('max_connections')::int - current_setting('superuser_reserved_connections')::int
			- coalesce(current_setting('reserved_connections', true)::int, 0) - (SELECT count(*) FROM others)
		UNION ALL SELECT 'the role''s CONNECTION LIMIT', rolconnlimit - (SELECT count(*) FROM others WHERE usename = rolname)
			FROM pg_roles WHERE rolname = session_user AND rolconnlimit >= 0 AND NOT rolsuper
		UNION ALL SELECT 'the database''s CONNECTION LIMIT', datconnlimit - (SELECT count(*) FROM others WHERE datid = d.oid)
			FROM pg_database d WHERE datname = current_database() AND datconnlimit >= 0 AND NOT current_setting('is_superuser')::bool
		ORDER BY 2 LIMIT 1`, nil, &limit, &room)
	f := t.says(ok, "There is room for %d of Usher's; one of each service takes up to %d", max(0, room), connectionsPerSet)
	if room < 2*connectionsPerSet {
		f = f.fix("Raise %s by %d or more, for two of each", limit, 2*connectionsPerSet-room)
		if f.Status = warning; room < connectionsPerSet {
			f.Status = problem
		}
	}
	return f, err
}

// checkTimeouts leaves out the two for idle sessions: a lock's session sets its own, and a pool reconnects.
func (db *database) checkTimeouts(ctx context.Context, t topic) (finding, error) {
	var set []string
	err := db.ask(ctx, `SELECT array(SELECT s || ' = ' || current_setting(s, true)
		FROM unnest(array['statement_timeout', 'lock_timeout', 'transaction_timeout']) s WHERE current_setting(s, true) <> '0')`, nil, &set)
	if len(set) > 0 {
		return t.says(warning, "These can cut short a migration or a rebuild of history; a lock's session is safe from them").
			naming(set...).fix("ALTER ROLE %s SET each to 0", db.role()), err
	}
	return t.says(ok, "None would end a lock's session or a migration"), err
}
