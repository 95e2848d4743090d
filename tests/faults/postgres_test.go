package faults

import (
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"usher.dev/usher/libs/localpg"
	"usher.dev/usher/libs/process"
)

// postgres is a server that can stop and come back on the same port.
type postgres struct {
	*localpg.Server
	t    testing.TB
	dir  string
	port int
}

func startPostgres(t testing.TB) *postgres {
	t.Helper()
	port, err := process.FreePort()
	check(t, err)
	p := &postgres{t: t, dir: t.TempDir(), port: port}
	p.start()
	t.Cleanup(func() { check(t, p.Stop()) })

	conn := p.connect()
	defer conn.Close(t.Context())
	_, err = conn.Exec(t.Context(), "CREATE DATABASE promoted")
	check(t, err)
	return p
}

func (p *postgres) start() {
	p.t.Helper()
	server, err := localpg.Start(p.t.Context(), p.dir, p.port)
	check(p.t, err)
	p.Server = server
}

func (p *postgres) whileDown(f func()) {
	p.t.Helper()
	check(p.t, p.Stop())
	f()
	p.start()
}

// promotedURL names a database with advisory locks of its own, as a promoted standby has.
func (p *postgres) promotedURL() string {
	return strings.Replace(p.URL(), "/postgres?", "/promoted?", 1)
}

func (p *postgres) connect() *pgx.Conn {
	p.t.Helper()
	conn, err := pgx.Connect(p.t.Context(), p.URL())
	check(p.t, err)
	return conn
}

func (p *postgres) count(query string) (n int) {
	p.t.Helper()
	conn := p.connect()
	defer conn.Close(p.t.Context())
	check(p.t, conn.QueryRow(p.t.Context(), query).Scan(&n))
	return n
}

// endLockSessions ends each session that holds a lock of that service, if any does.
func (p *postgres) endLockSessions(service string) {
	p.t.Helper()
	p.count(`SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity
		WHERE application_name = 'usher-` + service + `' AND pid IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND granted)`)
}

// sessions counts those of Usher's services, but for visibility's pools, which grow to a bound.
func (p *postgres) sessions() int {
	p.t.Helper()
	return p.count(`SELECT count(*) FROM pg_stat_activity WHERE application_name LIKE 'usher-%' AND application_name <> 'usher-visibility'`)
}
