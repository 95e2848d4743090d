package visibility_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/testing/protocmp"

	logv1 "usher.dev/usher/proto/usher/log/v1"
	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
)

// burst has team x submit three large jobs, and then team y six small ones, to
// LocalQueues of the same name.
func burst(t *testing.T) *fixture {
	t.Helper()
	f := newFixture(t)
	f.observe(clusterQueue("main", 100), localQueue("x", "default", "main", 1), localQueue("y", "default", "main", 1))
	f.observe(jobs("x", "x", 3, 10)...)
	f.observe(jobs("y", "y", 6, 3)...)
	return f
}

// positions writes each item as name@ClusterQueue position/LocalQueue position.
func positions(list *visibilityv1.ListPendingWorkloadsResponse) string {
	var items []string
	for _, w := range list.Items {
		items = append(items, fmt.Sprintf("%s@%d/%d", w.Name, w.PositionInClusterQueue, w.PositionInLocalQueue))
	}
	return strings.Join(items, " ")
}

func TestListedOrderIsAdmissionOrder(t *testing.T) {
	f := burst(t)
	var listed []string
	for _, w := range f.pending("/clusterqueues/main/pending").Items {
		listed = append(listed, w.Name)
	}
	if diff := cmp.Diff(strings.Fields("x1 y1 y2 y3 y4 x2 y5 y6 x3"), listed); diff != "" {
		t.Errorf("listed order (-want +got):\n%s", diff)
	}
	if diff := cmp.Diff(listed, f.admit()); diff != "" {
		t.Errorf("order (-listed +admitted):\n%s", diff)
	}
	if left := f.pending("/clusterqueues/main/pending"); left.Total != 0 || len(left.Items) != 0 {
		t.Errorf("admitted workloads are still listed: %v", left)
	}
}

func TestUsageOutranksPriorityOnlyUnderFairSharing(t *testing.T) {
	f := newFixture(t)
	f.observe(clusterQueue("main", 10), localQueue("x", "default", "main", 1), localQueue("y", "default", "main", 1))
	greedy := jobs("x", "x", 3, 10)
	f.observe(greedy...)
	f.admit()
	greedy[2].GetWorkload().Priority = &logv1.Workload_PriorityValue{PriorityValue: 100}
	f.observe(append(jobs("y", "y", 1, 10), greedy[2])...)
	if got, want := positions(f.pending("/clusterqueues/main/pending")), "y1@0/0 x3@1/0 x2@2/1"; got != want {
		t.Errorf("with fair sharing: got %s, want %s", got, want)
	}

	plain := clusterQueue("main", 10)
	plain.GetClusterQueue().UsageBased = false
	f.observe(plain)
	if got, want := positions(f.pending("/clusterqueues/main/pending")), "x3@0/0 x2@1/1 y1@2/0"; got != want {
		t.Errorf("without: got %s, want %s", got, want)
	}
}

func TestPaging(t *testing.T) {
	f := burst(t)
	for _, c := range []struct {
		path         string
		total, limit int32
		want         string
	}{
		{"/clusterqueues/main/pending?limit=2", 9, 2, "x1@0/0 y1@1/0"},
		{"/clusterqueues/main/pending?offset=4&limit=3", 9, 3, "y4@4/3 x2@5/1 y5@6/4"},
		{"/clusterqueues/main/pending?offset=8&limit=0", 9, 100, "x3@8/2"},
		{"/clusterqueues/main/pending?offset=9", 9, 100, ""},
		{"/clusterqueues/main/pending?offset=2147483647&limit=2147483647", 9, 1000, ""},
		{"/namespaces/x/localqueues/default/pending", 3, 100, "x1@0/0 x2@5/1 x3@8/2"},
		{"/namespaces/y/localqueues/default/pending?offset=3&limit=2", 6, 2, "y4@4/3 y5@6/4"},
		{"/namespaces/x/localqueues/default/pending?offset=3", 3, 100, ""},
	} {
		list := f.pending(c.path)
		if got := positions(list); got != c.want || list.Total != c.total || list.Limit != c.limit {
			t.Errorf("%s: got %q of %d, limit %d; want %q of %d, limit %d", c.path, got, list.Total, list.Limit, c.want, c.total, c.limit)
		}
	}
}

func TestLimitHasADefaultAndACap(t *testing.T) {
	f := burst(t)
	f.observe(jobs("x", "more", 1000, 1)...)
	for query, want := range map[string]int{"": 100, "?limit=5000": 1000} {
		if list := f.pending("/clusterqueues/main/pending" + query); len(list.Items) != want || list.Total != 1009 {
			t.Errorf("%q: got %d of %d, want %d of 1009", query, len(list.Items), list.Total, want)
		}
	}
}

func TestDeletedWorkloadLeavesTheLine(t *testing.T) {
	f := burst(t)
	f.append(&logv1.Event{Kind: &logv1.Event_Gone{Gone: &logv1.Gone{Uid: "Job:x:x1"}}})
	if got, want := positions(f.pending("/namespaces/x/localqueues/default/pending")), "x2@0/0 x3@5/1"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestLocalQueuesThatCannotAdmit(t *testing.T) {
	f := burst(t)
	stopped := localQueue("x", "default", "main", 1)
	stopped.GetLocalQueue().StopPolicy = logv1.StopPolicy_STOP_POLICY_HOLD
	f.observe(stopped, localQueue("y", "default", "missing", 1))

	if list := f.pending("/namespaces/x/localqueues/default/pending"); list.Total != 0 || len(list.Items) != 0 {
		t.Errorf("a stopped queue lists %v", list)
	}
	list := f.pending("/namespaces/y/localqueues/default/pending")
	if len(list.Items) != 6 || list.Items[0].Reason != "Inadmissible" || list.Items[0].Message != "ClusterQueue missing doesn't exist" {
		t.Errorf("a queue without its ClusterQueue lists %v", list)
	}
	wantText(t, f.get("/namespaces/x/localqueues/default"), "The LocalQueue is stopped")
	wantText(t, f.get("/namespaces/y/localqueues/default"), "ClusterQueueDoesNotExist", "y6")
}

func TestReplicasAgree(t *testing.T) {
	f := burst(t)
	f.admit()
	f.now = f.now.Add(10 * time.Minute)
	f.observe(append(jobs("x", "late-x", 3, 40), jobs("y", "late-y", 3, 40)...)...)
	line := f.pending("/clusterqueues/main/pending")
	other := startReplica(t, f.config)
	other.awaitSequence(line.Log.Sequence)

	sameButForAge := cmp.Options{protocmp.Transform(), protocmp.IgnoreFields(&visibilityv1.LogPosition{}, "age_seconds")}
	if diff := cmp.Diff(line, other.pending("/clusterqueues/main/pending"), sameButForAge); diff != "" {
		t.Errorf("lines differ:\n%s", diff)
	}
	var ours, theirs visibilityv1.GetClusterQueueResponse
	f.decode("/api/v1/clusterqueues/main", &ours)
	other.decode("/api/v1/clusterqueues/main", &theirs)
	if diff := cmp.Diff(&ours, &theirs, sameButForAge); diff != "" {
		t.Errorf("scores differ:\n%s", diff)
	}
}
