package queuesync

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/quota"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// setStatus writes the plan into a Workload's status, in Kueue's conditions, and
// leaves alone what other controllers keep there.
func setStatus(w *kueue.Workload, p *plan) {
	if p.admission != nil {
		setAdmitted(w, p.admission, p.admittedAt)
	} else {
		setWaiting(w, p)
	}
	switch evicted := meta.FindStatusCondition(w.Status.Conditions, kueue.WorkloadEvicted); {
	case p.stop != nil:
		setEvicted(w, p)
		if p.admission == nil {
			setRequeued(w, p.stop.Cause, p.requeued)
		}
	case p.admission != nil && evicted != nil && evicted.Status == metav1.ConditionTrue:
		setRequeued(w, state.Cause{Reason: evicted.Reason}, true)
		setCondition(w, kueue.WorkloadEvicted, false, kueue.WorkloadQuotaReserved, "Previously: "+evicted.Message, p.admittedAt)
	}
	setEvictionCounts(w, p.evictions)
	if p.fact.Framework != "" { // otherwise its owner reports them
		w.Status.ReclaimablePods = nil
		for i, pods := range p.fact.Reclaimable {
			w.Status.ReclaimablePods = append(w.Status.ReclaimablePods, kueue.ReclaimablePod{Name: kueue.PodSetReference(p.fact.Demand.PodSets[i].Name), Count: pods})
		}
	}
}

func setAdmitted(w *kueue.Workload, admission *logv1.Admission, at time.Time) {
	if !showsAdmission(w, admission) {
		w.Status.Admission = toAdmission(admission)
	}
	w.Status.ResourceRequests = nil
	setCondition(w, kueue.WorkloadQuotaReserved, true, kueue.WorkloadQuotaReserved, "Quota reserved in ClusterQueue "+admission.ClusterQueue, at)
	setCondition(w, kueue.WorkloadAdmitted, true, kueue.WorkloadAdmitted, "The workload is admitted", at)
}

func setWaiting(w *kueue.Workload, p *plan) {
	why := p.why
	if why == nil && meta.IsStatusConditionTrue(w.Status.Conditions, kueue.WorkloadQuotaReserved) {
		why = &state.Cause{Reason: state.ReasonPending, Message: "The workload has given back its quota"}
	}
	w.Status.Admission = nil
	if meta.FindStatusCondition(w.Status.Conditions, kueue.WorkloadAdmitted) != nil {
		setCondition(w, kueue.WorkloadAdmitted, false, "NoReservation", "The workload has no reservation", time.Time{})
	}
	if why == nil {
		return // it is about to be admitted
	}
	setCondition(w, kueue.WorkloadQuotaReserved, false, why.Reason, why.Message, time.Time{})
	w.Status.ResourceRequests = nil
	for _, podSet := range p.fact.Demand.PodSets {
		total := corev1.ResourceList{}
		for _, request := range podSet.Requests {
			total[corev1.ResourceName(request.Resource)] = quota.Quantity(request.Resource, request.Amount*int64(podSet.Count))
		}
		w.Status.ResourceRequests = append(w.Status.ResourceRequests, kueue.PodSetRequest{Name: kueue.PodSetReference(podSet.Name), Resources: total})
	}
}

func setEvicted(w *kueue.Workload, p *plan) {
	setCondition(w, kueue.WorkloadEvicted, true, p.stop.Reason, p.stop.Message, p.stop.Time)
}

// requeueReasons is how Kueue words the end of each cause of eviction.
var requeueReasons = map[string]string{
	state.StopDeactivated:  kueue.WorkloadReactivated,
	state.StopClusterQueue: kueue.WorkloadClusterQueueRestarted,
	state.StopLocalQueue:   kueue.WorkloadLocalQueueRestarted,
}

func setRequeued(w *kueue.Workload, stop state.Cause, requeued bool) {
	if requeued {
		stop = state.Cause{Reason: cmp.Or(requeueReasons[stop.Reason], stop.Reason), Message: "The workload is back in its queue"}
	}
	setCondition(w, kueue.WorkloadRequeued, requeued, stop.Reason, stop.Message, time.Time{})
}

func setFinished(w *kueue.Workload, reason, message string) {
	setCondition(w, kueue.WorkloadFinished, true, reason, message, time.Time{})
}

// setEvictionCounts never lowers a count: a log that was rebuilt has seen fewer.
func setEvictionCounts(w *kueue.Workload, counts map[string]int32) {
	for _, reason := range slices.Sorted(maps.Keys(counts)) {
		if w.Status.SchedulingStats == nil {
			w.Status.SchedulingStats = &kueue.SchedulingStats{}
		}
		stats := w.Status.SchedulingStats
		i := slices.IndexFunc(stats.Evictions, func(e kueue.WorkloadSchedulingStatsEviction) bool { return e.Reason == reason })
		if i < 0 {
			i, stats.Evictions = len(stats.Evictions), append(stats.Evictions, kueue.WorkloadSchedulingStatsEviction{Reason: reason})
		}
		stats.Evictions[i].Count = max(stats.Evictions[i].Count, counts[reason])
	}
}

func setCondition(w *kueue.Workload, kind string, holds bool, reason, message string, since time.Time) {
	meta.SetStatusCondition(&w.Status.Conditions, condition(w, kind, holds, state.Cause{Reason: reason, Message: message}, since))
}

// condition dates a transition at since, or at the time of writing if that is zero.
func condition(object metav1.Object, kind string, holds bool, cause state.Cause, since time.Time) metav1.Condition {
	c := metav1.Condition{
		Type: kind, Status: metav1.ConditionFalse, Reason: cause.Reason, Message: frameworks.Shorten(cause.Message),
		ObservedGeneration: object.GetGeneration(), LastTransitionTime: metav1.NewTime(since),
	}
	if holds {
		c.Status = metav1.ConditionTrue
	}
	return c
}

// showsAdmission ignores what an adopted admission may carry beyond ours.
func showsAdmission(w *kueue.Workload, admission *logv1.Admission) bool {
	shown := frameworks.AdmissionInStatus(w)
	return shown != nil && admission != nil && shown.LocalQueue == admission.LocalQueue &&
		equality.Semantic.DeepEqual(toAdmission(shown), toAdmission(admission))
}

func toAdmission(admission *logv1.Admission) *kueue.Admission {
	converted := &kueue.Admission{ClusterQueue: kueue.ClusterQueueReference(admission.ClusterQueue)}
	for _, podSet := range admission.PodSets {
		assignment := kueue.PodSetAssignment{
			Name: kueue.PodSetReference(podSet.Name), Count: new(podSet.Count),
			Flavors: map[corev1.ResourceName]kueue.ResourceFlavorReference{}, ResourceUsage: corev1.ResourceList{},
		}
		for _, grant := range podSet.Grants {
			resource := corev1.ResourceName(grant.Resource)
			assignment.Flavors[resource] = kueue.ResourceFlavorReference(grant.Flavor)
			assignment.ResourceUsage[resource] = quota.Quantity(grant.Resource, grant.PerPod*int64(podSet.Count))
		}
		converted.PodSetAssignments = append(converted.PodSetAssignments, assignment)
	}
	return converted
}
