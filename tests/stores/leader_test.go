package stores_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"usher.dev/usher/libs/expect"
	"usher.dev/usher/libs/leader"
	"usher.dev/usher/libs/localpg"
	"usher.dev/usher/tests/rig"
)

const role = "admission"

func TestOneCandidateLeadsAtATime(t *testing.T) {
	t.Parallel()
	url := rig.Postgres(t)
	var leading atomic.Int32
	var terms [3]atomic.Int32
	for i := range terms {
		run(t, singleton(url, role), func(context.Context, []int) error {
			defer leading.Add(-1)
			if leading.Add(1) > 1 {
				t.Error("two candidates lead at once")
			}
			terms[i].Add(1)
			time.Sleep(100 * time.Millisecond) // the term's work, which a rival could overlap
			return nil
		})
	}
	rig.Eventually(t, "each candidate to have had its turns", func() error {
		for i := range terms {
			if terms[i].Load() < 3 {
				return fmt.Errorf("candidate %d has had %d", i, terms[i].Load())
			}
		}
		return nil
	})
}

func TestTheHolderKeepsTheLockUntilItStops(t *testing.T) {
	t.Parallel()
	url := rig.Postgres(t)
	holder := nominate(t, url, role)
	held := holder.awaitTerm()
	standby := nominate(t, url, role)
	awaitSessions(t, url, 1, 1)

	// Both the hold and the wait must outlast the lease.
	rig.Eventually(t, "the standby to have waited for more than a lease", func() error {
		if query[int](t, url, `SELECT count(*) FROM pg_stat_activity WHERE application_name LIKE 'usher-%' AND backend_start < now() - interval '6s'`) < 2 {
			return errors.New("it has not")
		}
		return nil
	})
	must(t, context.Cause(held.ctx))
	standby.wantNoTerm()
	standby.logged.await(t, "standing by")

	holder.stop()
	standby.awaitTerm()
	awaitSessions(t, url, 1, 0)
}

func TestEachRoleHasItsOwnLock(t *testing.T) {
	t.Parallel()
	url := rig.Postgres(t)
	nominate(t, url, role).awaitTerm()
	// Old and new versions contend during an upgrade, so the key is a stored format.
	const want int64 = 358187919 << 32
	if got := query[int64](t, url, `SELECT classid::bigint << 32 | objid::bigint FROM pg_locks WHERE locktype = 'advisory'`); got != want {
		t.Errorf("got key %d, want %d", got, want)
	}
	nominate(t, url, "ingest").awaitTerm()
	awaitSessions(t, url, 2, 0)
}

func TestAProcessLeadsAgainAfterItsSessionIsTerminated(t *testing.T) {
	t.Parallel()
	url := rig.Postgres(t)
	c := nominate(t, url, role)
	first := c.awaitTerm()
	terminateHolder(t, url)
	first.awaitEnd(t)
	must(t, context.Cause(c.awaitTerm().ctx))
	c.logged.await(t, "lost the session")
	awaitSessions(t, url, 1, 0)
}

func TestAProcessLeadsAgainAfterPostgresRestarts(t *testing.T) {
	t.Parallel()
	dir, port := t.TempDir(), portOf(t, "postgres://"+rig.Address(t))
	start := func() *localpg.Server {
		server, err := localpg.Start(t.Context(), dir, port)
		must(t, err)
		t.Cleanup(func() { must(t, server.Stop()) })
		return server
	}
	server := start()
	c := nominate(t, server.URL(), role)
	first := c.awaitTerm()
	must(t, server.Stop())
	first.awaitEnd(t)
	c.logged.await(t, "connect to Postgres")
	start()
	c.awaitTerm()
}

func TestATermThatEndsGivesTheLockBack(t *testing.T) {
	t.Parallel()
	url := rig.Postgres(t)
	holder := nominate(t, url, role)
	held := holder.awaitTerm()
	standby := nominate(t, url, role)

	for _, result := range []error{errors.New("out of ideas"), nil} {
		awaitSessions(t, url, 1, 1)
		held.result <- result
		held.awaitEnd(t)
		held = standby.awaitTerm()
		holder, standby = standby, holder
	}
	holder.logged.await(t, "out of ideas")
}

func TestAHolderThatStopsRenewingLosesTheLock(t *testing.T) {
	t.Parallel()
	url := rig.Postgres(t)
	link := startProxy(t, url)
	holder := nominate(t, link.url, role)
	held := holder.awaitTerm()
	standby := nominate(t, url, role)
	awaitSessions(t, url, 1, 1)

	resume := link.stall()
	standby.awaitTerm()
	held.awaitEnd(t)
	holder.logged.await(t, "lost the session")

	resume()
	awaitSessions(t, url, 1, 1)
	holder.wantNoTerm()
	standby.stop()
	holder.awaitTerm()
}

// Were it queued for the lock, Postgres would hand it over, and nobody would lead for a lease.
func TestAFrozenStandbyIsPassedOver(t *testing.T) {
	t.Parallel()
	url := rig.Postgres(t)
	holder := nominate(t, url, role)
	holder.awaitTerm()
	link := startProxy(t, url)
	nominate(t, link.url, role).logged.await(t, "standing by")
	if waiting := query[int](t, url, `SELECT count(*) FROM pg_locks WHERE NOT granted`); waiting > 0 {
		t.Error("the standby is queued for the lock")
	}
	defer link.stall()()
	standby := nominate(t, url, role)
	holder.stop()
	standby.awaitTerm()
}

func TestAnUnfitProcessStepsDownAndStaysAway(t *testing.T) {
	t.Parallel()
	url := rig.Postgres(t)
	var cutOff atomic.Bool
	config := singleton(url, role)
	config.Fit = func() error {
		if cutOff.Load() {
			return errors.New("cut off from NATS")
		}
		return nil
	}
	c := nominateFor(t, config)
	first := c.awaitTerm()
	cutOff.Store(true)
	first.awaitEnd(t)
	c.logged.await(t, "stepping down", "cut off from NATS")
	awaitSessions(t, url, 0, 1)
	c.wantNoTerm()
	cutOff.Store(false)
	c.awaitTerm()
}

// A hot standby is read-only, and would grant a lock that the primary has given to someone else.
func TestAReadOnlyServerElectsNobody(t *testing.T) {
	t.Parallel()
	c := nominate(t, rig.Postgres(t)+"&default_transaction_read_only=on", role)
	c.logged.await(t, "connect to Postgres", "read only")
	c.wantNoTerm()
}

// It is not parallel, so that every new goroutine is its own.
func TestAnElectionLeavesNothingBehind(t *testing.T) {
	url := rig.Postgres(t)
	before := goleak.IgnoreCurrent()

	holder := nominate(t, url, role)
	holder.awaitTerm().result <- errors.New("failed")
	holder.awaitTerm()
	terminateHolder(t, url)
	holder.awaitTerm()
	standby := nominate(t, url, role)
	awaitSessions(t, url, 1, 1)
	standby.stop()
	holder.stop()

	awaitSessions(t, url, 0, 0)
	rig.Eventually(t, "the goroutines to end", func() error { return goleak.Find(before) })
}

func TestAMalformedPostgresURLIsRefused(t *testing.T) {
	t.Parallel()
	address := rig.Address(t)
	for url, want := range map[string]string{
		"postgres://usher:" + secret + "@" + address + "x/db":                "invalid port",
		"postgres://usher:" + secret + "@" + address + "/db?sslmode=perhaps": "sslmode is invalid",
		"postgres://usher:" + secret + "%zz@" + address + "/db":              "percent-encoded",
		"postgres://usher:x@" + secret + "@" + address + "/db":               "percent-encode",
		"postgres://usher:1/" + secret + "@" + address + "/db":               "percent-encode",
		"postgres://usher:x/?" + secret + "@" + address + "/db":              "percent-encode",
		"pg://usher:" + secret + "@" + address + "/db?sslmode=disable":       "must begin with postgres://",
		"port=none password = " + secret:                                     "must begin with postgres://",
	} {
		service, _ := newService(t)
		_, err := leader.New(singleton(url, role), service) // it does not connect
		expect.Error(t, err, "Postgres URL", want)
		wantNoSecret(t, fmt.Sprint(err))
	}
}

func TestACandidateSaysWhyItCannotConnect(t *testing.T) {
	t.Parallel()
	address := rig.Address(t)
	for url, want := range map[string]string{
		"postgres://usher:" + secret + "@" + address + "/db": address + ": connect: connection refused",
		withWrongPassword(t, rig.Postgres(t)):                "password authentication failed",
	} {
		c := nominate(t, url, role)
		c.logged.await(t, "connect to Postgres", want)
		wantNoSecret(t, c.logged.String())
	}
}
