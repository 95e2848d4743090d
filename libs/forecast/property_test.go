package forecast_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"usher.dev/usher/libs/forecast"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

const seeds = 60

var queueNames = []string{"q", "r", "s", "alone"}

type dice struct{ *rand.Rand }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func (d dice) minutes(most int) time.Duration { return time.Duration(1+d.IntN(most)) * time.Minute }

func (d dice) job(name string) job {
	j := job{
		name: name, namespace: []string{"a", "b"}[d.IntN(2)], queue: queueNames[d.IntN(len(queueNames))],
		pods: 1 + d.Int32N(6), priority: d.Int32N(3), limit: d.minutes(8),
	}
	if d.oneIn(6) {
		j.least = 1
	}
	return j
}

// randomWorld has two trees, any mix of policies, and a time limit on every job.
func randomWorld(t *testing.T, d dice) *world {
	policy := &logv1.Policy{}
	if d.oneIn(2) {
		policy.FairSharing = &logv1.FairSharing{HalfLifeNanos: int64(10 * time.Minute), SamplingIntervalNanos: int64(time.Minute)}
	}
	if d.oneIn(3) {
		policy.ShareStrategies = []logv1.ShareStrategy{logv1.ShareStrategy_SHARE_STRATEGY_LESS_THAN_OR_EQUAL_TO_FINAL}
	}
	if d.oneIn(4) {
		policy.PodsReady = &logv1.PodsReady{TimeoutNanos: int64(time.Minute), BlockAdmission: true}
	}
	w := newWorld(t, policy)
	w.observe(&logv1.Object{Uid: "cohort", Name: "all", Kind: &logv1.Object_Cohort{Cohort: &logv1.Cohort{UsageBased: d.oneIn(3)}}})
	for _, name := range queueNames {
		w.queue(name, 2+d.Int64N(4), func(cq *logv1.ClusterQueue) {
			cq.StrictFifo, cq.UsageBased = d.oneIn(3), d.oneIn(2)
			cq.Preemption = &logv1.Preemption{WithinClusterQueue: logv1.PreemptionPolicy(d.IntN(3)), ReclaimWithinCohort: logv1.PreemptionPolicy(d.IntN(2) * 3)}
			if name != "alone" {
				cq.Cohort = "all"
			}
			if group := cq.ResourceGroups[0]; d.oneIn(3) {
				group.Flavors = append(group.Flavors, &logv1.FlavorQuota{Flavor: "spot", Nominal: []int64{2000}})
			}
			if d.oneIn(4) {
				cq.MinRuntimeNanos = int64(d.minutes(4))
			}
			if d.oneIn(4) {
				cq.ReserveAfterNanos = int64(d.minutes(10))
			}
			if d.oneIn(5) {
				cq.AdmissionChecks = []*logv1.CheckRule{{Name: "check"}}
			}
		})
	}
	for i := range 20 {
		if w.submit(d.job(fmt.Sprint("job", i))); d.oneIn(5) {
			w.wait(1)
		}
	}
	return w
}

func TestWithTimeLimitsTheEstimateIsTheStart(t *testing.T) {
	bases := map[forecast.Basis]int{}
	for seed := range uint64(seeds) {
		d := dice{rand.New(rand.NewPCG(seed, 1))}
		w := randomWorld(t, d)
		// The last comes in the midst of things: undecided, or decided and not carried out.
		if w.observe(w.fact(d.job("last"))); d.oneIn(2) {
			w.decide()
		}
		estimates, forecasts := map[string]forecast.Estimate{}, map[*state.Tree]*forecast.Forecast{}
		for tree := range w.Trees() {
			forecasts[tree] = w.forecast(tree.Queues[0].Name)
		}
		for it := range w.WorkloadsFrom("", "", "") {
			if it.Waiting() || it.Leaving() {
				estimates[it.Object.Uid] = forecasts[forecast.TreeOf(w.State, it)].Of(it.Object.Uid)
			}
		}

		w.decided = nil
		w.settle()
		w.wait(120)
		for uid, estimate := range estimates {
			var start time.Time
			if i := slices.IndexFunc(w.decided, func(d decision) bool { return d.GetAdmitted().GetUid() == uid }); i >= 0 {
				start = w.decided[i].at
			}
			if bases[estimate.Basis]++; !estimate.Start.Equal(start) {
				t.Errorf("seed %d: %s started at %s, and its estimate was %+v", seed, uid, start, estimate)
			}
		}
	}
	if bases[forecast.Now] == 0 || bases[forecast.TimeLimits] < seeds || bases[forecast.Never] == 0 || bases[forecast.PastRuntimes] > 0 {
		t.Errorf("the bases were %v", bases)
	}
}

func TestADryRunIsWhatHappensOnSubmission(t *testing.T) {
	var starts, preempts, waits int
	for seed := range uint64(seeds) {
		d := dice{rand.New(rand.NewPCG(seed, 2))}
		w := randomWorld(t, d)
		if d.oneIn(3) {
			w.observe(w.fact(d.job("undecided")))
		}
		candidate := d.job("candidate")
		candidate.priority, candidate.pods = d.Int32N(6), 1+d.Int32N(4)
		before := w.Snapshot()
		trial := w.try(candidate)
		if !proto.Equal(before, w.Snapshot()) {
			t.Fatalf("seed %d: the dry run changed the state", seed)
		}

		w.decided = nil
		w.observe(w.fact(candidate))
		w.decide()
		var admission *logv1.Admission
		var victims, foreseen []string
		if i := slices.IndexFunc(w.decided, func(d decision) bool { return d.GetAdmitted().GetUid()+d.GetPreempted().GetUid() == "candidate" }); i >= 0 {
			if admission = w.decided[i].GetAdmitted().GetAdmission(); admission == nil {
				admission = w.decided[i].GetPreempted().Claim
			}
			for _, victim := range w.decided[i].GetPreempted().GetVictims() {
				victims = append(victims, victim.Uid)
			}
		}
		for _, victim := range trial.Victims {
			foreseen = append(foreseen, victim.Object.Uid)
		}
		if !proto.Equal(admission, trial.Admission) || !slices.Equal(victims, foreseen) {
			t.Errorf("seed %d: it got %v and preempted %v; the dry run said %v and %v", seed, admission, victims, trial.Admission, foreseen)
		}
		switch {
		case len(victims) > 0:
			preempts++
		case admission != nil:
			starts++
		default:
			waits++
			if later := w.estimate("candidate"); later != trial.Estimate {
				t.Errorf("seed %d: its estimate is %+v, and the dry run said %+v", seed, later, trial.Estimate)
			}
		}
	}
	if min(starts, preempts, waits) < 3 {
		t.Errorf("%d started, %d preempted and %d waited: too few of a kind", starts, preempts, waits)
	}
}
