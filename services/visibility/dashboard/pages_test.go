package dashboard_test

import (
	"net/http"
	"strings"
	"testing"

	"usher.dev/usher/libs/eventlog/logtest"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

const (
	ok            = http.StatusOK
	workloadNames = `<td class="name"><a [^>]*>([^<]*)<`
)

func wantEqual(t *testing.T, what, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %q, want %q", what, got, want)
	}
}

func TestLineIsInOrderAndPaged(t *testing.T) {
	s := newSite(t)
	s.Observe(logtest.ClusterQueue("main", 4), logtest.LocalQueue("x", "default", "main", 1), logtest.LocalQueue("y", "default", "main", 0))
	s.Observe(logtest.Jobs("y", "y", 15, 4)...)
	s.Observe(logtest.Jobs("x", "x", 3, 4)...)
	s.Admit()

	first := s.get("/clusterqueues/main?range=6h").says(ok, "1–15 of 17", "y/default ∞", "Same as above")
	wantEqual(t, "the line, then the running", first.find(workloadNames), "x2 x3 y1 y2 y3 y4 y5 y6 y7 y8 y9 y10 y11 y12 y13 x1")
	wantEqual(t, "the next page", first.find(`rel="next" href="([^"]*)"`), "?offset=15&range=6h")
	wantEqual(t, "the second page", s.get("/clusterqueues/main?offset=15").find(workloadNames), "y14 y15 x1")
	late := s.get("/clusterqueues/main?offset=40").says(ok, "past the end of the 17")
	wantEqual(t, "the page before a late one", late.find(`rel="prev" href="([^"]*)"`), "?offset=2")
	wantEqual(t, "one LocalQueue", s.get("/namespaces/x/localqueues/default").says(ok, "divided by weight 1").find(workloadNames), "x2 x3 x1")
	wantEqual(t, "the overview of one ClusterQueue", s.get("/").find(workloadNames), first.find(workloadNames))
	wantEqual(t, "one namespace", s.get("/workloads?namespace=x").find(workloadNames), "x2 x3 x1")
	s.get("/workloads?kind=JobSet").says(ok, "Nothing that matches these filters is waiting")

	s.get("/namespaces/y/workloads/job-y1").says(ok, "Insufficient quota", "3 of 17", "Can it ever fit? Yes",
		"cpu on standard 4 0 4 4", "Who is ahead, and why x/default 2 workloads", "that it lacks x/default 1 workload")
	s.get("/namespaces/x/workloads/x1").says(ok, "Starting", "4 cpu on standard")
	s.Observe(logtest.Job("x", "huge", 100))
	s.get("/namespaces/x/workloads/huge").says(ok, "Never fits", "Can it ever fit? No")
}

func TestOverviewShowsTheTreeAndWhoBorrows(t *testing.T) {
	s := newSite(t)
	s.Observe(cohort("lab", "all"), cohort("ring", "ring"), inCohort(logtest.ClusterQueue("lender", 10), "all"), inCohort(logtest.ClusterQueue("borrower", 2), "lab"),
		inCohort(logtest.ClusterQueue("caught", 1), "ring"), logtest.ClusterQueue("solo", 8),
		logtest.LocalQueue("x", "default", "borrower", 1), logtest.LocalQueue("y", "default", "solo", 1), logtest.Job("x", "x", 8), logtest.Job("y", "y", 8))
	s.Admit()
	s.Observe(logtest.ClusterQueue("solo", 4))

	const nodes = `class="label"><a [^>]*>([^<]*)<`
	got := s.get("/").says(ok, "cpu 6 borrowed 8 / 2", "cpu over quota 8 / 4")
	wantEqual(t, "the tree", got.find(nodes), "all lender lab borrower caught solo")
	wantEqual(t, "where the quotas end", got.find(`class="limit" height="100%" x="([^"]*)"`), "25.00% 25.00% 50.00%")
	wantEqual(t, "one cohort", s.get("/?cohort=lab").find(nodes), "lab borrower")
	s.get("/?cohort=none").says(http.StatusNotFound, "does not exist")
	wantEqual(t, "found", s.get("/search?q=L").find(`</span><b>([^<]*)<`), "all lab lender solo x/default y/default")
}

func TestPagesSayWhatIsMissing(t *testing.T) {
	s := newSite(t)
	s.get("/").says(ok, "No ClusterQueues yet")
	s.getAs("ann", "/").says(ok, "No ClusterQueue admits from your namespaces")
	s.Observe(append(logtest.Jobs("x", "x", 2, 1), logtest.Job("y", "y", 1), logtest.ClusterQueue("main", 1), logtest.LocalQueue("y", "default", "mian", 1))...)
	s.get("/").says(ok,
		"2 workloads cannot reach a ClusterQueue. LocalQueue default does not exist in namespace x",
		"1 workload cannot reach a ClusterQueue. LocalQueue y/default points to mian")
	s.get("/clusterqueues/main").says(ok, "No LocalQueue points here yet", "Nothing is waiting", "Nothing is running")
	s.get("/namespaces/x/localqueues/default").says(ok, "Does not exist", "LocalQueue missing")
	s.get("/namespaces/y/workloads/y").says(ok, "ClusterQueue missing", "Can it ever fit? Unknown")
	s.get("/search?q=zzz").says(ok, "No queue or cohort matches", "No workload matches")
	s.get("/panels/usage?clusterQueue=main").says(ok, "History is not available")
	s.get("/namespaces/x/workloads/gone").says(http.StatusNotFound, `no workload "gone"`, "History, which would know a deleted one, is not available")

	for path, parameter := range map[string]string{
		"/clusterqueues/main?range=1y": "range", "/workloads?offset=-1": "offset", "/?page=x": "pageToken", "/namespaces/X/workloads/x": "namespace",
	} {
		s.get(path).says(http.StatusBadRequest, `"`+parameter+`"`)
	}
	for _, got := range s.crawl("admin", "/") {
		got.says(ok)
	}
}

func TestOverviewIsCalmUntilAFrameworkBreaks(t *testing.T) {
	s := newSite(t)
	s.Observe(framework("batch/job", "Job", logv1.FrameworkState_FRAMEWORK_STATE_AVAILABLE, ""),
		framework("ray.io/rayjob", "RayJob", logv1.FrameworkState_FRAMEWORK_STATE_NOT_INSTALLED, ""))
	wantEqual(t, "notices", s.get("/").find(`class="notice (bad|warn)"`), "")
	s.get("/system").says(ok, "batch/job Job Available", "RayJob Not installed", "admission")

	s.Observe(framework("ray.io/rayjob", "RayJob", logv1.FrameworkState_FRAMEWORK_STATE_FORBIDDEN, "It may not list rayjobs"))
	s.get("/").says(ok, "cannot start or stop jobs of 1 framework.")
	s.get("/system").says(ok, "Forbidden It may not list rayjobs")
}

func TestJobsOfOneNameAreToldApart(t *testing.T) {
	s := newSite(t)
	other := logtest.Job("x", "train", 2)
	other.Uid, other.GetWorkload().Framework = "other", "ray.io/rayjob"
	s.Observe(framework("ray.io/rayjob", "RayJob", logv1.FrameworkState_FRAMEWORK_STATE_AVAILABLE, ""), logtest.Job("x", "train", 1), other)
	links := s.get("/namespaces/x/workloads/train").says(ok, "Which one?").find(`class="name"><a href="([^"]*)"`)
	wantEqual(t, "the choice", links, "/namespaces/x/workloads/train?kind=Job /namespaces/x/workloads/train?kind=RayJob")
	s.get(strings.Fields(links)[1]).says(ok, "Requests2 cpu")
}
