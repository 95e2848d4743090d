package queuesync

import (
	"encoding/json"
	"testing"

	"github.com/google/go-cmp/cmp"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

func submitted() *batchv1.Job {
	return &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Name: "train", UID: "uid", Generation: 1, Labels: map[string]string{frameworks.QueueLabel: "main"}},
		Spec: batchv1.JobSpec{Suspend: new(true), Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"job-name": "train"}},
		}},
	}
}

func startPlan(epoch uint64) *plan {
	return &plan{fact: frameworks.DescribeJob(submitted()), epoch: epoch, admission: &logv1.Admission{
		ClusterQueue: "gpus", LocalQueue: "main",
		PodSets: []*logv1.PodSetAssignment{{Name: "main", Count: 1, NodeSelector: map[string]string{"pool": "spot"}}},
	}}
}

// stopPlan is the stop of epoch 2.
func stopPlan() *plan {
	p := startPlan(2)
	p.stop = &state.Stop{Cause: state.Cause{Reason: state.StopLocalQueue}}
	return p
}

// patch applies a step with the library that the API server uses.
func patch[T any](s *step, object *T) (*T, error) {
	body, _ := s.patch.JSON()
	operations, _ := jsonpatch.DecodePatch(body)
	before, _ := json.Marshal(object)
	after, err := operations.Apply(before)
	if err != nil {
		return nil, err
	}
	patched := new(T)
	return patched, json.Unmarshal(after, patched)
}

// apply also raises a Job's generation.
func apply(s *step, job *batchv1.Job) (*batchv1.Job, error) {
	patched, err := patch(s, job)
	if err != nil {
		return nil, err
	}
	if !cmp.Equal(job.Spec, patched.Spec) {
		patched.Generation++
	}
	return patched, nil
}

// converge takes steps until none is due, and fails unless there were that many.
func converge(t *testing.T, job *batchv1.Job, p *plan, writes int) *batchv1.Job {
	t.Helper()
	for i := range writes {
		s := batchStep(job, p)
		if s == nil {
			t.Fatalf("it took %d writes, want %d", i, writes)
		}
		var err error
		if job, err = apply(s, job); err != nil {
			t.Fatal(err)
		}
	}
	if s := batchStep(job, p); s != nil {
		t.Fatalf("after %d writes it wants %v", writes, s.patch)
	}
	return job
}

func TestAStartIsOneWriteAndAStopRestoresTheTemplate(t *testing.T) {
	job := converge(t, submitted(), startPlan(1), 1)
	if frameworks.Suspended(job) || job.Spec.Template.Spec.NodeSelector["pool"] != "spot" {
		t.Fatalf("the started Job is %v", job)
	}
	job.Status = batchv1.JobStatus{StartTime: new(metav1.Unix(1, 0)), Active: 1}

	job = converge(t, job, stopPlan(), 1)
	if stamp := frameworks.StampOf(job); !frameworks.Suspended(job) || stamp.Started() || !stamp.HasAdmission() {
		t.Fatalf("while its pods end, the Job is %v", job)
	}
	job.Status.Active = 0

	// The next start may come before the restoration, and then does that too.
	if restarted := converge(t, job, startPlan(3), 2); frameworks.Suspended(restarted) {
		t.Error("it was not started again")
	}
	// Its status may trail its pods, so the stamp keeps the admission until the log has seen them end.
	done := stopPlan()
	done.stop.Done = true
	job = converge(t, converge(t, job, stopPlan(), 0), done, 2)
	if diff := cmp.Diff(submitted().Spec, job.Spec); diff != "" || frameworks.StampOf(job).HasAdmission() {
		t.Errorf("the stamp is %s, and the spec differs:\n%s", frameworks.StampOf(job), diff)
	}
}

func TestAJobIsRestoredThoughALaterReservationDoesNotStartIt(t *testing.T) {
	started := converge(t, submitted(), startPlan(1), 1)
	lapsed := startPlan(3)
	lapsed.admission = nil

	for _, later := range []*plan{lapsed, checkedPlan(3)} {
		job := converge(t, converge(t, started, stopPlan(), 1), later, 1)
		if diff := cmp.Diff(submitted().Spec, job.Spec); diff != "" || frameworks.StampOf(job).HasAdmission() {
			t.Errorf("the stamp is %s, and the spec differs:\n%s", frameworks.StampOf(job), diff)
		}
	}
	// Its owner's suspension is no stop: the pods have not been seen to end.
	started.Spec.Suspend = new(true)
	converge(t, started, lapsed, 0)
}

func TestAStaleReplicaCannotUndoANewerDecision(t *testing.T) {
	// A stop is stamped even if the Job never started, or the late start would apply.
	lateStart, stopped := batchStep(submitted(), startPlan(1)), converge(t, submitted(), stopPlan(), 1)
	if _, err := apply(lateStart, stopped); err == nil {
		t.Error("with a stale cache, it restarted a stopped Job")
	}
	converge(t, stopped, startPlan(1), 0)

	lateStop, restarted := batchStep(submitted(), stopPlan()), converge(t, stopped, startPlan(3), 1)
	if _, err := apply(lateStop, restarted); err == nil {
		t.Error("with a stale cache, it stopped a restarted Job")
	}
	converge(t, restarted, stopPlan(), 0)
}

func TestAStartAppliesOnlyToWhatWasAdmitted(t *testing.T) {
	for what, edit := range map[string]func(*batchv1.Job){
		"grown":      func(job *batchv1.Job) { job.Spec.Parallelism, job.Generation = new(int32(9)), 2 },
		"moved":      func(job *batchv1.Job) { job.Labels[frameworks.QueueLabel] = "other" },
		"re-created": func(job *batchv1.Job) { job.UID = "another" },
	} {
		job := submitted()
		edit(job)
		if _, err := apply(batchStep(submitted(), startPlan(1)), job); err == nil {
			t.Errorf("a start that was under way applied to a %s Job", what)
		}
		if job.UID == submitted().UID {
			converge(t, job, startPlan(1), 0)
		}
	}
}

func TestEditsDoNotDodgeAStop(t *testing.T) {
	job := converge(t, submitted(), startPlan(1), 1)
	stop := batchStep(job, stopPlan())
	job.Generation++
	if job, err := apply(stop, job); err != nil || !frameworks.Suspended(job) {
		t.Errorf("got %v, %v", job, err)
	}
}
