package ingest

import (
	"cmp"
	"regexp"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/podgroup"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// While Usher defers, Kueue's decisions are read from Workload status. So are those that a new
// log finds on a job that Kueue started, whose stamp may be from before Kueue had the cluster.

func followsKueue(object metav1.Object, was logged) bool {
	job, isJob := object.(frameworks.Job)
	return was.defers || was.firstSync && isJob && frameworks.StartedByKueue(job)
}

// inherit gives a job that is as Kueue left it the demand that it will have once it is stamped.
// Otherwise Kueue's start, and then the stamp, would look like edits.
func (t *Term) inherit(job frameworks.Job, fact *logv1.Workload, was logged) {
	w := t.workloadOf(job, fact)
	if frameworks.IsInherited(job, w, was.kueueEpoch) || followsKueue(job, was) && !frameworks.StartedByUsher(job) {
		inherited := frameworks.Restamped(job, frameworks.InheritedStamp(job, w, heldIn(w, fact))).Describe()
		fact.Demand, fact.Reclaimable = inherited.Demand, inherited.Reclaimable
	}
	if was.defers && was.holdsQuota && !fact.Running {
		// Kueue does not wait for terminating pods, and the log keeps Kueue's books.
		fact.Draining = heldIn(w, fact) != nil && isEvicted(w)
	}
}

// kueuesDecision returns the admission or eviction that w shows and the log lacks. It reports
// false if the object's stamp has the last word.
func (t *Term) kueuesDecision(object metav1.Object, w *kueue.Workload, fact *logv1.Workload, was logged) (_ *logv1.Adopted, settled bool) {
	job, _ := object.(frameworks.Runnable)
	stamp, held := frameworks.StampOf(object), heldIn(w, fact)
	projected, _ := frameworks.ProjectionOf(w)
	adopted := &logv1.Adopted{Uid: string(object.GetUID()), Epoch: max(was.epoch, stamp.Epoch, projected.Epoch) + 1, Admission: held, ByKueue: true}
	stands, unlogged := was.holdsQuota && !was.stopped, stamp.Epoch > was.epoch
	admitted, ours := held != nil && !isEvicted(w), startedByUsher(job)
	switch {
	case fact.Finished != nil:
		return nil, false
	case ours && (unlogged || stands || !admitted):
		return nil, false // its Workload may be behind, and Kueue has done nothing until it suspends the job
	case admitted && stands && frameworks.SameQuota(held, was.admission):
		return nil, true
	case admitted:
		// One that has yet to start must wait for its checks, or a takeover would lose what they add to its pods.
		adopted.AwaitsChecks = !meta.IsStatusConditionTrue(w.Status.Conditions, kueue.WorkloadAdmitted) || len(w.Status.AdmissionChecks) > 0 && !fact.Running
		t.place(held)
	case stands, was.holdsQuota && max(stamp.Epoch, was.kueueEpoch) < was.epoch, unlogged && stamp.Started(), held != nil && was.epoch == 0:
		// The log has it holding quota, or awaits a stamp that Kueue will not write, or has missed its start.
		t.readEviction(adopted, w)
	default:
		return nil, held != nil
	}
	return withHistory(adopted, job, w, fact), true
}

// heldIn returns the admission in a Workload's status, or nil.
func heldIn(w *kueue.Workload, fact *logv1.Workload) *logv1.Admission {
	if meta.IsStatusConditionFalse(w.Status.Conditions, kueue.WorkloadQuotaReserved) {
		return nil
	}
	return frameworks.InOrderOf(fact.Demand, frameworks.AdmissionInStatus(w))
}

func isEvicted(w *kueue.Workload) bool {
	return meta.IsStatusConditionTrue(w.Status.Conditions, kueue.WorkloadEvicted)
}

// startedByUsher takes nil for a Workload that stands alone.
func startedByUsher(job frameworks.Runnable) bool {
	if suspendable, ok := job.(frameworks.Job); ok {
		return frameworks.StartedByUsher(suspendable)
	}
	return job != nil && frameworks.StampOf(job).Started()
}

// preemptorInMessage finds the preemptor's Workload in the message of the condition Preempted. No field has it.
var preemptorInMessage = regexp.MustCompile(`\(UID: ([\w-]+)`)

func (t *Term) readEviction(adopted *logv1.Adopted, w *kueue.Workload) {
	adopted.StopReason = state.StopNotAdmitted
	if isEvicted(w) {
		adopted.StopReason = frameworks.Shorten(cmp.Or(meta.FindStatusCondition(w.Status.Conditions, kueue.WorkloadEvicted).Reason, adopted.StopReason))
	}
	preempted := meta.FindStatusCondition(w.Status.Conditions, kueue.WorkloadPreempted)
	if adopted.StopReason != state.StopPreempted || preempted == nil {
		return
	}
	adopted.PreemptionReason = frameworks.Shorten(preempted.Reason)
	if match := preemptorInMessage.FindStringSubmatch(preempted.Message); match != nil {
		if preemptor := t.cluster.Workloads.Find(match[1]); preemptor != nil {
			projected, _ := t.cluster.Jobs.ProjectionOf(preemptor)
			adopted.Preemptor = frameworks.Shorten(cmp.Or(projected.JobUID, match[1]))
		}
	}
}

// noticeKueue has the job looked at whose Workload Kueue may have changed.
func (t *Term) noticeKueue(w *kueue.Workload) {
	if projected, mirrorsJob := t.cluster.Jobs.ProjectionOf(w); mirrorsJob && isKueuesGroup(w) {
		t.backlog.add(podsChange(podgroup.GroupKey(w.Namespace, w.Name)))
	} else if mirrorsJob {
		t.backlog.add(change{objectKey: objectKey{state.KindJob, projected.JobUID}})
	}
}
