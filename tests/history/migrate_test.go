package history_test

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"usher.dev/usher/tests/rig"
)

func TestMigrateIsSafeBesideItselfAndRefusesANewerSchema(t *testing.T) {
	usher, url := rig.Usher(t), rig.Postgres(t)
	migrate := func() error {
		if output, err := exec.CommandContext(t.Context(), usher, "migrate", "--postgres-url", url).CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, output)
		}
		return nil
	}
	var together errgroup.Group
	for range 3 {
		together.Go(migrate)
	}
	must(t, together.Wait())

	conn, err := pgx.Connect(t.Context(), url)
	must(t, err)
	defer conn.Close(t.Context())
	_, err = conn.Exec(t.Context(), "SELECT FROM visibility.cursor, queuesync.cursor")
	must(t, err)
	_, err = conn.Exec(t.Context(), "INSERT INTO queuesync.migrations (version_id, is_applied) VALUES (999, true)")
	must(t, err)
	if err := migrate(); err == nil || !strings.Contains(err.Error(), "schema queuesync has version 999") {
		t.Errorf("got %v", err)
	}
}
