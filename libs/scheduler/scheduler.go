// Package scheduler decides which workloads start and which stop.
//
// # Invariants
//
//   - Decide is a pure function of a state and a time. It changes neither.
//   - No admission takes usage above quota, counting those earlier in the pass.
//   - One pass admits all that its queues' strategies allow. It tries each shape of
//     workload until the first that does not fit, so its cost follows the number of
//     shapes and admissions, not the number waiting. A shape that was passed over is
//     not tried again in that pass. Should a later admission steer it to flavors
//     where it fits, the next pass admits it.
//   - Any prefix of a pass is a valid pass, so a caller may stop when a record is full.
package scheduler

import (
	"iter"
	"maps"
	"time"

	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Version rises whenever Decide may answer differently for the same state.
const Version = 1

// Decide yields the stops and then the admissions that s calls for at now.
//
// settled is zero, or the basis of a complete pass whose decisions, if it had any, s
// has folded. It only saves work: a ClusterQueue that has not changed since then
// has nothing to admit.
func Decide(s *state.State, now time.Time, settled uint64) iter.Seq[*logv1.Event] {
	return func(yield func(*logv1.Event) bool) {
		if s.Synced == 0 {
			return // what runs in the cluster is not yet known
		}
		for w := range s.Unjustified() {
			evicted := &logv1.Evicted{Uid: w.Object.Uid, Epoch: w.Epoch + 1, Reason: w.StopCause.Reason, Message: w.StopCause.Message}
			if !yield(&logv1.Event{Kind: &logv1.Event_Evicted{Evicted: evicted}}) {
				return
			}
		}
		for w := range s.Checked() {
			cleared := &logv1.Cleared{Uid: w.Object.Uid, Epoch: w.Epoch}
			for _, verdict := range s.Verdicts(w) {
				cleared.Updates = append(cleared.Updates, verdict.Updates...)
			}
			if !yield(&logv1.Event{Kind: &logv1.Event_Cleared{Cleared: cleared}}) {
				return
			}
		}
		for cq := range s.ClusterQueues() {
			// Scores move with time alone, and can bring a head that fits to the front.
			drifts := cq.FairSharing && cq.Spec.StrictFifo
			// A pass before the first sync looked at nothing, so a sync counts as a change.
			if cq.Inactive != nil || max(cq.Changed, s.Synced) <= settled && !drifts {
				continue
			}
			for admitted := range admit(s, cq, now) {
				if !yield(&logv1.Event{Kind: &logv1.Event_Admitted{Admitted: admitted}}) {
					return
				}
			}
		}
	}
}

// admit walks one ClusterQueue's line, and yields an admission for each head that fits.
func admit(s *state.State, cq *state.ClusterQueue, now time.Time) iter.Seq[*logv1.Admitted] {
	return func(yield func(*logv1.Admitted) bool) {
		usage := maps.Clone(cq.Usage)
		tooLarge := map[string]bool{} // by shape, so that one failure serves every tenant
		for line := newLine(s, cq, now); !line.empty(); {
			tenant, shape, w := line.head()
			if !tenant.queue.Selected {
				return // these come last, and never block others
			}
			var admission *logv1.Admission
			if !tooLarge[shape.Key] {
				admission = assign(s, cq, usage, w, nil)
			}
			if admission == nil {
				if cq.Spec.StrictFifo {
					return
				}
				tooLarge[shape.Key] = true
				line.skipShape()
				continue
			}
			for _, podSet := range admission.PodSets {
				usage.Add(podSet.Grants, podSet.Count)
			}
			admitted := &logv1.Admitted{Uid: w.Object.Uid, Epoch: w.Epoch + 1, Admission: admission, Priority: w.Priority, AwaitsChecks: len(cq.Checks(admission)) > 0}
			if cq.FairSharing {
				admitted.Score = new(tenant.score)
			}
			if !yield(admitted) {
				return
			}
			line.take()
		}
	}
}
