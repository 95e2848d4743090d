// Package history_test holds visibility's history and queue-sync's ledger to their promises, on real NATS and Postgres.
package history_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/jackc/pgx/v5"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/testing/protocmp"

	"usher.dev/usher/tests/rig"
)

// TestHistory gives each case a database of its own, on one server.
func TestHistory(t *testing.T) {
	server := rig.Postgres(t)
	// No case crashes the server, and making their databases durable would take most of the time.
	(&database{t: t, server: server}).administer("ALTER SYSTEM SET fsync = off", "SELECT pg_reload_conf()::text")
	for name, test := range map[string]func(*testing.T, *database){
		"a timeline through preemption":  testTimeline,
		"checks, refusals and lost pods": testRareEvents,
		"an edit loop is bounded":        testEditLoop,
		"search":                         testSearch,
		"usage by hand":                  testUsage,
		"usage under churn":              testUsageUnderChurn,
		"many LocalQueues":               testManyQueues,
		"a tenant sees their own":        testTenants,
		"bad parameters":                 testBadParameters,
		"rivals and restarts":            testRivals,
		"rebuild":                        testRebuild,
		"a trimmed log":                  testTrimmed,
		"a log with a hole":              testHole,
		"a replaced log":                 testReplaced,
		"a rewound log":                  testRewound,
		"forget":                         testForget,
		"an outage of Postgres":          testOutage,
		"the schema":                     testSchema,

		"the ledger's rows":           testLedgerRows,
		"the ledger takes any text":   testLedgerText,
		"the ledger's transactions":   testLedgerTransactions,
		"the ledger follows the link": testLedgerLink,
		"the ledger's outage":         testLedgerOutage,
		"the ledger of a damaged log": testLedgerHole,
		"the ledger's schema":         testLedgerSchema,
		"the ledger's rivals":         testLedgerRivals,
		"the ledger of a trimmed log": testLedgerTrimmed,
		"the ledger of another log":   testLedgerReplaced,
		"the ledger of a rewound log": testLedgerRewound,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newDatabase(t, server))
		})
	}
}

type database struct {
	t                 testing.TB
	server, name, url string
}

func newDatabase(t testing.TB, server string) *database {
	t.Helper()
	d := &database{t: t, server: server, name: "case_" + strings.ToLower(rand.Text())}
	d.administer("CREATE DATABASE " + d.name)
	address, err := url.Parse(server)
	must(t, err)
	address.Path = d.name
	d.url = address.String()
	return d
}

func (d *database) administer(statements ...string) {
	d.t.Helper()
	for _, sql := range statements {
		d.query(d.server, sql)
	}
}

// run returns the first column of a statement's rows.
func (d *database) run(sql string, args ...any) []string {
	d.t.Helper()
	return d.query(d.url, sql, args...)
}

func (d *database) query(url, sql string, args ...any) []string {
	d.t.Helper()
	conn, err := pgx.Connect(d.t.Context(), url)
	must(d.t, err)
	defer conn.Close(context.Background())
	rows, _ := conn.Query(d.t.Context(), sql, args...)
	found, err := pgx.CollectRows(rows, pgx.RowTo[string])
	must(d.t, err)
	return found
}

// rows returns all that history holds, but for the cursor.
func (d *database) rows() []string {
	d.t.Helper()
	var selects []string
	for _, table := range []string{"gaps", "workloads", "events", "series", "usage", "longest_waits"} {
		selects = append(selects, fmt.Sprintf("SELECT '%[1]s ' || r::text FROM visibility.%[1]s r", table))
	}
	return d.run(strings.Join(selects, " UNION ALL ") + " ORDER BY 1")
}

func want[T any](t testing.TB, what string, got, wanted T, options ...cmp.Option) {
	t.Helper()
	if diff := cmp.Diff(wanted, got, append(options, protocmp.Transform())...); diff != "" {
		t.Errorf("%s (-want +got):\n%.4000s", what, diff)
	}
}

func wantStatus(t testing.TB, err error, code codes.Code, phrase string) {
	t.Helper()
	if s := status.Convert(err); s.Code() != code || !strings.Contains(s.Message(), phrase) {
		t.Errorf("got %v, want %s with %q", err, code, phrase)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
