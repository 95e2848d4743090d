package queuesync

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/frameworks"
)

// listChecks gives each check that applies an entry, and keeps what its controller wrote there.
func listChecks(w *kueue.Workload, p *plan) {
	var entries []kueue.AdmissionCheckState
	for _, entry := range w.Status.AdmissionChecks {
		if slices.Contains(p.checks, string(entry.Name)) {
			entries = append(entries, entry)
		}
	}
	for _, name := range p.checks {
		listed := slices.ContainsFunc(entries, func(entry kueue.AdmissionCheckState) bool { return string(entry.Name) == name })
		// One that awaits more checks than fit could never start. It is left to the API server to say so.
		if !listed && (p.awaitsChecks || len(entries) < frameworks.MaxChecks) {
			entries = append(entries, kueue.AdmissionCheckState{
				Name: kueue.AdmissionCheckReference(name), State: kueue.CheckStatePending, LastTransitionTime: metav1.Now(),
			})
		}
	}
	w.Status.AdmissionChecks = entries
}

// closeChecks is for a write that shows an eviction or takes an admission away. Only the
// first acts, so that a controller which answers again while the pods end is not fought.
func closeChecks(w *kueue.Workload) {
	if w.Status.Admission == nil || meta.IsStatusConditionTrue(w.Status.Conditions, kueue.WorkloadEvicted) {
		return
	}
	for i := range w.Status.AdmissionChecks {
		switch entry := &w.Status.AdmissionChecks[i]; entry.State {
		case kueue.CheckStateRetry:
			entry.RetryCount = new(ptr.Deref(entry.RetryCount, 0) + 1)
		case kueue.CheckStateReady, kueue.CheckStateRejected:
			entry.RetryCount = nil // it counts retries in a row
		}
	}
	resetChecks(w)
}

// resetChecks takes back all that was said of an earlier reservation.
func resetChecks(w *kueue.Workload) {
	for i := range w.Status.AdmissionChecks {
		entry := &w.Status.AdmissionChecks[i]
		if entry.State != kueue.CheckStatePending {
			entry.Message = "It was " + string(entry.State) + " for an earlier reservation"
			entry.State, entry.LastTransitionTime = kueue.CheckStatePending, metav1.Now()
		}
		entry.RequeueAfterSeconds, entry.PodSetUpdates = nil, nil
	}
}
