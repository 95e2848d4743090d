package visibility_test

import (
	"fmt"
	"slices"
	"testing"

	"usher.dev/usher/libs/eventlog/logtest"
	logv1 "usher.dev/usher/proto/usher/log/v1"
	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
)

// In Kueue, the only way to the 40,000th workload is through all the pages before it.
// https://github.com/kubernetes-sigs/kueue/issues/1657
func TestOneLookupFindsAWorkloadFarBackInLine(t *testing.T) {
	f := newFixture(t)
	f.Observe(logtest.ClusterQueue("main", 1), logtest.LocalQueue("x", "default", "main", 1))
	for jobs := range slices.Chunk(logtest.Jobs("x", "x", 40_000, 1), 2000) {
		f.Observe(jobs...)
	}
	for _, name := range []string{"x40000", "job-x40000", "job-x40000?kind=Workload"} {
		got := f.workload("x", name)
		if got.Workload.GetPositionInClusterQueue() != 39_999 || got.Explanation.Ahead[0].Workloads != 39_999 || len(got.Explanation.NearestAhead) != 10 {
			t.Errorf("%s: %v", name, got)
		}
	}
}

func TestLookupTellsJobsOfOneNameApart(t *testing.T) {
	f := burst(t)
	set := logtest.Job("x", "x1", 1)
	set.Uid, set.GetWorkload().Framework, set.GetWorkload().WorkloadName = "set", jobSet, "jobset-x1"
	f.Observe(set, framework(jobSet, "JobSet", "jobset.x-k8s.io/v1alpha2", available, ""))
	wantError(t, f.get("/api/v1/namespaces/x/workloads/x1"), 400, `of a Job and of a JobSet: parameter "kind"`)
	for _, name := range []string{"x1?kind=jobset", "jobset-x1"} {
		if got := f.workload("x", name).Workload; got.Uid != "set" {
			t.Errorf("%s: %v", name, got)
		}
	}

	// A deleted Job's pods linger while its successor waits.
	f.Admit()
	f.Append(&logv1.Event{Kind: &logv1.Event_Gone{Gone: &logv1.Gone{Uid: "Job:x:x2", PodsRemain: true}}})
	if got := f.workload("x", "x2").Workload; got.Phase != "Stopping" || got.Reason != "Deleted" {
		t.Errorf("the deleted one: %v", got)
	}
	again := logtest.Job("x", "x2", 1)
	again.Uid = "A new one"
	f.Observe(again)
	if got := f.workload("x", "x2").Workload; got.Uid != again.Uid {
		t.Errorf("after it was made again: %v", got)
	}
}

func TestSearch(t *testing.T) {
	f := burst(t)
	f.Observe(logtest.Job("x-ray", "y1-copy", 1))
	search := func(r *replica, query string) string {
		var found []*visibilityv1.Workload
		for page := (&visibilityv1.SearchWorkloadsResponse{}); len(found) == 0 || page.NextPageToken != ""; found = append(found, page.Items...) {
			if r.decode(fmt.Sprintf("/api/v1/workloads?limit=2&%s&pageToken=%s", query, page.NextPageToken), page); len(page.Items) == 0 {
				break
			}
		}
		return namesOf(found)
	}
	for query, want := range map[string]string{
		"text=Y1": "y1-copy y1", "text=y/y1": "y1-copy y1", "text=x/": "x1 x2 x3", "text=job-x": "x1 x2 x3",
		"namespace=y": "y1 y2 y3 y4 y5 y6", "namespace=y&text=x": "", "text=": "x1 x2 x3 y1-copy y1 y2 y3 y4 y5 y6",
	} {
		if got := search(f.replica, query); got != want {
			t.Errorf("%s: got %q, want %q", query, got, want)
		}
	}
	if got := search(f.asTenant("x"), "text=1"); got != "x1" {
		t.Errorf("a tenant finds %q", got)
	}
}

func TestCohorts(t *testing.T) {
	f := newFixture(t)
	cohort := func(name, parent string) *logv1.Object {
		return &logv1.Object{Name: name, Kind: &logv1.Object_Cohort{Cohort: &logv1.Cohort{Parent: parent, UsageBased: true}}}
	}
	lender := logtest.ClusterQueue("lender", 6)
	lender.GetClusterQueue().Cohort = "root"
	f.Observe(cohort("root", ""), cohort("all", "root"), cohort("empty", ""), inCohort(logtest.ClusterQueue("main", 4)), lender,
		logtest.LocalQueue("x", "default", "main", 1))
	f.Observe(logtest.Jobs("x", "x", 2, 7)...)
	f.Admit()

	var list visibilityv1.ListCohortsResponse
	f.decode("/api/v1/cohorts", &list)
	var got []string
	for _, c := range list.Items {
		line := fmt.Sprintf("%s<%s %dq %dw %dr %s", c.Name, c.Parent, c.ClusterQueues, c.PendingWorkloads, c.ReservingWorkloads, c.Standing.GetBasis())
		if len(c.Quotas) > 0 {
			line += fmt.Sprintf(" %s/%s+%s, %s free", c.Quotas[0].Usage, c.Quotas[0].Nominal, c.Quotas[0].Borrowed, c.Quotas[0].Available)
		}
		got = append(got, line)
	}
	if want := []string{"all<root 1q 1w 1r PastUsage 7/4+3, 3 free", "empty< 0q 0w 0r ", "root< 2q 1w 1r  7/10+0, 3 free"}; !slices.Equal(got, want) {
		t.Errorf("got %q\nwant %q", got, want)
	}
	if f.asTenant("x").decode("/api/v1/cohorts", &list); list.Total != 2 {
		t.Errorf("the tenant sees %v", list.Items)
	}
}
