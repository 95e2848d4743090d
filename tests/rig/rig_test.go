package rig_test

import (
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"usher.dev/usher/tests/rig"
)

func TestEachNATSServerIsFresh(t *testing.T) {
	for _, subject := range []string{"first", "second"} {
		conn, err := nats.Connect(rig.NATS(t))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(conn.Close)
		js, err := jetstream.New(conn)
		if err != nil {
			t.Fatal(err)
		}
		// One server would refuse the same name with another subject.
		if _, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "log", Subjects: []string{subject}}); err != nil {
			t.Fatal(err)
		}
	}
}

func TestEachPostgresServerIsFresh(t *testing.T) {
	for range 2 {
		conn, err := pgx.Connect(t.Context(), rig.Postgres(t))
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close(t.Context())
		if _, err := conn.Exec(t.Context(), "create table once ()"); err != nil {
			t.Fatal(err)
		}
	}
}
