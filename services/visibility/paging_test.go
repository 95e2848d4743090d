package visibility_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"usher.dev/usher/libs/eventlog/logtest"
	logv1 "usher.dev/usher/proto/usher/log/v1"
	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
	"usher.dev/usher/services/visibility"
)

// Between pages, jobs come and go, weights reorder the teams, and another replica answers.
func TestPagesOfAMovingLineListEachWorkloadOnce(t *testing.T) {
	f := newFixture(t)
	replicas := []*replica{f.replica, startReplica(t, visibility.Config{Log: f.Config})}
	replicas[1].awaitSequence(f.Sequence())
	f.Observe(logtest.ClusterQueue("even", 2), logtest.ClusterQueue("odd", 2))

	random, count := rand.New(rand.NewPCG(1, 2)), 0
	reweigh := func(team int) *logv1.Object {
		return logtest.LocalQueue(fmt.Sprint("team", team), "default", []string{"even", "odd"}[team%2], 0.1+10*random.Float64())
	}
	waiting := map[string]string{} // namespaces, by name
	submit := func() *logv1.Object {
		count++
		o := prioritized(logtest.Job(fmt.Sprint("team", random.IntN(7)), fmt.Sprint("job", count), 1+random.Int64N(2)), random.Int32N(3))
		o.GetWorkload().Inactive, waiting[o.Name] = random.IntN(10) == 0, o.Namespace
		return o
	}
	var objects []*logv1.Object
	for team := range 6 { // the seventh has no LocalQueue
		objects = append(objects, reweigh(team))
	}
	for range 200 {
		objects = append(objects, submit())
	}
	f.Observe(objects...)
	atFirst := count

	listed := map[string]int{}
	for token, page := "", 0; page == 0 || token != ""; page++ {
		list := replicas[page%2].pending(fmt.Sprintf("/pending?limit=%d&minSequence=%d&pageToken=%s", 1+random.IntN(12), f.Sequence(), token))
		if token = list.NextPageToken; int(list.Total) != len(waiting) {
			t.Fatalf("page %d has a total of %d, want %d", page, list.Total, len(waiting))
		}
		for _, w := range list.Items {
			listed[w.Name]++
		}
		f.Observe(submit(), reweigh(random.IntN(6)))
		for _, name := range f.Admit() {
			f.Wait(time.Minute)
			f.Delete(waiting[name], name)
			delete(waiting, name)
		}
	}
	for i := 1; i <= count; i++ {
		name := fmt.Sprint("job", i)
		if _, waits := waiting[name]; listed[name] > 1 || listed[name] == 0 && waits && i <= atFirst {
			t.Errorf("%s was listed %d times", name, listed[name])
		}
	}
	if len(waiting) == count || len(waiting) < 50 {
		t.Errorf("%d of %d still wait, which tests little", len(waiting), count)
	}
}

func TestPreemptorHeadsTheLineAndIsListedOnce(t *testing.T) {
	f := newFixture(t)
	cq := logtest.ClusterQueue("main", 10)
	cq.GetClusterQueue().Preemption = &logv1.Preemption{WithinClusterQueue: logv1.PreemptionPolicy_PREEMPTION_POLICY_LOWER_PRIORITY}
	f.Observe(cq, logtest.LocalQueue("x", "default", "main", 1), logtest.Job("x", "victim", 10))
	f.Admit()
	f.Observe(prioritized(logtest.Job("x", "preemptor", 10), 1))
	f.Admit()
	f.Observe(prioritized(logtest.Job("x", "urgent", 10), 2), logtest.Job("x", "last", 10))

	first := f.pending("/pending?limit=1")
	if got := positions(first) + " " + positions(f.pending("/pending?pageToken="+first.NextPageToken)); got != "preemptor@0/0 urgent@1/1 last@2/2" {
		t.Errorf("the line is %s", got)
	}
	if ahead := f.workload("x", "urgent").Explanation.Ahead; ahead[0].Reason != "Preempting" {
		t.Errorf("ahead of a higher priority: %v", ahead)
	}
	f.Change("x", "victim", func(*logv1.Workload) {})
	if got := f.Admit(); len(got) != 1 || got[0] != "preemptor" {
		t.Errorf("admitted %v", got)
	}
}

func TestPagesByKeySurviveDeletions(t *testing.T) {
	f := burst(t)
	f.Admit()
	var list visibilityv1.ListRunningWorkloadsResponse
	f.decode("/api/v1/running?limit=4", &list)
	token := list.NextPageToken
	f.Delete("x", "x1")
	f.Delete("y", "y1")
	if f.decode("/api/v1/running?limit=5&pageToken="+token, &list); namesOf(list.Items) != "y2 y3 y4 y5 y6" || list.Total != 7 || list.NextPageToken != "" {
		t.Errorf("the second page is %v", &list)
	}
	for _, path := range []string{"/running?namespace=y&", "/pending?", "/localqueues?"} {
		wantError(t, f.get("/api/v1"+path+"pageToken="+token), 400, `"pageToken"`)
	}
}
