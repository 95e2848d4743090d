package api

import (
	"context"

	"usher.dev/usher/libs/state"
	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
)

// ListRunningWorkloads implements the API.
func (s *Service) ListRunningWorkloads(ctx context.Context, r *visibilityv1.ListRunningWorkloadsRequest) (*visibilityv1.ListRunningWorkloadsResponse, error) {
	return ask(ctx, s, r, func(v *view) (*visibilityv1.ListRunningWorkloadsResponse, error) {
		p, err := newPager(r)
		if err != nil {
			return nil, err
		}
		wanted, err := v.selectWorkloads(r)
		if err != nil {
			return nil, err
		}
		page, total, next := cut(p, wanted.holders, func(w *state.Workload) key {
			return key{[]string{pathOf(w.Reservation.LocalQueue)}, w.Rank().Arrival}
		})
		return &visibilityv1.ListRunningWorkloadsResponse{Log: v.position, Total: total, Items: each(page, v.describeWorkload), NextPageToken: next}, nil
	})
}

// holders looks in every LocalQueue, since one that was deleted or moved may still
// hold quota in the ClusterQueue that it left.
func (s selection) holders(yield func(*state.Workload) bool) {
	for lq := range filter(s.state.LocalQueues(), s.hasQueue) {
		for w := range s.budget.Scan(lq.Holders()) {
			if matches(s.clusterQueue, w.Reservation.ClusterQueue.Name) && s.hasWorkload(w) && !yield(w) {
				return
			}
		}
	}
}
