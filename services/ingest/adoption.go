package ingest

import (
	"maps"

	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/quota"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// adoption returns the reservation, start or stop that a workload shows and the log lacks.
func (t *Term) adoption(object metav1.Object, fact *logv1.Workload, was logged) *logv1.Adopted {
	if fact == nil {
		return nil
	}
	w := t.workloadOf(object, fact)
	if followsKueue(object, was) {
		if adopted, settled := t.kueuesDecision(object, w, fact, was); settled {
			return adopted
		}
	}
	adopted := adoptionIn(object, w, fact, was)
	if adopted.GetAwaitsChecks() && adopted.Admission != nil {
		t.place(adopted.Admission)
		return bounded(adopted)
	}
	return adopted
}

// place fills in what the flavors add to pods that have yet to start. Status does not say.
func (t *Term) place(admission *logv1.Admission) {
	for _, podSet := range admission.PodSets {
		podSet.NodeSelector, podSet.Tolerations = map[string]string{}, nil
		seen := map[string]bool{}
		for _, grant := range podSet.Grants {
			if flavor := t.cluster.Flavors.Get("", grant.Flavor); flavor != nil && !seen[grant.Flavor] {
				seen[grant.Flavor] = true
				maps.Copy(podSet.NodeSelector, flavor.Spec.NodeLabels)
				podSet.Tolerations = append(podSet.Tolerations, frameworks.Tolerations(flavor.Spec.Tolerations)...)
			}
		}
	}
}

// workloadOf returns the object itself or the Workload that mirrors it, or else an empty one.
func (t *Term) workloadOf(object metav1.Object, fact *logv1.Workload) *kueue.Workload {
	if w, ok := object.(*kueue.Workload); ok {
		return w
	}
	if w := t.cluster.Workloads.Get(object.GetNamespace(), fact.WorkloadName); w != nil {
		if projected, _ := t.cluster.Jobs.ProjectionOf(w); projected.JobUID == string(object.GetUID()) {
			return w
		}
	}
	return &kueue.Workload{}
}

func adoptionIn(object metav1.Object, w *kueue.Workload, fact *logv1.Workload, was logged) (adopted *logv1.Adopted) {
	uid := string(object.GetUID())
	job, _ := object.(frameworks.Runnable)
	switch projected, _ := frameworks.ProjectionOf(w); {
	case projected.Epoch > max(was.epoch, fact.StampEpoch):
		// A Job is not stamped while it awaits checks. Even an epoch that holds nothing is
		// taken over, or it would be used again, and old verdicts count for a new reservation.
		adopted = &logv1.Adopted{Uid: uid, Epoch: projected.Epoch, Admission: frameworks.InOrderOf(fact.Demand, frameworks.AdmissionInStatus(w)), AwaitsChecks: awaitsChecks(w, fact)}
	case fact.StampEpoch > was.epoch:
		adopted = adoptionOf(uid, frameworks.StampOf(object))
		adopted.AwaitsChecks = job == nil && awaitsChecks(w, fact)
	case was.firstSync && was.epoch == 0 && fact.Finished == nil && hasHistory(w):
		// Whoever ran before left its admissions in Workload status. Later on, one
		// that is found there without a stamp was not made by a scheduler.
		adopted = &logv1.Adopted{Uid: uid, Epoch: 1, Admission: frameworks.InOrderOf(fact.Demand, frameworks.AdmissionInStatus(w)), AwaitsChecks: awaitsChecks(w, fact)}
	default:
		return nil
	}
	// A Job that has yet to start may have been edited since its quota was reserved.
	if fact.Finished != nil || job != nil && adopted.AwaitsChecks && !proto.Equal(frameworks.DescribeWorkload(w).Demand, fact.Demand) {
		adopted.Admission = nil
	}
	return withHistory(adopted, job, w, fact)
}

// withHistory adds what the cluster shows of this run and earlier ones. job is nil for a Workload that stands alone.
func withHistory(adopted *logv1.Adopted, job frameworks.Runnable, w *kueue.Workload, fact *logv1.Workload) *logv1.Adopted {
	if adopted.StopReason != state.StopOutOfTime { // which clears the sum
		adopted.RanSeconds = max(0, ptr.Deref(w.Status.AccumulatedPastExecutionTimeSeconds, 0))
	}
	if requeue := w.Status.RequeueState; requeue != nil {
		adopted.Timeouts = max(0, ptr.Deref(requeue.Count, 0))
	}
	if fact.Running && adopted.StopReason == "" && !adopted.AwaitsChecks {
		adopted.StartedUnix = startOfRun(job, w)
	}
	return bounded(adopted)
}

func hasHistory(w *kueue.Workload) bool {
	return w.Status.Admission != nil || w.Status.AccumulatedPastExecutionTimeSeconds != nil || w.Status.RequeueState != nil
}

// awaitsChecks errs toward waiting, which ends at once if the checks are ready or none
// applies. A Job that has yet to start must wait, to get their podSetUpdates.
func awaitsChecks(w *kueue.Workload, fact *logv1.Workload) bool {
	if len(w.Status.AdmissionChecks) == 0 {
		return !fact.Running || meta.IsStatusConditionFalse(w.Status.Conditions, kueue.WorkloadAdmitted)
	}
	return !fact.Running || !meta.IsStatusConditionTrue(w.Status.Conditions, kueue.WorkloadAdmitted)
}

// startOfRun prefers a Job's own word, since its Workload may still show an earlier run.
func startOfRun(job frameworks.Runnable, w *kueue.Workload) int64 {
	batch, isBatch := job.(frameworks.Batch)
	switch admitted := meta.FindStatusCondition(w.Status.Conditions, kueue.WorkloadAdmitted); {
	case isBatch && batch.Status.StartTime != nil:
		return batch.Status.StartTime.Unix()
	case isBatch || admitted == nil:
	case job == nil || admitted.Status == metav1.ConditionTrue && !meta.IsStatusConditionTrue(w.Status.Conditions, kueue.WorkloadEvicted):
		return admitted.LastTransitionTime.Unix()
	}
	return 0
}

// noticeReservation has a Job looked at whose Workload is ahead of the log.
func (t *Term) noticeReservation(w *kueue.Workload) {
	if projected, _ := frameworks.ProjectionOf(w); projected.Epoch > 0 && projected.Epoch > t.logged(projected.JobUID).epoch {
		t.lookAgain(objectKey{state.KindJob, projected.JobUID})
	}
}

func adoptionOf(uid string, stamp frameworks.Stamp) *logv1.Adopted {
	return bounded(&logv1.Adopted{Uid: uid, Epoch: stamp.Epoch, StopReason: frameworks.Shorten(stamp.Stopped), Admission: stamp.Admission()})
}

func bounded(adopted *logv1.Adopted) *logv1.Adopted {
	if proto.Size(adopted) > maxDefinitionBytes {
		adopted.Admission = nil
	}
	return adopted
}

func adoptionEvent(adopted *logv1.Adopted) *logv1.Event {
	return &logv1.Event{Kind: &logv1.Event_Adopted{Adopted: adopted}}
}

func usageInStatus(lq *kueue.LocalQueue) *logv1.UsageAdopted {
	f := lq.Status.FairSharing
	if f == nil || f.AdmissionFairSharingStatus == nil || len(f.AdmissionFairSharingStatus.ConsumedResources) == 0 {
		return nil
	}
	usage := &logv1.UsageAdopted{Namespace: lq.Namespace, Name: lq.Name, Consumed: map[string]float64{}}
	for resource, consumed := range f.AdmissionFairSharingStatus.ConsumedResources {
		usage.Consumed[string(resource)] = min(max(0, consumed.AsApproximateFloat64()), quota.MaxAmount)
	}
	if proto.Size(usage) > maxDefinitionBytes {
		return nil
	}
	return usage
}
