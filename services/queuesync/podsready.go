package queuesync

import (
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// setPodsReady keeps the condition of a job's Workload. One that stands alone gets it
// from its owner.
func setPodsReady(w *kueue.Workload, p *plan) {
	const ready = "All its pods are ready or have succeeded"
	switch was := meta.FindStatusCondition(w.Status.Conditions, kueue.WorkloadPodsReady); {
	case p.policy.GetPodsReady() == nil:
		meta.RemoveStatusCondition(&w.Status.Conditions, kueue.WorkloadPodsReady)
	case len(w.Status.Conditions) == 0:
		// It is about to be admitted, and this alone is not worth a write.
	case p.admission == nil || p.stop != nil || p.readyChanged.IsZero():
		setWaitingForPods(w)
	case !p.ready:
		setCondition(w, kueue.WorkloadPodsReady, false, kueue.WorkloadWaitForRecovery, "Some of its pods are no longer ready", p.readyChanged)
	case was != nil && (was.Reason == kueue.WorkloadWaitForRecovery || was.Reason == kueue.WorkloadRecovered):
		setCondition(w, kueue.WorkloadPodsReady, true, kueue.WorkloadRecovered, ready, p.readyChanged)
	default:
		setCondition(w, kueue.WorkloadPodsReady, true, kueue.WorkloadStarted, ready, p.readyChanged)
	}
}

// resetPodsReady takes back what was said of the pods of an earlier admission.
func resetPodsReady(w *kueue.Workload) {
	if c := meta.FindStatusCondition(w.Status.Conditions, kueue.WorkloadPodsReady); c != nil && c.Reason != kueue.WorkloadWaitForStart ||
		meta.IsStatusConditionTrue(w.Status.Conditions, kueue.WorkloadPodsReady) {
		setWaitingForPods(w)
	}
}

func setWaitingForPods(w *kueue.Workload) {
	setCondition(w, kueue.WorkloadPodsReady, false, kueue.WorkloadWaitForStart, "Its pods have yet to become ready", time.Time{})
}

// setShortfall says which pods a running group lacks.
func setShortfall(w *kueue.Workload, shortfall string) {
	if shortfall != "" {
		setCondition(w, kueue.WorkloadWaitingForReplacementPods, true, "PodsFailed", shortfall, time.Time{})
	} else if meta.FindStatusCondition(w.Status.Conditions, kueue.WorkloadWaitingForReplacementPods) != nil {
		setCondition(w, kueue.WorkloadWaitingForReplacementPods, false, kueue.WorkloadPodsReady, "No pods need replacement", time.Time{})
	}
}
