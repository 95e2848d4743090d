package timeline

import (
	"iter"

	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Changed yields once each workload that a record changed or removed, with the decision that
// admitted it or let it preempt, if there is one.
func Changed(s *state.State, effects state.Effects) iter.Seq2[*state.Workload, *logv1.Event] {
	return func(yield func(*state.Workload, *logv1.Event) bool) {
		// A decision revises its workload, which voids any other about it in the record.
		decisions := map[string]*logv1.Event{}
		for _, d := range effects.Decisions {
			if admitted := d.GetAdmitted(); admitted != nil {
				decisions[admitted.Uid] = d
			} else if preempted := d.GetPreempted(); preempted != nil {
				decisions[preempted.Uid] = d
			}
		}
		seen := map[string]bool{}
		for _, w := range effects.Workloads {
			uid := w.Object.Uid
			if seen[uid] {
				continue
			}
			seen[uid] = true
			if current := s.Workload(uid); current != nil {
				w = current // it may have left and come back
			}
			if !yield(w, decisions[uid]) {
				return
			}
		}
	}
}
