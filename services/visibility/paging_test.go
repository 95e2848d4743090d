package visibility_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"usher.dev/usher/libs/eventlog/logtest"
	"usher.dev/usher/libs/scheduler"
	"usher.dev/usher/libs/state"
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

// Far back in a line, places are searched for. Whichever way one is reached, it is the same.
func TestDeepPagesAndLookupsAgreeWithTheLine(t *testing.T) {
	f := newFixture(t)
	f.Observe(logtest.ClusterQueue("first", 4), logtest.ClusterQueue("main", 4), logtest.LocalQueue("early", "default", "first", 1), logtest.Job("early", "early", 1))
	random := rand.New(rand.NewPCG(3, 4))
	for team := range 3 {
		jobs := logtest.Jobs(fmt.Sprint("team", team), fmt.Sprint("of", team, "-"), 500, 1)
		for i, job := range jobs {
			jobs[i] = prioritized(logtest.Job(job.Namespace, job.Name, 1+random.Int64N(3)), random.Int32N(2))
		}
		f.Observe(append(jobs, logtest.LocalQueue(fmt.Sprint("team", team), "default", "main", float64(1+team)))...)
	}
	var line []*state.Workload
	f.Read(func(s *state.State) { line = slices.Collect(scheduler.Line(s, s.ClusterQueue("main"), s.Time)) })
	all, byTeam, cpus := []string{"early@0/0"}, map[string][]string{}, []int64{0}
	for i, w := range line {
		place := fmt.Sprintf("%s@%d/%d", w.Object.Name, i, len(byTeam[w.Object.Namespace]))
		_, totals := w.TotalRequests()
		all, byTeam[w.Object.Namespace], cpus = append(all, place), append(byTeam[w.Object.Namespace], place), append(cpus, cpus[i]+totals["cpu"]/1000)
	}

	for filter, want := range map[string][]string{"": all, "resource=cpu&": all, "clusterQueue=main&": all[1:], "namespace=team0&": byTeam["team0"]} {
		for _, offset := range []int{1, 120, 300, len(want) - 21} {
			page := f.pending(fmt.Sprintf("/pending?%slimit=10&offset=%d", filter, offset))
			got := positions(page) + " " + positions(f.pending("/pending?"+filter+"limit=10&pageToken="+page.NextPageToken))
			if got != strings.Join(want[offset:offset+20], " ") {
				t.Errorf("%soffset=%d lists %s, want %s", filter, offset, got, want[offset:offset+20])
			}
		}
	}
	for _, at := range []int{133, 700, len(line) - 1} {
		got := f.workload(line[at].Object.Namespace, line[at].Object.Name)
		if places := positions(&visibilityv1.ListPendingWorkloadsResponse{Items: append(got.Explanation.NearestAhead, got.Workload)}); places != strings.Join(all[at-9:at+2], " ") {
			t.Errorf("at %d and before it are %s", at, places)
		}
		var workloads, cpusAhead int64
		for _, group := range got.Explanation.Ahead {
			amount, err := strconv.ParseInt(group.Amounts["cpu"], 10, 64)
			check(t, err)
			workloads, cpusAhead = workloads+int64(group.Workloads), cpusAhead+amount
		}
		if workloads != int64(at) || cpusAhead != cpus[at] {
			t.Errorf("ahead of %d are %d with %d CPUs, want %d CPUs", at, workloads, cpusAhead, cpus[at])
		}
	}
}
