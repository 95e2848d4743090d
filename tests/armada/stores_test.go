package armada

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"usher.dev/usher/libs/armada/armadatest"
	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/eventlog/logtest"
	"usher.dev/usher/libs/expect"
	"usher.dev/usher/tests/rig"
)

// query returns the one column of each row.
func (c *cluster) query(t *testing.T, sql string, args ...any) ([]string, error) {
	conn, err := pgx.Connect(t.Context(), c.setting("USHER_POSTGRES_URL"))
	check(t, err)
	defer conn.Close(t.Context())
	rows, _ := conn.Query(t.Context(), sql, args...)
	return pgx.CollectRows(rows, pgx.RowTo[string])
}

// awaitChanges waits until the ledger has, by queue, just those kinds of change.
func (c *cluster) awaitChanges(t *testing.T, kinds map[string]string) {
	t.Helper()
	for name, want := range kinds {
		rig.Eventually(t, "the changes of "+name, func() error {
			got, err := c.query(t, "SELECT kind FROM queuesync.armada_changes WHERE queue = $1 ORDER BY time, sequence, step", name)
			return errors.Join(err, expect.Is(fmt.Sprint(got), "["+want+"]"))
		})
	}
}

func (c *cluster) testLedger(t *testing.T) {
	const everything = "SELECT q::text FROM queuesync.armada_queues q UNION ALL SELECT c::text FROM queuesync.armada_changes c ORDER BY 1"
	r := c.synced(t, "audited", "priorityFactor: 2, driftPolicy: Report")
	r.editFactor(9)
	c.awaitChanges(t, map[string]string{r.name: "Created Drifted"})
	before, err := c.query(t, everything)
	check(t, err)
	writes := c.armada.Writes()

	_, err = c.query(t, "DROP SCHEMA queuesync CASCADE")
	check(t, err)
	rig.Eventually(t, "the same rows", func() error {
		after, err := c.query(t, everything)
		return errors.Join(err, expect.Is(len(after), len(before)), expect.Is(slices.Equal(after, before), true))
	})
	check(t, expect.Is(c.armada.Writes(), writes))
}

// testCredentials has an Armada that repeats what it was sent, as a careless proxy might.
func (c *cluster) testCredentials(t *testing.T) {
	header := base64.StdEncoding.EncodeToString([]byte("usher:" + password))
	r := c.resource(t, "a", "echo")
	for _, name := range []string{r.name, ""} {
		c.hook(t, name, func(context.Context, armadatest.Call, func() error) error {
			return status.Errorf(codes.Unauthenticated, "rejected %s, that is %s", header, password)
		})
	}
	r.apply("")
	r.await("ArmadaError", "rejected [redacted]")
	r.awaitEvent("rejected [redacted]")
	c.awaitPage(t, "/armada", "rejected [redacted]")

	object, err := r.get().MarshalJSON()
	check(t, err)
	events, err := r.client.CoreV1().Events("a").List(t.Context(), metav1.ListOptions{})
	check(t, err)
	for place, text := range map[string][]byte{
		"the status": object, "an Event": []byte(events.String()), "the event log": c.records(t), "queue-sync's log": []byte(c.syncer.Log()),
	} {
		if !bytes.Contains(text, []byte("rejected")) || bytes.Contains(text, []byte(password)) || bytes.Contains(text, []byte(header)) {
			t.Errorf("%s should have the error, without the credentials", place)
		}
	}
}

// records returns all that are in the log.
func (c *cluster) records(t *testing.T) (all []byte) {
	log, err := eventlog.Open(eventlog.Config{URL: c.setting("USHER_NATS_URL"), Replicas: 1}, logtest.NewHost(t).Service("auditor"))
	check(t, err)
	defer log.Close()
	done := errors.New("that is all")
	rig.Eventually(t, "the log", func() error {
		err := log.Replay(t.Context(), 0, time.Time{}, func(step eventlog.Step) (err error) {
			if all, err = (proto.MarshalOptions{}).MarshalAppend(all, step.Effects.Record); err == nil && step.State.Sequence >= step.End {
				return done
			}
			return err
		})
		if errors.Is(err, done) {
			return nil
		}
		return err
	})
	return all
}
