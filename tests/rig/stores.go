package rig

import (
	"testing"

	"usher.dev/usher/libs/localnats"
	"usher.dev/usher/libs/localpg"
)

// NATS starts an empty NATS server with JetStream that syncs every append, and returns its URL.
// It is a container if RIG_NATS_IMAGE names an image or Docker has the official one, and in this process otherwise.
func NATS(t testing.TB) string {
	t.Helper()
	if image, ok := natsImage(); ok {
		return natsContainer(t, image)
	}
	server, err := localnats.Start(t.TempDir(), 0)
	must(t, err)
	t.Cleanup(func() { must(t, server.Stop()) })
	return server.URL()
}

// Postgres starts an empty PostgreSQL server and returns a superuser's URL. It is a container if
// RIG_POSTGRES_IMAGE names an image or Docker has the official one, and a local process otherwise.
func Postgres(t testing.TB) string {
	t.Helper()
	if image, ok := postgresImage(); ok {
		return postgresContainer(t, image)
	}
	dir := t.TempDir()
	seedPostgres(t, dir)
	server, err := localpg.Start(t.Context(), dir, 0)
	must(t, err)
	t.Cleanup(func() {
		must(t, server.Err())
		must(t, server.Stop())
	})
	return server.URL()
}
