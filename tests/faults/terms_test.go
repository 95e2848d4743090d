package faults

import (
	"errors"
	"fmt"
	"testing"

	"usher.dev/usher/tests/rig"
)

func TestFiftyTermsLeaveNothingBehind(t *testing.T) { underLoad(t, 1, runFiftyTerms) }

func runFiftyTerms(n *nemesis) {
	const terms = 50
	// Of each four terms, two follow one of the same process (A-A) and two one of its peer (A-B-A).
	hand := func(term int) {
		side := term / 2 % 2
		n.handTo(n.of(ingest)[side], n.of(admission)[side], n.of(queueSync)[side])
		n.await("start", started, n.probe())
	}
	for term := range 4 { // what a process builds once, on first leading, is no leak
		hand(term)
	}
	n.awaitHealthy()
	n.awaitProgress()
	before := n.census()

	for term := range terms {
		hand(term)
	}
	n.awaitHealthy()
	n.awaitProgress()
	var after census
	rig.Eventually(n.t, "the counts to fall to what they were", func() error {
		after = n.census()
		return after.within(before)
	})
	n.t.Logf("before: %v\nafter:  %v", before, after)
	check(n.t, is("Jobs that were admitted more than once", n.checker.readmitted.Load(), 0))
}

// census counts, by name, the things that a term could leak.
type census map[string]gauge

type gauge struct {
	count int
	// slack allows for work in hand. It is well under what a leak of one per term would add.
	slack int
}

func (g gauge) String() string { return fmt.Sprint(g.count) }

func (d *deployment) census() census {
	d.t.Helper()
	connections, consumers := d.nats.census()
	c := census{"NATS connections": {connections, 2}, "JetStream consumers": {consumers, 2}, "Postgres sessions": {d.postgres.sessions(), 2}}
	for _, role := range roles {
		c["goroutines of "+role] = gauge{d.total(role, "go_goroutines"), 20}
	}
	return c
}

func (c census) within(before census) error {
	var faults []error
	for name, now := range c {
		if was := before[name].count; now.count > was+now.slack {
			faults = append(faults, fmt.Errorf("%s rose from %d to %d", name, was, now.count))
		}
	}
	return errors.Join(faults...)
}
