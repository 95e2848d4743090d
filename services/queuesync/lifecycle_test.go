package queuesync

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"google.golang.org/protobuf/proto"
	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

func checkedPlan(epoch uint64) *plan {
	p := startPlan(epoch)
	p.awaitsChecks, p.checks, p.requests = true, []string{"budget"}, make([][]*logv1.Request, 1)
	return p
}

func donePlan(reason string) *plan {
	p := stopPlan()
	p.admission, p.stop.Reason, p.stop.Done = nil, reason, true
	return p
}

func TestUpdatesComeAndGoAndWhatTheOwnerWroteStays(t *testing.T) {
	p := checkedPlan(1)
	converge(t, submitted(), p, 0)

	p.awaitsChecks, p.updates = false, []*logv1.PodSetUpdate{
		{PodSet: "main", Labels: map[string]string{"job-name": "train", "budget": "b"}, Tolerations: []*logv1.Toleration{{Key: "k"}}},
		{PodSet: "other", Labels: map[string]string{"job-name": "other"}},
	}
	job := converge(t, submitted(), p, 1)
	if template := job.Spec.Template; template.Labels["budget"] != "b" || len(template.Spec.Tolerations) != 1 {
		t.Errorf("the started template is %v", template)
	}
	job = converge(t, converge(t, job, stopPlan(), 1), donePlan(state.StopLocalQueue), 1)
	if diff := cmp.Diff(submitted().Spec, job.Spec, cmpopts.EquateEmpty()); diff != "" {
		t.Error(diff)
	}

	p.updates[0].NodeSelector = map[string]string{"pool": "main"}
	if err := batchStep(submitted(), p).refusal; err == nil || !strings.Contains(err.Error(), `node selector pool to "main", and it is already "spot"`) {
		t.Errorf("against the flavor's selector: got %v", err)
	}
}

func eightIndexed(annotations ...string) *batchv1.Job {
	job := submitted()
	job.Spec.Parallelism, job.Spec.Completions, job.Spec.CompletionMode = new(int32(8)), new(int32(8)), new(batchv1.IndexedCompletion)
	for _, key := range annotations {
		metav1.SetMetaDataAnnotation(&job.ObjectMeta, key, "1") // both a count and true
	}
	return job
}

func partPlan(job *batchv1.Job, pods int32) *plan {
	p := startPlan(1)
	p.fact, p.admission.PodSets[0].Count = frameworks.DescribeJob(job), pods
	return p
}

func TestOnlyAJobThatAllowsItIsShrunk(t *testing.T) {
	const least, follow = frameworks.MinParallelismAnnotation, frameworks.CompletionsFollowAnnotation
	for _, c := range []struct {
		job       *batchv1.Job
		succeeded int32
		want      [2]int32
	}{
		{eightIndexed(least), 0, [2]int32{3, 8}},
		{eightIndexed(least, follow), 0, [2]int32{3, 3}},
		{eightIndexed(least, follow), 5, [2]int32{3, 8}},
		{eightIndexed(follow), 5, [2]int32{8, 8}},
	} {
		c.job.Status.Succeeded = c.succeeded
		p := partPlan(c.job, 3)
		started := converge(t, c.job, p, 1)
		if got := [2]int32{*started.Spec.Parallelism, *started.Spec.Completions}; got != c.want {
			t.Errorf("%v after %d: parallelism and completions are %v, want %v", c.job.Annotations, c.succeeded, got, c.want)
		}
		stopped := converge(t, started, stopPlan(), 1)
		for _, job := range []*batchv1.Job{started, stopped} {
			if got := frameworks.DescribeJob(job).Demand; !proto.Equal(got, p.fact.Demand) {
				t.Errorf("its demand became %v", got)
			}
		}
		if diff := cmp.Diff(c.job.Spec, converge(t, stopped, donePlan(state.StopLocalQueue), 1).Spec); diff != "" {
			t.Error(diff)
		}
	}
}

// mirrorOf shows a plan as updateMirror does, and reports whether it took an admission away.
func mirrorOf(w *kueue.Workload, job *batchv1.Job, p *plan) (released bool) {
	if released = showsEarlierAdmission(w, p); released {
		without := *p
		without.admission = nil
		setStatus(w, &without)
	}
	setSpec(w, frameworks.Batch{Job: job}, p)
	setStatus(w, p)
	return released
}

func editOf(w *kueue.Workload) *logv1.WorkloadEdit {
	projected, _ := frameworks.ProjectionOf(w)
	return frameworks.DescribeEdit(w, projected)
}

func TestAVerdictDoesNotOutliveItsReservation(t *testing.T) {
	w := &kueue.Workload{}
	mirrorOf(w, submitted(), checkedPlan(1))
	w.Status.AdmissionChecks[0].State = kueue.CheckStateReady
	if mirrorOf(w, submitted(), checkedPlan(1)) || editOf(w).GetVerdicts().GetEpoch() != 1 {
		t.Fatalf("the controller's answer was lost: %v", w.Status)
	}
	// The stop between two equal reservations was never shown.
	if setSpec(w, frameworks.Batch{Job: submitted()}, checkedPlan(3)); editOf(w).GetVerdicts().GetEpoch() != 1 {
		t.Fatal("the old answer was given the new epoch")
	}
	if !mirrorOf(w, submitted(), checkedPlan(3)) || editOf(w) != nil || projectedEpoch(w) != 3 {
		t.Errorf("the next reservation begins with %v and %v", w.Annotations, w.Status)
	}
}

func TestAReplicaThatIsBehindDoesNotTakeBackAdmitted(t *testing.T) {
	w, cleared := &kueue.Workload{}, checkedPlan(1)
	cleared.awaitsChecks = false
	mirrorOf(w, submitted(), cleared)
	if mirrorOf(w, submitted(), checkedPlan(1)); !meta.IsStatusConditionTrue(w.Status.Conditions, kueue.WorkloadAdmitted) {
		t.Errorf("got %v", w.Status.Conditions)
	}
}

func TestPodsReadyFollowsOneAdmission(t *testing.T) {
	w, p, now := &kueue.Workload{}, checkedPlan(1), time.Now()
	p.policy = &logv1.Policy{PodsReady: &logv1.PodsReady{}}
	for _, c := range []struct {
		ready   bool
		changed time.Time
		want    string
	}{
		{false, time.Time{}, "WaitForStart"}, {true, now, "Started"}, {false, now, "WaitForRecovery"}, {true, now, "Recovered"},
	} {
		p.ready, p.readyChanged = c.ready, c.changed
		mirrorOf(w, submitted(), p)
		if got := meta.FindStatusCondition(w.Status.Conditions, kueue.WorkloadPodsReady); got.Reason != c.want || (got.Status == "True") != c.ready {
			t.Errorf("got %v, want %s", got, c.want)
		}
	}
	// The owner of one that stands alone has given up the admission, and left the condition.
	w.Status.Admission, p.fact.Framework = nil, ""
	if setStatus(w, p); frameworks.DescribeWorkload(w).Ready {
		t.Error("the pods of the last admission count for the next")
	}
}

func TestUsherDeactivatesOnceAndDeletesOnlyWhatItLeftInactive(t *testing.T) {
	p := donePlan(state.StopOutOfTime)
	p.stop.Deactivating, p.stop.Time = true, time.Unix(100, 0)
	stop := *p
	stop.stop = &state.Stop{Cause: p.stop.Cause}
	job, w := converge(t, submitted(), &stop, 1), &kueue.Workload{}
	edit := func(active *bool) (deletedAt time.Time) {
		w.Spec.Active = active
		setSpec(w, frameworks.Batch{Job: job}, p)
		w.Generation++
		deletedAt, _ = expiry(w, frameworks.Batch{Job: job}, p, &logv1.Policy{KeepDeactivatedNanos: new(int64(time.Second))})
		return deletedAt
	}
	if at := edit(nil); ptr.Deref(w.Spec.Active, true) || editOf(w).DeactivatedEpoch != 2 || at.Unix() != 101 {
		t.Fatalf("it is to go at %v, with %v", at, editOf(w))
	}
	if at := edit(new(true)); !*w.Spec.Active || editOf(w).DeactivatedEpoch != 2 || !at.IsZero() {
		t.Fatalf("reactivated, it is to go at %v, with %v", at, editOf(w))
	}
	if at := edit(new(false)); !at.IsZero() {
		t.Errorf("deactivated by its owner, it is to go at %v", at)
	}
}
