// Package simulation runs all of Usher's logic on one thread, against a fake clock,
// log and cluster, in an order that a seed decides.
//
// The fold, the scheduler, and the terms of ingest, admission and queue-sync are the real
// ones. Each runs as a coroutine that can be held up, frozen or killed at every request.
// What is faked is what tests/stores and tests/faults try for real: NATS, the locks, the
// informers and the API server.
//
// A run draws a tree of cohorts with its limits and policies, injects faults while users
// and administrators work, and checks safety after every step. It then heals, and demands
// that everything comes to rest in the right place.
package simulation

import (
	"flag"
	"fmt"
	"maps"
	"runtime/debug"
	"slices"
	"testing"
	"testing/synctest"
)

const defaultSeeds = 1000

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed")
	seeds     = flag.Uint64("seeds", defaultSeeds, "how many seeds to run")
	story     = flag.Bool("story", false, "print every step")
)

func TestMain(m *testing.M) {
	debug.SetGCPercent(800) // the heap is tiny, and nearly all garbage
	m.Run()
}

// outcome is how one run went.
type outcome struct {
	violation string
	// fingerprint sums up every record and every write to the cluster.
	fingerprint uint64
	reached     map[string]int
}

func simulate(t *testing.T, seed uint64, removed fence) (o outcome) {
	t.Helper()
	synctest.Test(t, func(*testing.T) {
		w := newWorld(seed, removed)
		defer func() { w.stop(); o = outcome{w.violation, w.fingerprint.Sum64(), w.reached} }()
		defer w.catchPanic()
		w.suffer()
		w.heal()
	})
	return o
}

// rarities must each happen in some run, or the simulation has stopped testing them.
var rarities = []string{
	"fenced append", "lost ack", "late append", "void decision", "start from a snapshot", "two leaders",
	"stale patch refused", "late write", "refused start", "stop", "adoption", "deleted job with pods",
	"borrowing", "borrowing between cohorts", "start across an edit of quota", "quota held back at rest",
	"preemption InClusterQueue", "preemption InCohortReclamation", "preemption InCohortFairSharing", "preemption InCohortReclaimWhileBorrowing",
	"void preemption", "preemption across a failover", "preemption across a lost log", "preemption after a minimum runtime",
	"fixed point after a preemption", "restored after a preemption",
	"replacement pod", "excess pod", "group of two shapes", "pod that lost its gate", "listing of gated pods",
	"pod stopped: Preempted", "pod stopped: SpecChanged", "pod stopped: Deactivated",
	"audited decision", "audited void decision", "audited excess",
	"partial admission", "start after a check", "ready unseen during an outage",
	"eviction AdmissionCheck", "eviction DeactivatedDueToAdmissionCheck", "eviction PodsReadyTimeout",
	"eviction DeactivatedDueToRequeuingLimitExceeded", "eviction DeactivatedDueToMaximumExecutionTimeExceeded",
}

func TestSeeds(t *testing.T) {
	const workers = 4
	reached := make([]map[string]int, workers)
	t.Run("worker", func(t *testing.T) {
		for worker := range uint64(workers) {
			reached[worker] = map[string]int{}
			t.Run(fmt.Sprint(worker), func(t *testing.T) {
				t.Parallel()
				for seed := *firstSeed + worker; seed < *firstSeed+*seeds; seed += workers {
					o := simulate(t, seed, none)
					if o.violation != "" {
						t.Errorf("SEED %d %s", seed, o.violation)
					}
					for what, count := range o.reached {
						reached[worker][what] += count
					}
				}
			})
		}
	})
	total := map[string]int{}
	for _, counts := range reached {
		for what, count := range counts {
			total[what] += count
		}
	}
	for _, what := range slices.Sorted(maps.Keys(total)) {
		t.Logf("%8d %s", total[what], what)
	}
	for _, what := range rarities {
		if total[what] == 0 && *seeds >= defaultSeeds && !t.Failed() {
			t.Errorf("no run reached this: %s", what)
		}
	}
}

func TestASeedAlwaysGivesTheSameRun(t *testing.T) {
	t.Parallel()
	var last uint64
	for seed := range uint64(10) {
		first, second := simulate(t, seed, none).fingerprint, simulate(t, seed, none).fingerprint
		if first != second || first == last {
			t.Errorf("seed %d gave %x and then %x, and the seed before it %x", seed, first, second, last)
		}
		last = first
	}
}

// fence is a safeguard that the fakes can be told to ignore.
type fence string

const (
	none       fence = ""
	logFence   fence = "the log's check of each append"
	stampFence fence = "the tests in each patch"
	vouchFence fence = "the wait for ingest to vouch"
)

// Fences back one another up, so it takes a rare run to show that one is needed. Each
// search begins at a seed that did; after a change to the system it may have to go on.
func TestARemovedFenceIsFound(t *testing.T) {
	t.Parallel()
	for removed, from := range map[fence]uint64{logFence: 609, stampFence: 16, vouchFence: 1110} {
		t.Run(string(removed), func(t *testing.T) {
			t.Parallel()
			for seed := from; seed < from+2000; seed++ {
				if violation := simulate(t, seed, removed).violation; violation != "" && simulate(t, seed, none).violation == "" {
					t.Logf("seed %d: %s", seed, violation)
					return
				}
			}
			t.Error("no run went wrong without it")
		})
	}
}
