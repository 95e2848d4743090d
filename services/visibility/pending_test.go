package visibility_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/testing/protocmp"

	"usher.dev/usher/libs/eventlog/logtest"
	logv1 "usher.dev/usher/proto/usher/log/v1"
	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
	"usher.dev/usher/services/visibility"
)

// burst has team x submit three large jobs, and then team y six small ones, to
// LocalQueues of the same name.
func burst(t *testing.T) *fixture {
	t.Helper()
	f := newFixture(t)
	f.Observe(logtest.ClusterQueue("main", 100), logtest.LocalQueue("x", "default", "main", 1), logtest.LocalQueue("y", "default", "main", 1))
	f.Observe(logtest.Jobs("x", "x", 3, 10)...)
	f.Observe(logtest.Jobs("y", "y", 6, 3)...)
	return f
}

// positions writes each item as name@ClusterQueue position/LocalQueue position.
func positions(list *visibilityv1.ListPendingWorkloadsResponse) string {
	var items []string
	for _, w := range list.Items {
		items = append(items, fmt.Sprintf("%s@%d/%d", w.Name, w.GetPositionInClusterQueue(), w.GetPositionInLocalQueue()))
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
	if diff := cmp.Diff(listed, f.Admit()); diff != "" {
		t.Errorf("order (-listed +admitted):\n%s", diff)
	}
	if left := f.pending("/clusterqueues/main/pending"); left.Total != 0 || len(left.Items) != 0 {
		t.Errorf("admitted workloads are still listed: %v", left)
	}
}

func TestListedOrderIsAdmissionOrderInAFullQueue(t *testing.T) {
	f := newFixture(t)
	f.Observe(logtest.ClusterQueue("main", 4), logtest.LocalQueue("x", "default", "main", 1), logtest.LocalQueue("y", "default", "main", 2))
	f.Observe(logtest.Job("x", "giant", 5000))
	f.Observe(slices.Concat(logtest.Jobs("x", "x", 3, 4), logtest.Jobs("y", "y", 6, 4))...)
	listed, admitted := namesOf(f.pending("/pending").Items), "giant" // which is tried first, and passed over for nothing
	for range 9 {
		name := f.Admit()[0]
		admitted += " " + name
		f.Finish(name[:1], name)
	}
	if want := "giant x1 y1 y2 x2 y3 y4 x3 y5 y6"; listed != want || admitted != want {
		t.Errorf("listed %s\nadmitted %s\nwant %s", listed, admitted, want)
	}
}

func TestUsageOutranksPriorityOnlyUnderFairSharing(t *testing.T) {
	f := newFixture(t)
	f.Observe(logtest.ClusterQueue("main", 10), logtest.LocalQueue("x", "default", "main", 1), logtest.LocalQueue("y", "default", "main", 1))
	greedy := logtest.Jobs("x", "x", 3, 10)
	f.Observe(greedy...)
	f.Admit()
	greedy[2].GetWorkload().Priority = &logv1.Workload_PriorityValue{PriorityValue: 100}
	f.Observe(append(logtest.Jobs("y", "y", 1, 10), greedy[2])...)
	if got, want := positions(f.pending("/clusterqueues/main/pending")), "y1@0/0 x3@1/0 x2@2/1"; got != want {
		t.Errorf("with fair sharing: got %s, want %s", got, want)
	}

	plain := logtest.ClusterQueue("main", 10)
	plain.GetClusterQueue().UsageBased = false
	f.Observe(plain)
	if got, want := positions(f.pending("/clusterqueues/main/pending")), "x3@0/0 x2@1/1 y1@2/0"; got != want {
		t.Errorf("without: got %s, want %s", got, want)
	}
}

// x's and y's LocalQueues have one name, which Kueue once mixed up.
// https://github.com/kubernetes-sigs/kueue/issues/10575
func TestPaging(t *testing.T) {
	f := burst(t)
	for _, c := range []struct {
		path  string
		total int32
		want  string
	}{
		{"/clusterqueues/main/pending?limit=2", 9, "x1@0/0 y1@1/0"},
		{"/clusterqueues/main/pending?offset=4&limit=3", 9, "y4@4/3 x2@5/1 y5@6/4"},
		{"/clusterqueues/main/pending?offset=8&limit=0", 9, "x3@8/2"},
		{"/clusterqueues/main/pending?offset=9", 9, ""},
		{"/clusterqueues/main/pending?offset=2147483647&limit=2147483647", 9, ""},
		{"/namespaces/x/localqueues/default/pending", 3, "x1@0/0 x2@5/1 x3@8/2"},
		{"/namespaces/y/localqueues/default/pending?offset=3&limit=2", 6, "y4@4/3 y5@6/4"},
		{"/namespaces/x/localqueues/default/pending?offset=3", 3, ""},
	} {
		list := f.pending(c.path)
		if got := positions(list); got != c.want || list.Total != c.total {
			t.Errorf("%s: got %q of %d; want %q of %d", c.path, got, list.Total, c.want, c.total)
		}
	}
}

func TestLimitHasADefaultAndACap(t *testing.T) {
	f := burst(t)
	f.Observe(logtest.Jobs("x", "more", 1000, 1)...)
	for query, want := range map[string]int{"": 100, "?limit=5000": 1000} {
		if list := f.pending("/clusterqueues/main/pending" + query); len(list.Items) != want || list.Total != 1009 {
			t.Errorf("%q: got %d of %d, want %d of 1009", query, len(list.Items), list.Total, want)
		}
	}
}

// https://github.com/kubernetes-sigs/kueue/issues/1555
func TestDeletedWorkloadLeavesTheLine(t *testing.T) {
	f := burst(t)
	f.Delete("x", "x1")
	if got, want := positions(f.pending("/namespaces/x/localqueues/default/pending")), "x2@0/0 x3@5/1"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestLocalQueuesThatCannotAdmit(t *testing.T) {
	f := burst(t)
	stopped := logtest.LocalQueue("x", "default", "main", 1)
	stopped.GetLocalQueue().StopPolicy = logv1.StopPolicy_STOP_POLICY_HOLD
	f.Observe(stopped, logtest.LocalQueue("y", "default", "missing", 1))

	if list := f.pending("/namespaces/x/localqueues/default/pending"); list.Total != 3 || list.Items[0].PositionInClusterQueue != nil || list.Items[0].Reason != "LocalQueueStopped" {
		t.Errorf("a stopped queue lists %v", list)
	}
	list := f.pending("/namespaces/y/localqueues/default/pending")
	if len(list.Items) != 6 || list.Items[0].Reason != "ClusterQueueMissing" || list.Items[0].Message != "ClusterQueue missing doesn't exist" {
		t.Errorf("a queue without its ClusterQueue lists %v", list)
	}
}

// In Kueue, jobs of one second were reshuffled, and only the leader could answer.
// https://github.com/kubernetes-sigs/kueue/issues/9096
// https://github.com/kubernetes-sigs/kueue/issues/1510
func TestReplicasAgree(t *testing.T) {
	f := burst(t)
	f.Admit()
	f.Now = f.Now.Add(10 * time.Minute)
	f.Observe(append(logtest.Jobs("x", "late-x", 3, 40), logtest.Jobs("y", "late-y", 3, 40)...)...)
	line := f.pending("/clusterqueues/main/pending")
	other := startReplica(t, visibility.Config{Log: f.Config})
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
