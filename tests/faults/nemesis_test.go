package faults

import (
	"cmp"
	"math/rand/v2"
	"regexp"
	"slices"
	"testing"
	"time"

	"usher.dev/usher/tests/rig"
)

// fault breaks something, checks what must hold meanwhile, and then mends it. The nemesis checks
// that Usher recovers.
type fault struct {
	name    string
	inflict func(*nemesis)
}

// nemesis inflicts faults on a trial that is under load.
type nemesis struct {
	*trial
	load    *load
	archive *archive
	random  *rand.Rand
	// outage is the least time for which a dependency stays down.
	outage time.Duration
}

// underLoad runs a test beside the others, on a deployment of its own, and then checks that nothing was lost.
func underLoad(t *testing.T, natsNodes int, test func(*nemesis)) {
	t.Helper()
	t.Parallel()
	seed := cmp.Or(*seedFlag, 1+rand.Uint64N(1e9))
	t.Logf("-seed %d gives the same faults and Jobs again, though not the same timing", seed)
	n := &nemesis{trial: newTrial(t, natsNodes), random: rand.New(rand.NewPCG(seed, 0))}
	defer n.showLogs() // before the processes are stopped, which would fill their last lines
	n.load = startLoad(n.checker, seed)
	n.awaitProgress()
	n.archive = &archive{t: t, nats: n.nats, dir: t.ArtifactDir()}
	n.archive.extend()
	test(n)
	n.load.drain()
	if n.archive.verify(); n.archive.recomputed == 0 {
		t.Error("the audit met no decision")
	}
}

// awaitProgress waits until a new Job has come through every service, and each busy pool has started another.
func (n *nemesis) awaitProgress() {
	n.t.Helper()
	before := map[string]int64{}
	for _, p := range busyPools {
		before[p.name] = n.checker.starts[p.name].Load()
	}
	n.await("start", started, n.probe())
	for pool, starts := range before {
		rig.Eventually(n.t, "a start in "+pool, func() error { return is("there was one", n.checker.starts[pool].Load() > starts, true) })
	}
}

// inflictEach inflicts each fault once.
func (n *nemesis) inflictEach(faults []fault) {
	n.t.Helper()
	for _, f := range n.shuffled(faults) {
		n.inflict(f)
	}
}

// soak goes through the faults again and again, and begins none after the duration has passed.
func (n *nemesis) soak(duration time.Duration, faults []fault) {
	n.t.Helper()
	n.outage = time.Minute
	for end := time.Now().Add(duration); time.Now().Before(end); {
		for _, f := range n.shuffled(faults) {
			if time.Now().After(end) {
				break
			}
			n.inflict(f)
			// The next fault may make Usher look at every Job afresh, and so hide one that this fault lost.
			n.load.settle()
			n.awaitProgress()
			pause(n.t.Context(), upTo(n.random, 2*time.Second)) // so that faults meet Jobs at every stage
		}
	}
}

func (n *nemesis) shuffled(faults []fault) []fault {
	n.t.Helper()
	only, err := regexp.Compile(*onlyFlag)
	check(n.t, err)
	faults = slices.DeleteFunc(slices.Clone(faults), func(f fault) bool { return !only.MatchString(f.name) })
	if len(faults) == 0 {
		n.t.Fatalf("-fault %q matches none of this test's faults", *onlyFlag)
	}
	n.random.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
	return faults
}

func (n *nemesis) inflict(f fault) {
	n.t.Helper()
	n.t.Log(time.Now().Format(clockFormat), f.name)
	f.inflict(n)
	n.awaitHealthy()
	n.awaitProgress()
	n.awaitAgreement()
	n.archive.extend()
	if n.t.Failed() { // the checker has seen harm
		n.t.FailNow()
	}
}
