package scheduler_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"usher.dev/usher/libs/quota"
	"usher.dev/usher/libs/scheduler"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

var treeSeeds = flag.Uint64("trees", 300, "how many seeds TestRandomTrees plays")

// TestRandomTrees plays random histories in random cohort trees. Each pass must be the
// reference scheduler's, and each decision must be safe when it lands, however late.
// Every third seed has reserves and minimum runtimes, which the reference does not know,
// and checks the rest.
func TestRandomTrees(t *testing.T) {
	reasons := map[string]int{}
	for seed := range *treeSeeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			g := &grove{cluster: newCluster(t), random: rand.New(rand.NewPCG(seed, 0)), reserving: seed%3 == 2, flipping: seed%2 == 1, reasons: reasons}
			g.define()
			for range 70 {
				g.step()
			}
			g.comeToRest()
			mustBeSame(t, "the state after a snapshot", g.state, restored(t, g.state))
			if g.flipping {
				g.flipJobSet(0)
				g.flipJobSet(1)
				g.comeToRest()
			}
			g.drain()
		})
	}
	if t.Logf("victims: %v", reasons); len(reasons) < 4 && !t.Failed() && flag.Lookup("test.run").Value.String() == "" {
		t.Error("some kind of preemption never happened")
	}
}

// grove is one history.
type grove struct {
	*cluster
	random             *rand.Rand
	flavors, resources []string
	deep, reserving    bool
	flipping           bool // some jobs are of a framework that comes and goes

	jobs    []string
	late    []decision
	settled uint64
	reasons map[string]int
}

func (g *grove) step() {
	g.now = g.now.Add(time.Millisecond)
	switch n := g.random.IntN(100); {
	case n < 35:
		g.submit()
	case n < 39 && g.flipping:
		g.flipJobSet(oneOf(g, 0, 0, 1, 1, 2, 3))
	case n < 60:
		g.decide()
	case n < 70:
		g.comeToRest()
	case n < 79:
		g.obey(func() bool { return g.oneIn(2) })
	case n < 87 && len(g.jobs) > 0:
		g.end()
	case n < 90:
		g.wait(oneOf(g, 20*time.Second, 2*time.Minute))
	case n < 93:
		g.late = append(g.late, g.pass())
	case n < 97 && len(g.late) > 0:
		g.land(g.late[len(g.late)-1])
	case n == 97:
		g.defineQueue(oneOf(g, treeQueues...))
	case n == 98 && g.get(state.KindCohort, "left") != nil && g.oneIn(2):
		g.gone(&logv1.Gone{Uid: g.forget(state.KindCohort, "left")})
	case n == 99:
		g.defineCohort(oneOf(g, "org", "left"))
	}
}

func (g *grove) end() {
	i := g.random.IntN(len(g.jobs))
	if g.oneIn(4) {
		g.gone(&logv1.Gone{Uid: g.forget(state.KindJob, g.jobs[i]), PodsRemain: g.oneIn(3)})
	} else {
		g.changeJob(g.jobs[i], func(job *logv1.Workload) { job.Finished = &logv1.Outcome{} })
	}
	g.jobs = slices.Delete(g.jobs, i, i+1)
}

// obey carries out some of the starts and stops that are due.
func (g *grove) obey(now func() bool) (acted bool) {
	for _, name := range g.jobs {
		if w := g.state.Workload(g.get(state.KindJob, name).Uid); w.Fact.StampEpoch < w.Epoch && !w.Unreachable && now() {
			g.changeJob(name, func(job *logv1.Workload) { job.StampEpoch, job.Running = w.Epoch, w.Stop == nil })
			acted = true
		}
	}
	return acted
}

func (g *grove) pass() decision {
	events := slices.Collect(scheduler.Decide(g.state, g.now, 0))
	got := describeGrants(events)
	if !g.reserving {
		if diff := cmp.Diff(referencePass(g.cluster), got); diff != "" {
			g.t.Fatalf("the pass differs from the reference's (-want +got):\n%s", diff)
		}
	}
	if diff := cmp.Diff(got, describeGrants(slices.Collect(scheduler.Decide(g.state, g.now, g.settled)))); diff != "" {
		g.t.Fatalf("skipping settled trees changes the pass (-want +got):\n%s", diff)
	}
	return decision{g.state.Basis(), events}
}

func describeGrants(events []*logv1.Event) (lines []string) {
	for _, event := range events {
		if d := event.GetAdmitted(); d != nil {
			lines = append(lines, describeGrant(d.Uid, quota.Granted(d.Admission), nil))
		}
		if d := event.GetPreempted(); d != nil {
			var victims []string
			for _, victim := range d.Victims {
				victims = append(victims, victim.Uid)
			}
			lines = append(lines, describeGrant(d.Uid, quota.Granted(d.Claim), victims))
		}
	}
	return lines
}

func (g *grove) decide() (decided bool) {
	d := g.pass()
	g.checkVictims(d.events)
	if g.land(d) < len(d.events) {
		g.t.Fatalf("a decision was void although nothing had changed")
	}
	g.settled = d.basis.Sequence
	return len(d.events) > 0
}

// land appends a pass, and checks that it takes no queue or cohort above what it may have.
func (g *grove) land(d decision) (effective int) {
	queues := sitesOf(g.cluster)
	before, _ := holdings(queues)
	effective = len(g.append(d.basis, d.events...).Decisions)
	after, _ := holdings(queues)
	for _, h := range after {
		for n := h.at; n != nil; n = n.parent {
			for key := range h.amounts {
				if used := n.used(after, key); used > n.used(before, key) && used > n.ceiling(key) {
					g.t.Fatalf("%s, or a cohort above it, has %d of %v and may have %d", h.at.queue.Name, used, key, n.ceiling(key))
				}
			}
		}
	}
	return effective
}

// checkVictims wants each to be open to its preemptor, and needed, and all to be enough.
func (g *grove) checkVictims(events []*logv1.Event) {
	queues := sitesOf(g.cluster)
	held, planned := holdings(queues)
	// While some are leaving, the pass may also be holding their quota for a head. A
	// reserve holds quota too, and the preemptor must do without that.
	quiet := len(held) == len(planned) && !g.reserving
	planned = planned.with(claims(g.state, queues, planned)...)
	hold := func(uid string, admission *logv1.Admission) *holding {
		at := queues[slices.Index(treeQueues, admission.ClusterQueue)]
		return &holding{w: g.state.Workload(uid), at: at, amounts: quota.Granted(admission)}
	}
	for _, event := range events {
		if d := event.GetAdmitted(); d != nil {
			planned = planned.with(hold(d.Uid, d.Admission))
		}
		d := event.GetPreempted()
		if d == nil {
			continue
		}
		h, victims := hold(d.Uid, d.Claim), load{}
		for _, victim := range d.Victims {
			g.reasons[victim.Reason]++
			victims = victims.with(planned[slices.IndexFunc(planned, func(h *holding) bool { return h.w.Object.Uid == victim.Uid })])
		}
		rest := planned.without(victims...)
		if !rest.fits(h) {
			g.t.Fatalf("%s does not fit without its victims", d.Uid)
		}
		for _, v := range victims {
			avoidsBorrowing := rest.source(h) == h.at && rest.with(v).source(h) != h.at
			switch {
			case !mayPreempt(h, v), v.w.Gone, g.away(v.w.Fact.Framework), g.state.Protected(v.w):
				g.t.Fatalf("%s may not preempt %s", d.Uid, v.w.Object.Uid)
			case quiet && rest.with(v).fits(h) && !avoidsBorrowing:
				g.t.Fatalf("%s would fit without preempting %s", d.Uid, v.w.Object.Uid)
			}
		}
	}
}

// comeToRest lets the cluster obey until nothing is left to decide. By then every
// preemptor has what it preempted for, and all that wait have a reason.
func (g *grove) comeToRest() {
	for passes := 0; g.decide() || g.obey(func() bool { return true }); passes++ {
		if g.now = g.now.Add(time.Millisecond); passes > 10*len(g.jobs)+10 {
			g.t.Fatalf("still deciding after %d passes", passes)
		}
	}
	g.wait(0)
	if g.decide() {
		g.comeToRest() // a deadline had passed
		return
	}
	for _, name := range g.jobs {
		if w := g.state.Workload(g.get(state.KindJob, name).Uid); w.Reservation == nil {
			// The last reason that Explain has is true of any workload that was left behind.
			if why := scheduler.Explain(g.state, w); why == nil || strings.HasSuffix(why.Message, "go first") {
				g.t.Fatalf("%s waits, and the reason given is %v", name, why)
			}
		}
	}
}

// drain lets every job that starts finish. No quota may be kept idle for ever: what
// still waits in an empty tree is too large for it, or its queue holds it back.
func (g *grove) drain() {
	workload := func(name string) *state.Workload { return g.state.Workload(g.get(state.KindJob, name).Uid) }
	for waiting := -1; waiting != len(g.jobs); g.comeToRest() {
		waiting = len(g.jobs)
		g.jobs = slices.DeleteFunc(g.jobs, func(name string) bool {
			runs := workload(name).Reservation != nil
			if runs {
				g.changeJob(name, func(job *logv1.Workload) { job.Finished = &logv1.Outcome{} })
			}
			return runs
		})
	}
	for _, name := range g.jobs {
		w := workload(name)
		if !w.Waiting() || slices.ContainsFunc(w.Queue().ClusterQueue.Tree.Queues, func(cq *state.ClusterQueue) bool { return cq.Reserving() > 0 }) {
			continue // the pods of a deleted job remain
		}
		if why := scheduler.Explain(g.state, w).Message; strings.Contains(why, "unused quota") {
			g.t.Fatalf("%s waits in an empty tree: %s", name, why)
		}
	}
}
