package scheduler_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"usher.dev/usher/libs/eventlog/logtest"
	"usher.dev/usher/libs/scheduler"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// randomLine is long enough to be searched. With round numbers no sum of penalties is rounded, and many scores tie.
func randomLine(t *testing.T, random *rand.Rand, round bool) (*state.State, *state.ClusterQueue) {
	t.Helper()
	tape, policy, cq := logtest.NewTape(t), logtest.Policy(), logtest.ClusterQueue("main", 8)
	if round {
		policy.FairSharing.SamplingIntervalNanos = policy.FairSharing.HalfLifeNanos
	} else {
		policy.FairSharing.ResourceWeights = nil
	}
	tape.StartTerm(policy)
	spec := cq.GetClusterQueue()
	spec.UsageBased = random.IntN(4) > 0
	spec.NamespaceSelector.Requirements = []*logv1.Requirement{{Key: "barred", Operator: "DoesNotExist"}}
	spec.Preemption = &logv1.Preemption{WithinClusterQueue: logv1.PreemptionPolicy_PREEMPTION_POLICY_LOWER_PRIORITY}
	// Jobs of 9 CPUs fit only a flavor that costs more and is all borrowed, and those of 99 none.
	lender := logtest.ClusterQueue("lender", 10)
	spec.Cohort, lender.GetClusterQueue().Cohort = "all", "all"
	lender.GetClusterQueue().ResourceGroups[0].Flavors[0].Flavor = "dear"
	spec.ResourceGroups[0].Flavors = append(spec.ResourceGroups[0].Flavors, &logv1.FlavorQuota{Flavor: "dear", Nominal: []int64{0, 0}})
	tape.Observe(cq, lender, &logv1.Object{Name: "dear", Kind: &logv1.Object_Flavor{Flavor: &logv1.Flavor{Price: new(2.0)}}})

	teams := 1 + random.IntN(5)
	namespace := func(team int, labels map[string]string) *logv1.Object {
		return &logv1.Object{Name: fmt.Sprint("team", team), Kind: &logv1.Object_CoreNamespace{CoreNamespace: &logv1.Namespace{Labels: labels}}}
	}
	for team := range teams {
		tape.Observe(namespace(team, nil), logtest.LocalQueue(fmt.Sprint("team", team), "default", "main", []float64{1, 1, 1, 3, 0.5, 0}[random.IntN(6)]))
	}
	sizes, submitted := []int64{1, 2, 9, 3, 99}[:1+random.IntN(5)], 0
	submit := func(n int, least, priorities int32) {
		jobs := make([]*logv1.Object, n)
		for i := range jobs {
			submitted++
			jobs[i] = logtest.Job(fmt.Sprint("team", random.IntN(teams)), fmt.Sprint("job", submitted), sizes[random.IntN(len(sizes))])
			jobs[i].GetWorkload().CreatedUnix += random.Int64N(50)
			jobs[i].GetWorkload().Priority = &logv1.Workload_PriorityValue{PriorityValue: least + random.Int32N(priorities)}
		}
		tape.Observe(jobs...)
	}
	// Some run, and some preempt them, to end up among others of their shapes.
	submit(20, -1, 1)
	tape.Admit()
	for range random.IntN(4) {
		submit(1, 0, 1)
		tape.Admit()
	}
	if !round {
		tape.Wait(time.Minute)
	}
	submit(1500, 0, 1+random.Int32N(2))
	if random.IntN(3) == 0 {
		tape.Observe(namespace(0, map[string]string{"barred": ""}))
	}
	if random.IntN(8) == 0 {
		spec.StopPolicy = logv1.StopPolicy_STOP_POLICY_HOLD
		tape.Observe(cq)
	}
	return tape.State, tape.State.ClusterQueue("main")
}

func TestLineBehindItsFrontIsInThePassesOrder(t *testing.T) {
	for seed := range uint64(30) {
		s, cq := randomLine(t, rand.New(rand.NewPCG(seed, 1)), true)
		if got := slices.Collect(scheduler.Line(s, cq, s.Time)); len(got) != cq.Pending() || !slices.Equal(got, scheduler.AllInFront(s, cq)) {
			t.Errorf("seed %d: the orders differ", seed)
		}
	}
}

func TestSearchesOfALineAgreeWithAWalk(t *testing.T) {
	claimants := 0
	for seed := range uint64(40) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 2))
			s, cq := randomLine(t, random, seed%2 == 0)
			claimants += len(slices.Collect(s.Claimants()))
			whole, lineup := slices.Collect(scheduler.Line(s, cq, s.Time)), scheduler.NewLineup(s, cq, s.Time, nil)
			for range 10 {
				left := fmt.Sprint("team", random.IntN(8))
				wanted := func(lq *state.LocalQueue) bool { return lq.Namespace != left }
				if line := slices.DeleteFunc(slices.Clone(whole), func(w *state.Workload) bool { return !wanted(w.Queue()) }); len(line) > 0 {
					checkSearches(t, random, lineup, wanted, line)
				}
			}
		})
	}
	if claimants < 10 {
		t.Errorf("%d claimants test little", claimants)
	}
}

func checkSearches(t *testing.T, random *rand.Rand, lineup *scheduler.Lineup, wanted func(*state.LocalQueue) bool, line []*state.Workload) {
	t.Helper()
	at := random.IntN(min(len(line), []int{150, len(line), len(line)}[random.IntN(3)]))
	first, w := random.IntN(at+1), line[at]
	if got := lineup.Nearest(w, 10, wanted); !slices.Equal(got, line[max(0, at-10):at]) {
		t.Errorf("the nearest to %d are wrong", at)
	}

	type group struct {
		shape  *state.Shape
		claims bool
	}
	ahead, own := map[group]int{}, 0
	for _, other := range line[:at] {
		if ahead[group{other.Shape(), other.Claim != nil}]++; other.Queue() == w.Queue() {
			own++
		}
	}
	for name, move := range map[string]func(*scheduler.Walker){
		"Skip":   func(k *scheduler.Walker) { k.Skip(first); k.Skip(at - first) },
		"SkipTo": func(k *scheduler.Walker) { k.SkipTo(line[first]); k.SkipTo(w) },
	} {
		k, got := lineup.Walk(wanted), map[group]int{}
		move(k)
		for last, size := range k.Groups {
			got[group{last.Shape(), last.Claim != nil}] += size
		}
		if k.Passed() != at || k.PassedOf(w.Queue()) != own || !maps.Equal(got, ahead) {
			t.Errorf("%s passed %d, and %d of the LocalQueue, want %d and %d; or other shapes", name, k.Passed(), k.PassedOf(w.Queue()), at, own)
		}
		if !slices.Equal(slices.Collect(k.Rest), line[at:]) {
			t.Errorf("after %s to %d the rest is wrong", name, at)
		}
	}
	k := lineup.Walk(wanted)
	if k.Skip(len(line) + at); k.Passed() != len(line) {
		t.Errorf("beyond the end it has passed %d of %d", k.Passed(), len(line))
	}
}

func TestASearchLooksAtFewOfThoseAhead(t *testing.T) {
	const each = 5000
	tape := logtest.NewTape(t)
	tape.Observe(logtest.ClusterQueue("main", 8))
	for _, team := range []string{"x", "y"} {
		tape.Observe(logtest.LocalQueue(team, "default", "main", 1))
		tape.Observe(logtest.Jobs(team, "job", each, 1)...)
	}
	s, work := tape.State, 0
	lineup := scheduler.NewLineup(s, s.ClusterQueue("main"), s.Time, func(more int) bool { work += more; return true })
	lineup.Walk(nil).Skip(2*each - 1)
	lineup.Walk(nil).SkipTo(s.Workload(fmt.Sprint("Job:y:job", each)))
	if work == 0 || work > each/5 {
		t.Errorf("two searches looked at %d", work)
	}
}
