package scheduler

import "usher.dev/usher/libs/state"

// Typical reports whether nothing but its shape bears on what a waiting workload lacks. If one that is typical
// has the obstacle NeverFits or InsufficientQuota, all with that shape's key in its ClusterQueue have its Diagnosis.
func (e *Explainer) Typical(w *state.Workload) bool {
	cq := w.Queue().ClusterQueue
	if !admits(w.Queue()) || cq.Tree == nil || w.Claim != nil {
		return false
	}
	p := e.passOf(cq.Tree)
	return !preempts(cq) || !p.shields && !p.spent(w)
}
