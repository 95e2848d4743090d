package queuesync

import (
	"cmp"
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
	if p.stop != nil {
		setEvicted(w, p)
	}
	switch {
	case p.admission == nil:
		if setWaiting(w, p); p.stop != nil {
			setRequeued(w, p.stop.Cause, p.requeued)
		}
	case p.stop == nil:
		setReserved(w, p)
		endEviction(w, p.reservedAt)
	default:
		setReserved(w, p)
	}
	setHistory(w, p)
	if p.fact.Framework != "" { // otherwise its owner reports these
		setPodsReady(w, p)
		setShortfall(w, p.fact.PodGroup.GetShortfall())
		w.Status.ReclaimablePods = nil
		for i, pods := range p.fact.Reclaimable {
			w.Status.ReclaimablePods = append(w.Status.ReclaimablePods, kueue.ReclaimablePod{Name: kueue.PodSetReference(p.fact.Demand.PodSets[i].Name), Count: pods})
		}
	}
}

// unsatisfiedChecks is Kueue's reason for a reservation that is not yet admitted.
const unsatisfiedChecks = "UnsatisfiedChecks"

func setReserved(w *kueue.Workload, p *plan) {
	shown := showsAdmission(w, p.admission)
	if !shown {
		// In this very write, or they would be read as speaking of this reservation.
		resetChecks(w)
		resetPodsReady(w)
	}
	listChecks(w, p)
	switch {
	case !p.awaitsChecks:
		setAdmitted(w, p.admission, p.reservedAt, p.admittedAt)
	case shown && meta.IsStatusConditionTrue(w.Status.Conditions, kueue.WorkloadAdmitted):
		// Being cleared raises no epoch, so this is all that fences a replica that is behind.
	default:
		setQuotaReserved(w, p.admission, p.reservedAt)
		setCondition(w, kueue.WorkloadAdmitted, false, unsatisfiedChecks, "Not all of its admission checks are ready", p.reservedAt)
	}
}

func setAdmitted(w *kueue.Workload, admission *logv1.Admission, reservedAt, admittedAt time.Time) {
	setQuotaReserved(w, admission, reservedAt)
	setCondition(w, kueue.WorkloadAdmitted, true, kueue.WorkloadAdmitted, "The workload is admitted", admittedAt)
}

func setQuotaReserved(w *kueue.Workload, admission *logv1.Admission, at time.Time) {
	if !showsAdmission(w, admission) {
		w.Status.Admission = toAdmission(admission)
	}
	w.Status.ResourceRequests = nil
	setCondition(w, kueue.WorkloadQuotaReserved, true, kueue.WorkloadQuotaReserved, "Quota reserved in ClusterQueue "+admission.ClusterQueue, at)
}

func setWaiting(w *kueue.Workload, p *plan) {
	why := p.why
	if why == nil && meta.IsStatusConditionTrue(w.Status.Conditions, kueue.WorkloadQuotaReserved) {
		why = &state.Cause{Reason: state.ReasonPending, Message: "The workload has given back its quota"}
	}
	closeChecks(w)
	w.Status.Admission = nil
	if meta.FindStatusCondition(w.Status.Conditions, kueue.WorkloadAdmitted) != nil {
		setCondition(w, kueue.WorkloadAdmitted, false, "NoReservation", "The workload has no reservation", time.Time{})
	}
	if why == nil {
		return // it is about to be admitted
	}
	setCondition(w, kueue.WorkloadQuotaReserved, false, why.Reason, why.Message, time.Time{})
	w.Status.ResourceRequests = nil
	for i, podSet := range p.fact.Demand.PodSets {
		total := corev1.ResourceList{}
		for _, request := range p.requests[i] {
			total[corev1.ResourceName(request.Resource)] = quota.Quantity(request.Resource, request.Amount*int64(podSet.Count))
		}
		w.Status.ResourceRequests = append(w.Status.ResourceRequests, kueue.PodSetRequest{Name: kueue.PodSetReference(podSet.Name), Resources: total})
	}
}

func setFinished(w *kueue.Workload, reason, message string) {
	setCondition(w, kueue.WorkloadFinished, true, reason, message, time.Time{})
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
	if shown == nil || admission == nil || shown.LocalQueue != admission.LocalQueue {
		return false
	}
	byName := func(admission *logv1.Admission) *kueue.Admission { // Kueue may have had them in another order
		converted := toAdmission(admission)
		slices.SortFunc(converted.PodSetAssignments, func(a, b kueue.PodSetAssignment) int { return cmp.Compare(a.Name, b.Name) })
		return converted
	}
	return equality.Semantic.DeepEqual(byName(shown), byName(admission))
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
