package scheduler

import "usher.dev/usher/libs/state"

// AllInFront is Line with a pass's own arithmetic to its end.
func AllInFront(s *state.State, cq *state.ClusterQueue) []*state.Workload {
	return newLineup(s, cq, s.Time, nil, cq.Pending()).front
}
