package doctor_test

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/jackc/pgx/v5"

	"usher.dev/usher/libs/localpg"
	"usher.dev/usher/services/visibility/history"
	"usher.dev/usher/tests/rig"
)

func execute(t *testing.T, address string, statements ...string) {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), address)
	must(t, err)
	defer conn.Close(t.Context())
	for _, sql := range statements {
		_, err := conn.Exec(t.Context(), sql)
		must(t, err)
	}
}

// newDatabase makes a database and a plain role of that name, and returns the role's URL and a superuser's.
func newDatabase(t *testing.T, server, name string) (plain, super string) {
	t.Helper()
	execute(t, server, "CREATE DATABASE "+name, fmt.Sprintf("CREATE ROLE %s LOGIN PASSWORD '%s'", name, secret))
	address, err := url.Parse(server)
	must(t, err)
	address.Path = name
	super, address.User = address.String(), url.UserPassword(name, secret)
	return address.String(), super
}

func migrate(t *testing.T, address string) {
	t.Helper()
	pool, err := history.Schema.NewPool(address, 1, 0)
	must(t, err)
	defer pool.Close()
	must(t, history.Schema.Prepare(t.Context(), pool))
}

func TestPostgresRightsAndSettings(t *testing.T) {
	t.Parallel()
	server := rig.Postgres(t)
	plain, super := newDatabase(t, server, "app")
	look := func() report { t.Helper(); return examine(t, "--postgres-url", plain) }

	look().has("problem schema", "visibility", `GRANT CREATE ON DATABASE "app" TO "app"`).has("problem schema", "queuesync")

	execute(t, super, "GRANT CREATE ON DATABASE app TO app")
	look().lacks("problem").lacks("unknown").has("ok schema", "will be created").has("ok pooler", "none").has("warning replicas", "No standby")
	execute(t, super, "CREATE SCHEMA visibility", "CREATE SCHEMA queuesync", "GRANT USAGE ON SCHEMA queuesync TO app") // so it created neither
	look().has("problem schema", "may not use schema visibility").has("problem schema", "queuesync", "may not migrate")

	migrate(t, super)
	execute(t, super, "GRANT USAGE ON SCHEMA visibility TO app", "GRANT ALL ON ALL TABLES IN SCHEMA visibility TO app", "REVOKE DELETE ON visibility.events FROM app",
		"ALTER SCHEMA queuesync OWNER TO app")
	look().has("problem schema", "[events]").has("ok schema", "queuesync will be migrated")

	execute(t, super, "GRANT ALL ON visibility.events TO app", "ALTER ROLE app CONNECTION LIMIT 20", "ALTER ROLE app SET statement_timeout = '1min'",
		"ALTER ROLE app SET synchronous_commit = off")
	look().lacks("problem").has("ok schema", "visibility is at version").has("warning connections", "room for 20", "role's CONNECTION LIMIT by 6").
		has("warning timeouts", "statement_timeout = 1min").has("warning fsync", "synchronous_commit")

	execute(t, super, "INSERT INTO visibility.migrations (version_id, is_applied) VALUES (999, true)", "ALTER DATABASE app CONNECTION LIMIT 5",
		"REVOKE EXECUTE ON FUNCTION pg_try_advisory_lock(int, int) FROM PUBLIC", "ALTER ROLE app SET default_transaction_read_only = on",
		"ALTER SYSTEM SET fsync = off", "SELECT pg_reload_conf()")
	rig.Eventually(t, "the reload", func() error { return look().find("problem fsync") })
	look().has("problem schema", "version 999").has("problem connections", "database's CONNECTION LIMIT").
		has("problem locks", "pg_try_advisory_lock(int, int)").has("problem writable", "default_transaction_read_only")

	execute(t, super, "ALTER ROLE app PASSWORD 'another'")
	look().has("problem connection", "password authentication failed")
}

func openTwoBackends(t *testing.T, pooler string) {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), pooler)
	must(t, err)
	defer conn.Close(t.Context())
	must(t, pgx.BeginFunc(t.Context(), conn, func(pgx.Tx) error { execute(t, pooler, "SELECT 1"); return nil }))
}

func TestAPoolerIsKnownByItsMode(t *testing.T) {
	t.Parallel()
	server := rig.Postgres(t)
	for _, c := range []struct {
		settings      []string
		status, words string
	}{
		{[]string{"pool_mode = session"}, "ok", "session mode"},
		{[]string{"pool_mode = transaction"}, "problem", "transaction mode"},
		{[]string{"pool_mode = transaction", "default_pool_size = 1"}, "problem", "transaction mode"},
		{[]string{"pool_mode = transaction", "server_round_robin = 1"}, "problem", "transaction mode"},
		{[]string{"pool_mode = statement"}, "problem", "statement mode"},
	} {
		pooler := rig.Pooler(t, server, c.settings...)
		examine(t, "--postgres-url", pooler).lacks("unknown").has(c.status+" pooler", c.words)
		if slices.Contains(c.settings, "server_round_robin = 1") {
			openTwoBackends(t, pooler)
		}
		// The backends have kept whatever the first run left in them.
		examine(t, "--postgres-url", pooler).lacks("unknown").has(c.status+" pooler", c.words)
	}
	full := rig.Pooler(t, server, "pool_mode = session", "default_pool_size = 1")
	rig.Eventually(t, "a run in which only the second connection times out", func() error {
		return examine(t, "--postgres-url", full, "--request-timeout", "1s").find("problem pooler", "pool's size")
	})
}

func TestAStandby(t *testing.T) {
	t.Parallel()
	start := func(dir string) *localpg.Server {
		server, err := localpg.Start(t.Context(), dir, 0)
		must(t, err)
		t.Cleanup(func() { must(t, server.Stop()) })
		return server
	}
	first, second := t.TempDir(), filepath.Join(t.TempDir(), "copy")
	must(t, start(first).Stop())
	must(t, os.CopyFS(second, os.DirFS(first)))
	primary := start(first)
	execute(t, primary.URL(), "ALTER SYSTEM SET synchronous_standby_names = '*'", "SELECT pg_reload_conf()")
	look := func(address string) report { return examine(t, "--postgres-url", address) }
	rig.Eventually(t, "the reload", func() error { return look(primary.URL()).find("problem replicas", "synchronous standby") })

	data := filepath.Join(second, "data")
	must(t, os.Chmod(data, 0o700))
	must(t, os.WriteFile(filepath.Join(data, "standby.signal"), nil, 0o600))
	must(t, os.WriteFile(filepath.Join(data, "postgresql.auto.conf"), fmt.Appendf(nil, "primary_conninfo = '%s'\n", primary.URL()), 0o600))
	standby := start(second)
	look(standby.URL()).has("problem writable", "standby")
	rig.Eventually(t, "the standby to stream", func() error { return look(primary.URL()).find("ok replicas", "1 standby") })

	both, err := url.Parse(standby.URL())
	must(t, err)
	other, err := url.Parse(primary.URL())
	must(t, err)
	both.Host += "," + other.Host
	look(both.String()).has("ok writable").lacks("problem").lacks("warning")
}
