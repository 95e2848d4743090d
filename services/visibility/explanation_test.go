package visibility_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"

	"usher.dev/usher/libs/eventlog/logtest"
	logv1 "usher.dev/usher/proto/usher/log/v1"
	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
	"usher.dev/usher/services/visibility"
	"usher.dev/usher/services/visibility/access"
)

func (r *replica) workload(namespace, name string) *visibilityv1.GetWorkloadResponse {
	r.t.Helper()
	answer := &visibilityv1.GetWorkloadResponse{}
	r.decode("/api/v1/namespaces/"+namespace+"/workloads/"+name, answer)
	return answer
}

// asTenant returns a replica whose every caller sees just those namespaces.
func (f *fixture) asTenant(namespaces ...string) *replica {
	r := startReplica(f.t, visibility.Config{Log: f.Config, Gate: &fixedGate{scope: access.Scope{User: "tenant", Namespaces: namespaces}}})
	r.awaitSequence(f.Sequence())
	return r
}

func namesOf(workloads []*visibilityv1.Workload) string {
	var names []string
	for _, w := range workloads {
		names = append(names, w.Name)
	}
	return strings.Join(names, " ")
}

// summarize writes an explanation as lines.
func summarize(e *visibilityv1.Explanation) (lines []string) {
	if e.CanEverFit != nil {
		lines = append(lines, fmt.Sprint("can ever fit: ", *e.CanEverFit))
	}
	for _, s := range e.Shortfalls {
		lines = append(lines, fmt.Sprintf("%s %s: needs %s, %s free, %s missing, %s at most", s.Flavor, s.Resource, s.Requested, s.Available, s.Missing, s.Most))
	}
	lines = append(lines, e.Exclusions...)
	part := func(title string, groups []*visibilityv1.Group, examples []*visibilityv1.Workload) {
		for _, g := range groups {
			lines = append(lines, fmt.Sprintf("%s: %d of %s/%s with %s cpu, %s", title, g.Workloads, g.Namespace, g.LocalQueue, g.Amounts["cpu"], g.Reason))
		}
		if len(examples) > 0 {
			lines = append(lines, title+": such as "+namesOf(examples))
		}
	}
	part("ahead", e.Ahead, e.NearestAhead)
	part("holding", e.Holders, e.LargestHolders)
	return lines
}

func wantExplanation(t *testing.T, got *visibilityv1.GetWorkloadResponse, want ...string) {
	t.Helper()
	if diff := cmp.Diff(want, summarize(got.Explanation)); diff != "" {
		t.Errorf("%s (-want +got):\n%s", got.Workload.Name, diff)
	}
}

func prioritized(o *logv1.Object, priority int32) *logv1.Object {
	o.GetWorkload().Priority = &logv1.Workload_PriorityValue{PriorityValue: priority}
	return o
}

func inCohort(cq *logv1.Object) *logv1.Object {
	cq.GetClusterQueue().Cohort = "all"
	return cq
}

// Kueue's users ask who is ahead or running, and how much each takes.
// https://github.com/kubernetes-sigs/kueue/issues/2833
func TestExplanationNamesOnlyWhatTheCallerMaySee(t *testing.T) {
	f := newFixture(t)
	f.Observe(inCohort(logtest.ClusterQueue("main", 10)), inCohort(logtest.ClusterQueue("theirs", 4)),
		logtest.LocalQueue("x", "default", "main", 1), logtest.LocalQueue("y", "default", "main", 1),
		logtest.LocalQueue("w", "default", "main", 1), logtest.LocalQueue("z", "default", "theirs", 1))
	f.Observe(logtest.Job("x", "small", 2), logtest.Job("x", "large", 6), logtest.Job("y", "busy", 1), logtest.Job("z", "neighbour", 4))
	f.Admit()
	f.Observe(logtest.Job("x", "old", 3), logtest.Job("x", "mine", 3), prioritized(logtest.Job("x", "urgent", 5), 9),
		logtest.Job("y", "y1", 2), logtest.Job("y", "y2", 2), logtest.Job("w", "w1", 2))

	const shortfall = "standard cpu: needs 3, 1 free, 2 missing, 14 at most"
	wantExplanation(t, f.workload("x", "mine"), "can ever fit: true", shortfall,
		"ahead: 2 of y/default with 4 cpu, FairShare", "ahead: 1 of w/default with 2 cpu, FairShare",
		"ahead: 1 of x/default with 5 cpu, HigherPriority", "ahead: 1 of x/default with 3 cpu, Older", "ahead: such as w1 y1 y2 urgent old",
		"holding: 2 of x/default with 8 cpu, SameClusterQueue", "holding: 1 of y/default with 1 cpu, SameClusterQueue",
		"holding: 1 of z/default with 4 cpu, Cohort", "holding: such as large neighbour small busy")

	tenant := f.asTenant("x")
	mine := tenant.workload("x", "mine")
	wantExplanation(t, mine, "can ever fit: true", shortfall,
		"ahead: 3 of / with 6 cpu, FairShare", "ahead: 1 of x/default with 5 cpu, HigherPriority", "ahead: 1 of x/default with 3 cpu, Older",
		"ahead: such as urgent old", "holding: 2 of x/default with 8 cpu, SameClusterQueue", "holding: 1 of / with 4 cpu, Cohort",
		"holding: 1 of / with 1 cpu, SameClusterQueue", "holding: such as large small")
	if share := mine.Explanation.FairShare; share.Rank != 3 || share.Ranked != 3 {
		t.Errorf("the heaviest of three users has the share %v", share)
	}
	if got, want := positions(tenant.pending("/pending")), "urgent@3/0 old@4/1 mine@5/2"; got != want {
		t.Errorf("the tenant's line is %s, want %s", got, want)
	}

	var running visibilityv1.ListRunningWorkloadsResponse
	if f.decode("/api/v1/clusterqueues/main/running", &running); namesOf(running.Items) != "small large busy" || running.Items[1].Usage[0].Usage != "6" {
		t.Errorf("running: %v", running.Items)
	}
	if tenant.decode("/api/v1/running", &running); namesOf(running.Items) != "small large" || running.Total != 2 {
		t.Errorf("the tenant sees running: %v", running.Items)
	}
	var queues visibilityv1.ListClusterQueuesResponse
	tenant.decode("/api/v1/clusterqueues", &queues)
	others := &visibilityv1.OtherQueues{LocalQueues: 2, PendingWorkloads: 3, ReservingWorkloads: 1, Usage: running.Items[0].Usage}
	others.Usage[0].Usage = "1"
	if len(queues.Items) != 1 || len(queues.Items[0].LocalQueues) != 1 || !proto.Equal(queues.Items[0].Others, others) {
		t.Errorf("the tenant sees the queues %v", queues.Items)
	}
}

func TestShortfallCoversEveryResourceGroup(t *testing.T) {
	f := newFixture(t)
	cq := logtest.ClusterQueue("main", 4)
	spec := cq.GetClusterQueue()
	spec.StrictFifo = true
	spec.ResourceGroups = append(spec.ResourceGroups, &logv1.ResourceGroup{Resources: []string{"gpu"}, Flavors: []*logv1.FlavorQuota{{Flavor: "a100", Nominal: []int64{2}}}})
	withGPUs := func(o *logv1.Object) *logv1.Object {
		pods := o.GetWorkload().Demand.PodSets[0]
		pods.Requests = append(pods.Requests, &logv1.Request{Resource: "gpu", Amount: 1})
		return o
	}
	f.Observe(cq, &logv1.Object{Name: "a100", Kind: &logv1.Object_Flavor{Flavor: &logv1.Flavor{}}}, logtest.LocalQueue("x", "default", "main", 1),
		logtest.Job("x", "cpus", 4), withGPUs(logtest.Job("x", "gpus", 0)), withGPUs(logtest.Job("x", "both", 1)))
	if head, next := f.workload("x", "cpus").Workload.Reason, f.workload("x", "gpus").Workload.Reason; head != "AwaitingDecision" || next != "AwaitingTurn" {
		t.Errorf("the head of a strict line is %s, and the next %s", head, next)
	}
	f.Admit()
	both := f.workload("x", "both")
	wantExplanation(t, both, "can ever fit: true", "standard cpu: needs 1, 0 free, 1 missing, 4 at most", "a100 gpu: needs 2, 0 free, 2 missing, 2 at most",
		"holding: 2 of x/default with 4 cpu, SameClusterQueue", "holding: such as cpus gpus")
	if want := "Not enough quota is free: it needs 1 cpu (0 free in standard) and 2 gpu (0 free in a100)"; both.Workload.Message != want {
		t.Errorf("got %q, want %q", both.Workload.Message, want)
	}
}

func TestPointingAtAClusterQueueDoesNotRevealIt(t *testing.T) {
	f := newFixture(t)
	closed := inCohort(logtest.ClusterQueue("closed", 10))
	closed.GetClusterQueue().NamespaceSelector = nil
	f.Observe(closed, logtest.LocalQueue("x", "default", "closed", 1))
	tenant := f.asTenant("x")
	for _, path := range []string{"/clusterqueues/closed", "/clusterqueues/closed/running", "/localqueues?clusterQueue=closed", "/clusterqueues/missing"} {
		wantError(t, tenant.get("/api/v1"+path), 403, "that tenant may see")
	}
	var cohorts visibilityv1.ListCohortsResponse
	if tenant.decode("/api/v1/cohorts", &cohorts); cohorts.Total != 0 {
		t.Errorf("the tenant sees %v", cohorts.Items)
	}
}

func TestPreemptionNamesNobodyAcrossNamespaces(t *testing.T) {
	f := newFixture(t)
	cq := logtest.ClusterQueue("main", 10)
	cq.GetClusterQueue().Preemption = &logv1.Preemption{WithinClusterQueue: logv1.PreemptionPolicy_PREEMPTION_POLICY_LOWER_PRIORITY}
	f.Observe(cq, logtest.LocalQueue("x", "default", "main", 1), logtest.LocalQueue("secret", "default", "main", 1), logtest.Job("x", "victim", 8))
	f.Admit()
	f.Start("x", "victim")
	f.Observe(prioritized(logtest.Job("secret", "secret", 10), 9))
	f.Admit()
	f.Observe(logtest.Job("x", "next", 2))

	tenant := f.asTenant("x")
	for name, reason := range map[string]string{"victim": "Preempted", "next": "QuotaKeptForOthers"} {
		got := tenant.workload("x", name)
		if got.Workload.Reason != reason || !strings.Contains(got.Workload.Message, "another namespace") || strings.Contains(got.String(), "secret") {
			t.Errorf("%s: %v", name, got)
		}
	}
	if got := f.workload("secret", "secret").Workload; got.Reason != "AwaitingVictims" {
		t.Errorf("the preemptor: %v", got)
	}
}

func TestEveryWaitingWorkloadHasAReason(t *testing.T) {
	f := newFixture(t)
	strict, broken, stopped := logtest.ClusterQueue("strict", 4), logtest.ClusterQueue("broken", 4), logtest.LocalQueue("stopped", "default", "main", 1)
	strict.GetClusterQueue().StrictFifo = true
	broken.GetClusterQueue().ResourceGroups[0].Flavors[0].Flavor = "gone"
	stopped.GetLocalQueue().StopPolicy = logv1.StopPolicy_STOP_POLICY_HOLD
	main := logtest.ClusterQueue("main", 4)
	group := main.GetClusterQueue().ResourceGroups[0]
	group.Flavors = append(group.Flavors, &logv1.FlavorQuota{Flavor: "spot", Nominal: []int64{100_000, 1 << 40}})
	f.Observe(main, strict, broken, stopped, logtest.LocalQueue("x", "default", "main", 1), logtest.LocalQueue("strict", "default", "strict", 1),
		logtest.LocalQueue("broken", "default", "broken", 1), logtest.LocalQueue("lost", "default", "missing", 1),
		&logv1.Object{Name: "spot", Kind: &logv1.Object_Flavor{Flavor: &logv1.Flavor{Taints: []*logv1.Taint{{Key: "spot", Effect: "NoSchedule"}}}}})
	paused, exotic := logtest.Job("x", "paused", 1), logtest.Job("x", "exotic", 1)
	paused.GetWorkload().Inactive = true
	exotic.GetWorkload().Demand.PodSets[0].Requests[0].Resource = "example.com/fpga"
	f.Observe(paused, exotic, logtest.Job("x", "huge", 5), logtest.Job("x", "fits", 1), logtest.Job("strict", "head", 5), logtest.Job("strict", "behind", 1),
		logtest.Job("broken", "inactive", 1), logtest.Job("lost", "lost", 1), logtest.Job("stopped", "stopped", 1), logtest.Job("typo", "typo", 1))

	var got []string
	for _, w := range f.pending("/pending").Items {
		got = append(got, fmt.Sprintf("%s: %s: %s", w.Name, w.Reason, w.Message))
		if alone := f.workload(w.Namespace, w.Name).Workload; !proto.Equal(alone, w) {
			t.Errorf("listed as %v, and alone as %v", w, alone)
		}
	}
	if diff := cmp.Diff([]string{
		"inactive: ClusterQueueInactive: ClusterQueue broken is inactive: it names missing ResourceFlavors: gone",
		"exotic: NeverFits: It can never fit: resource example.com/fpga unavailable in ClusterQueue main",
		"huge: NeverFits: It can never fit: it needs 5 cpu (at most 4 in standard); untolerated taint spot in flavor spot",
		"fits: AwaitingDecision: The workload fits, and waits for admission's next decision",
		"lost: ClusterQueueMissing: ClusterQueue missing doesn't exist",
		"head: NeverFits: It can never fit: it needs 5 cpu (at most 4 in standard)",
		"behind: AwaitingTurn: The workload fits, and waits for those ahead of it because ClusterQueue strict is StrictFIFO",
		"paused: Held: The workload is deactivated",
		"stopped: LocalQueueStopped: LocalQueue default is stopped",
		"typo: LocalQueueMissing: LocalQueue default doesn't exist",
	}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	wantExplanation(t, f.workload("strict", "head"), "can ever fit: false", "standard cpu: needs 5, 4 free, 1 missing, 4 at most")
	wantExplanation(t, f.workload("x", "paused"))

	for query, want := range map[string]string{
		"clusterQueue=main": "exotic huge fits paused stopped", "namespace=x&resource=cpu": "huge fits paused",
		"resource=example.com/fpga": "exotic", "kind=jobset": "", "namespace=typo&localQueue=default&kind=job": "typo",
	} {
		if list := f.pending("/pending?" + query); namesOf(list.Items) != want || int(list.Total) != len(list.Items) {
			t.Errorf("%s: got %q of %d, want %q", query, namesOf(list.Items), list.Total, want)
		}
	}
}

func TestPhasesAfterAdmission(t *testing.T) {
	f := newFixture(t)
	f.Append(&logv1.Event{Kind: &logv1.Event_TermStarted{TermStarted: &logv1.TermStarted{
		Role: "admission", Policy: &logv1.Policy{PodsReady: &logv1.PodsReady{TimeoutNanos: int64(time.Minute)}},
	}}})
	cq := logtest.ClusterQueue("main", 10)
	cq.GetClusterQueue().AdmissionChecks = []*logv1.CheckRule{{Name: "budget"}}
	f.Observe(cq, logtest.LocalQueue("x", "default", "main", 1), logtest.Job("x", "train", 1),
		&logv1.Object{Name: "budget", Kind: &logv1.Object_AdmissionCheck{AdmissionCheck: &logv1.AdmissionCheck{Active: true}}})
	want := func(phase, reason, saying string) {
		t.Helper()
		if got := f.workload("x", "train"); got.Workload.Phase != phase || got.Workload.Reason != reason ||
			!strings.Contains(got.Workload.Message, saying) || got.Explanation != nil {
			t.Errorf("want %s, %s and %q; got %v", phase, reason, saying, got)
		}
	}
	f.Admit()
	want("Reserved", "AwaitingChecks", "budget")
	f.Observe(&logv1.Object{Namespace: "x", Name: "job-train", Kind: &logv1.Object_WorkloadEdit{WorkloadEdit: &logv1.WorkloadEdit{
		JobUid: "Job:x:train", Verdicts: &logv1.Verdicts{Epoch: 1, Checks: []*logv1.Verdict{{Check: "budget", State: logv1.CheckState_CHECK_STATE_READY}}},
	}}})
	f.Admit()
	want("Starting", "NotStarted", "admitted")
	f.Change("x", "train", func(w *logv1.Workload) { w.Running = true })
	want("Starting", "PodsNotReady", "evicted at "+f.Now.Add(time.Minute).UTC().Format(time.RFC3339))
	f.Start("x", "train")
	want("Running", "PodsReady", "ready")
	f.Change("x", "train", func(w *logv1.Workload) { w.Ready = false })
	want("Starting", "PodsNotReady", "no longer ready")
	f.Finish("x", "train")
	want("Finished", "Succeeded", "finished")
}
