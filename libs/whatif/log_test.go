package whatif_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"usher.dev/usher/libs/whatif"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

func sharing(cq *logv1.ClusterQueue) {
	cq.Cohort, cq.UsageBased = "lab", true
	cq.Preemption = &logv1.Preemption{
		WithinClusterQueue: logv1.PreemptionPolicy_PREEMPTION_POLICY_LOWER_PRIORITY, ReclaimWithinCohort: logv1.PreemptionPolicy_PREEMPTION_POLICY_ANY,
	}
}

// busyWorld has fair sharing, borrowing, preemption, time limits, withdrawals and new definitions. It
// also returns a record, at which jobs run and wait, to begin from.
func busyWorld(t *testing.T, seed uint64) (w *world, middle int) {
	urgent := &logv1.Object{Name: "urgent", Kind: &logv1.Object_WorkloadPriorityClass{WorkloadPriorityClass: &logv1.PriorityClass{Value: 9}}}
	w = newWorld(t, urgent, clusterQueue("east", 8, sharing), clusterQueue("west", 6, sharing), localQueue("a", "east"), localQueue("b", "east"), localQueue("c", "west"))
	random := rand.New(rand.NewPCG(seed, 0))
	within := func(d time.Duration) time.Duration { return time.Duration(1 + random.Int64N(int64(d))) }
	for i := range 120 {
		switch w.wait(within(6 * time.Minute)); i {
		case 40:
			w.observe(clusterQueue("west", 3, sharing))
		case 60:
			middle = len(w.records)
		case 70:
			w.configure(5 * time.Minute)
		case 90:
			w.delete("LocalQueue/b/q")
		case 100:
			again := localQueue("b", "west")
			again.Uid = "again"
			w.observe(again)
		}
		w.wait(time.Second)
		w.submit(fmt.Sprint(i), string(rune('a'+random.IntN(3))), 1+random.Int32N(4), within(40*time.Minute), func(fact *logv1.Workload) {
			if random.IntN(6) == 0 {
				fact.Priority = &logv1.Workload_WorkloadPriorityClass{WorkloadPriorityClass: "urgent"}
			}
			fact.MaxExecutionSeconds = 1800 * random.Int32N(2)
		})
		if uid := fmt.Sprint(i - 3); i%7 == 6 {
			w.wait(time.Second)
			w.delete(uid)
		}
	}
	return w, middle
}

func TestALogsOwnPolicyReproducesIt(t *testing.T) {
	for seed := range uint64(2) {
		w, middle := busyWorld(t, seed)
		for _, after := range []int{0, middle} {
			d := w.demand(after)
			recorded, simulated := d.Recorded(), play(t, d, "logged")
			all, summary := recorded.All, d.Summary()
			if all.Preemptions == 0 || all.Wait.Max == 0 || summary.Unfinished == 0 || after == 0 && all.OutOfTime*summary.Withdrawn == 0 || after > 0 && summary.Carried == 0 {
				t.Fatalf("seed %d after %d is too quiet to show much: %+v %+v", seed, after, all, summary)
			}
			simulated.Policy, simulated.Recorded = recorded.Policy, true
			expect(t, fmt.Sprint("seed ", seed, " after ", after), recorded, simulated)
			if other := play(t, d, "fifo"); other.All.Wait.Mean == all.Wait.Mean {
				t.Errorf("seed %d: another policy gives the same waits", seed)
			}
		}
	}
}

func oneQueue(t *testing.T, cpus int64, edits ...func(*logv1.ClusterQueue)) *world {
	return newWorld(t, clusterQueue("main", cpus, edits...), localQueue("a", "main"), localQueue("b", "main"), localQueue("c", "main"))
}

func TestJobsWhoseRunTimeIsUnknown(t *testing.T) {
	w := oneQueue(t, 1)
	w.submit("runs on", "a", 1, 0)
	w.submit("given up", "b", 1, time.Second)
	w.wait(10 * time.Second)
	w.submit("still waits", "c", 1, time.Second)
	w.wait(20 * time.Second)
	w.delete("given up")
	w.wait(70 * time.Second)

	d := w.demand(0)
	expect(t, "withdrawn and unfinished", []int{1, 2}, []int{d.Summary().Withdrawn, d.Summary().Unfinished})
	expect(t, "recorded waits", map[string]float64{"a/q": 0, "b/q": 30, "c/q": 90}, longestWaits(d.Recorded()))
	expect(t, "never started", whatif.NeverStarted{Withdrawn: 1, StillWaiting: 1}, d.Recorded().All.NeverStarted)
	// With room for two, b's job runs until it is deleted, and c's from then to the end.
	r := play(t, d, "quota:main=2")
	expect(t, "simulated waits", map[string]float64{"a/q": 0, "b/q": 0, "c/q": 20}, longestWaits(r))
	expect(t, "utilisation", 1, *r.All.Utilisation)
	expect(t, "slowdown", nil, r.All.Slowdown)
}

func TestAPreemptedJobBeginsAnewUnlessTheLogShowsOtherwise(t *testing.T) {
	// It runs for 100 s, gives way for 10, and runs again. With two CPUs it is not preempted.
	for secondRun, want := range map[time.Duration]float64{150 * time.Second: 150, 50 * time.Second: 100 + 50} {
		w := oneQueue(t, 1, sharing)
		w.submit("victim", "a", 1, 0)
		w.wait(100 * time.Second)
		w.runtimes["victim"] = secondRun
		w.submit("urgent", "b", 1, 10*time.Second, func(fact *logv1.Workload) { fact.Priority = &logv1.Workload_PriorityValue{PriorityValue: 1} })
		w.wait(900 * time.Second)

		d := w.demand(0)
		expect(t, "as it was", d.Recorded().All, play(t, d, "logged").All)
		expect(t, "preemptions", 1, d.Recorded().Tenants[0].Preemptions)
		expect(t, "its run time", want, *play(t, d, "quota=2").Tenants[0].Utilisation*2*1000)
	}
}

func TestAnEditedOrResumedJobIsSubmittedThen(t *testing.T) {
	w := oneQueue(t, 2)
	w.submit("blocker", "a", 2, 100*time.Second)
	w.submit("edited", "b", 9, time.Second)
	w.submit("paused", "c", 1, time.Second)
	w.submit("inactive", "c", 1, time.Second, func(fact *logv1.Workload) { fact.Inactive = true })
	w.change("paused", func(fact *logv1.Workload) { fact.Inactive = true })
	w.wait(30 * time.Second)
	w.change("edited", func(fact *logv1.Workload) { fact.Demand.PodSets[0].Count = 1 })
	w.wait(30 * time.Second)
	w.change("paused", func(fact *logv1.Workload) { fact.Inactive = false })
	w.wait(time.Hour)

	d := w.demand(0)
	s := d.Summary()
	expect(t, "jobs, resubmissions, never in line, withdrawn", []int{3, 2, 1, 0}, []int{s.Jobs, s.Resubmissions, s.NeverInLine, s.Withdrawn})
	want := map[string]float64{"a/q": 0, "b/q": 70, "c/q": 40}
	expect(t, "recorded", want, longestWaits(d.Recorded()))
	expect(t, "simulated", want, longestWaits(play(t, d, "logged")))
}

func TestAJobThatIsTooLargeStandsAsideUntilQuotaGrows(t *testing.T) {
	strict := func(cq *logv1.ClusterQueue) { cq.StrictFifo = true }
	w := oneQueue(t, 2, strict)
	w.submit("large", "a", 3, time.Second)
	w.submit("small", "b", 1, time.Second)
	w.wait(100 * time.Second)
	w.observe(clusterQueue("main", 4, strict))
	w.wait(100 * time.Second)

	d := w.demand(0)
	expect(t, "as it was", map[string]float64{"a/q": 100, "b/q": 100}, longestWaits(play(t, d, "logged")))
	expect(t, "another policy", map[string]float64{"a/q": 100, "b/q": 0}, longestWaits(play(t, d, "fifo")))
	expect(t, "half the quota", whatif.NeverStarted{NeverFit: 1}, play(t, d, "quota=50%").All.NeverStarted)
}

func TestANewPriorityIsReplayedAndKeepsTheWait(t *testing.T) {
	w := oneQueue(t, 1)
	w.submit("blocker", "a", 1, 100*time.Second)
	w.submit("older", "b", 1, 10*time.Second)
	w.submit("raised", "c", 1, 10*time.Second)
	w.wait(90 * time.Second)
	w.change("raised", func(fact *logv1.Workload) { fact.Priority = &logv1.Workload_PriorityValue{PriorityValue: 5} })
	w.wait(time.Hour)

	d, want := w.demand(0), map[string]float64{"a/q": 0, "b/q": 110, "c/q": 100}
	expect(t, "recorded", want, longestWaits(d.Recorded()))
	expect(t, "simulated", want, longestWaits(play(t, d, "logged")))
	expect(t, "before it was raised", map[string]float64{"a/q": 0, "b/q": 0, "c/q": 10}, longestWaits(play(t, d, "quota=2")))
}

func TestWhatTheLogCutsOffStillCounts(t *testing.T) {
	w := oneQueue(t, 5)
	w.submit("runs on", "a", 4, 0)
	w.submit("outruns", "b", 1, time.Hour, func(fact *logv1.Workload) { fact.MaxExecutionSeconds = 100 })
	w.submit("outgrown", "c", 5, time.Second)
	w.wait(200 * time.Second)
	w.observe(clusterQueue("main", 4))
	w.wait(25 * time.Second)

	d := w.demand(0)
	heaviest := d.Summary().Tenants[0]
	expect(t, "the heaviest", []any{"a/q", 0.9, true}, []any{heaviest.Name, heaviest.Work, heaviest.Heavy})
	expect(t, "cut short", 1, d.Summary().CutShort)
	expect(t, "the wait until it could no longer fit", 200, longestWaits(d.Recorded())["c/q"])
}

func TestALogWithNothingToSimulate(t *testing.T) {
	w := oneQueue(t, 1)
	refuses := func(resource, want string) {
		t.Helper()
		if _, err := w.read(0, resource); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	refuses("cpu", "no job waited or was submitted")
	w.submit("job", "a", 1, 0)
	refuses("gpu", "no queue has quota of gpu to measure by: the log has cpu")
	w.records = w.records[:1]
	refuses("cpu", "had not read the cluster")
}

func TestMistakesInAPolicyAreNamed(t *testing.T) {
	w := newWorld(t, clusterQueue("east", 1), clusterQueue("west", 1), localQueue("a", "east"))
	w.submit("job", "a", 1, 0)
	d := w.demand(0)
	for text, want := range map[string]string{
		"fifp":                       `no preset "fifp"`,
		"":                           `no preset ""`,
		"fair,fifo":                  `"fifo" is not KEY=VALUE`,
		"fair,halflife=1d":           "halflife: no such setting",
		"fair,weight=2":              "weight: no such setting",
		"fair,half-life=0s":          "half-life: must be more than zero",
		"reserve-after=soon":         "reserve-after: must be a duration",
		"strategy=LIFO":              "must be StrictFIFO or BestEffortFIFO",
		"time-limits=maybe":          "must be off or on",
		"fair,weight:a/q=NaN":        "weight:a/q: must be a number",
		"fair,weight:a=2":            `no tenant "a": there are a/q`,
		"fair,resource-weight:gpu=2": `no queue has quota of "gpu"`,
		"quota=-1":                   "must be an amount",
		"quota=lots%":                "must be a number",
		"quota=4":                    "one of east:cpu:standard, west:cpu:standard",
		"quota:north=4":              "quota:north: there is no such quota",
		"quota:east:memory=4":        "no such quota",
		"quota:east:cpu:spot=50%":    "no such quota",
		"weight:a/q=2":               "its ClusterQueue does not share by usage",
		"fair,resource-weight:cpu=2": "while cpu is the only one",
		"fifo,reserve-after=1h":      "where nothing can pass",
		"name=as recorded":           "what really happened",
		"half-life=1d":               "no effect while no queue shares by usage",
	} {
		policy, err := whatif.ParsePolicy(text)
		if err == nil {
			_, err = d.Run(t.Context(), policy, whatif.Options{})
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
