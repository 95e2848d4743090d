// Package scheduler decides which workloads start and which stop.
//
// # Invariants
//
//   - Decide is a pure function of a state and a time. It changes neither.
//   - No admission takes usage above quota, counting those earlier in the pass and
//     those that are still stopping.
//   - What a preemption frees is held for the preemptor, and no victim is needless:
//     without any one of them the preemptor would not fit as its policy requires.
//   - Preemption comes to rest. A workload preempts at most once between two changes
//     from outside Usher, so the policies cannot chase one another round a tree.
//   - A pass tries each shape of workload until the first that cannot start, so its
//     cost follows the number of shapes and decisions, not the number waiting. What a
//     later decision makes possible for a shape is left to the next pass.
//   - Nothing is decided while the cluster is Kueue's to schedule.
//   - Any prefix of a pass is a valid pass, so a caller may stop when a record is full.
package scheduler

import (
	"iter"
	"slices"
	"time"

	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Version rises whenever Decide may answer differently for the same state.
const Version = 1

// Decide yields what s calls for at now: stops, the starts that admission checks allow,
// the end of claims on stopped queues, and then each tree's admissions and preemptions.
//
// settled is zero, or the basis of a complete pass whose decisions, if it had any, s
// has folded. It only saves work: a tree that has not changed since then has nothing
// to decide.
func Decide(s *state.State, now time.Time, settled uint64) iter.Seq[*logv1.Event] {
	return new(Memo).Decide(s, now, settled)
}

// Memo saves a caller whose passes are cut short, so that settled stands still, from looking
// at the same full trees each time. It changes no decision. The zero value knows nothing.
type Memo struct {
	full map[*state.Tree]uint64 // when each had last changed
}

// Decide is the function of that name. Each call must be given the same State.
func (m *Memo) Decide(s *state.State, now time.Time, settled uint64) iter.Seq[*logv1.Event] {
	return func(yield func(*logv1.Event) bool) {
		if s.Synced == 0 {
			return // what runs in the cluster is not yet known
		}
		if s.Defers() {
			return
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
		for w := range s.Claimants() {
			if !admits(w.Queue()) && !yield(unclaimed(w)) {
				return
			}
		}
		if s.Policy.GetPodsReady().GetBlockAdmission() {
			if event := decideOne(s, now); event != nil {
				yield(event)
			}
			return
		}
		for tree := range s.Trees() {
			// A pass before the first sync looked at nothing, so a sync counts as a change.
			changed := max(tree.Changed(), s.Synced)
			if changed <= settled && !drifts(tree) || changed == m.full[tree] {
				continue
			}
			p := newPass(s, tree, now)
			if p.sift(); p.sieve.full() {
				m.noteFull(tree, changed)
				continue
			}
			for event := range p.decisions {
				if !yield(event) {
					return
				}
			}
		}
		m.full = nil
	}
}

func (m *Memo) noteFull(tree *state.Tree, changed uint64) {
	if m.full == nil {
		m.full = map[*state.Tree]uint64{}
	}
	m.full[tree] = changed
}

// drifts reports whether time alone can give a tree something to decide, by moving
// scores or waits so that another workload stands at a blocked head.
func drifts(tree *state.Tree) bool {
	return slices.ContainsFunc(tree.Queues, func(cq *state.ClusterQueue) bool {
		return cq.Reserves() || cq.Spec.StrictFifo && (cq.FairSharing || tree.UsageBased)
	})
}

// decideOne serves blockAdmission. It returns the first decision of the tree whose
// workload goes first, and no admission while pods are unready.
func decideOne(s *state.State, now time.Time) (best *logv1.Event) {
	blocked := s.Blocker() != nil
	subject := func(e *logv1.Event) *state.Workload {
		return s.Workload(e.GetAdmitted().GetUid() + e.GetPreempted().GetUid())
	}
	for tree := range s.Trees() {
		for event := range newPass(s, tree, now).decisions {
			if event.GetParked() != nil {
				continue
			}
			if event.GetUnclaimed() != nil {
				return event
			}
			if (!blocked || event.GetAdmitted() == nil) && (best == nil || state.Precedes(subject(event), subject(best))) {
				best = event
			}
			break
		}
	}
	return best
}
