package state

import logv1 "usher.dev/usher/proto/usher/log/v1"

// Changed is the last record that could alter what the tree admits.
func (t *Tree) Changed() uint64 { return t.latest(func(cq *ClusterQueue) uint64 { return cq.Changed }) }

// Stirred is the last record in which one of its workloads came, changed, ended or lost its
// quota, or one of its queues was redefined. What preemptions bring about does not count.
func (t *Tree) Stirred() uint64 { return t.latest(func(cq *ClusterQueue) uint64 { return cq.stirred }) }

// Freed is the last record that could give victims to a workload which had none, other
// than by an admission.
func (t *Tree) Freed() uint64 { return t.latest(func(cq *ClusterQueue) uint64 { return cq.freed }) }

func (t *Tree) latest(mark func(*ClusterQueue) uint64) (sequence uint64) {
	for _, cq := range t.Queues {
		sequence = max(sequence, mark(cq))
	}
	return sequence
}

// InLineBefore reports whether a waiting workload has stood as it is since before that record.
func (w *Workload) InLineBefore(sequence uint64) bool { return w.revision < sequence }

// ParkedSince reports whether a waiting workload was parked as it is, no earlier than that record.
func (w *Workload) ParkedSince(sequence uint64) bool {
	return max(w.revision, sequence) <= w.Queue().ClusterQueue.parked
}

func (s *State) park(d *logv1.Parked, basis uint64) bool {
	cq := s.ClusterQueue(d.ClusterQueue)
	if cq == nil || basis <= cq.parked || s.voided {
		return false
	}
	cq.parked, cq.Changed = basis, s.Sequence
	return true
}

// clusterQueue is the one whose quota w holds or waits for, or nil.
func (w *Workload) clusterQueue() *ClusterQueue {
	switch {
	case w.Reservation != nil:
		return w.Reservation.ClusterQueue
	case w.Waiting():
		return w.Queue().ClusterQueue
	}
	return nil
}

func (s *State) stir(w *Workload) {
	if cq := w.clusterQueue(); cq != nil {
		cq.stirred, cq.Changed = s.Sequence, s.Sequence
	}
}

func (s *State) free(w *Workload) {
	if cq := w.clusterQueue(); cq != nil {
		cq.freed, cq.Changed = s.Sequence, s.Sequence
	}
}
