package api

import (
	"context"
	"slices"

	"usher.dev/usher/libs/state"
	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
)

// ListLocalQueues implements the API.
func (s *Service) ListLocalQueues(ctx context.Context, r *visibilityv1.ListLocalQueuesRequest) (*visibilityv1.ListLocalQueuesResponse, error) {
	return ask(ctx, s, r, func(v *view) (*visibilityv1.ListLocalQueuesResponse, error) {
		p, err := newPager(r)
		if err != nil {
			return nil, err
		}
		wanted := selection{view: v, namespace: r.Namespace, clusterQueue: r.ClusterQueue}
		if err := wanted.check(); err != nil {
			return nil, err
		}
		page, total, next := cut(p, filter(wanted.localQueues(), inUse), func(lq *state.LocalQueue) key { return key{names: []string{pathOf(lq)}} })
		return &visibilityv1.ListLocalQueuesResponse{Log: v.position, Total: total, Items: each(page, v.describeLocalQueue), NextPageToken: next}, nil
	})
}

// GetLocalQueue implements the API.
func (s *Service) GetLocalQueue(ctx context.Context, r *visibilityv1.GetLocalQueueRequest) (*visibilityv1.GetLocalQueueResponse, error) {
	return ask(ctx, s, r, func(v *view) (*visibilityv1.GetLocalQueueResponse, error) {
		lq, err := v.findLocalQueue(r.Namespace, r.Name)
		if err != nil {
			return nil, err
		}
		return &visibilityv1.GetLocalQueueResponse{Log: v.position, LocalQueue: v.describeLocalQueue(lq)}, nil
	})
}

// pathOf is what the state sorts LocalQueues by.
func pathOf(lq *state.LocalQueue) string { return lq.Namespace + "/" + lq.Name }

func (v *view) describeLocalQueue(lq *state.LocalQueue) *visibilityv1.LocalQueue {
	out := &visibilityv1.LocalQueue{
		Namespace:          lq.Namespace,
		Name:               lq.Name,
		ClusterQueue:       lq.Spec.GetClusterQueue(),
		Weight:             lq.Spec.GetWeight(),
		PendingWorkloads:   int32(lq.Pending()),
		ReservingWorkloads: int32(lq.Reserving()),
		Usage:              describeUsage(lq.Usage),
		FairShare:          v.describeFairShare(lq),
	}
	switch cq := lq.ClusterQueue; {
	case lq.Spec == nil:
		out.Reason, out.Message = "DoesNotExist", "Workloads name this LocalQueue, which doesn't exist"
	case lq.Stopped():
		out.Reason, out.Message = "Stopped", "The LocalQueue is stopped, so its workloads are not in line"
	case cq.Spec == nil:
		out.Reason, out.Message = "ClusterQueueDoesNotExist", "ClusterQueue "+cq.Name+" doesn't exist"
	case cq.Inactive != nil:
		out.Reason, out.Message = "ClusterQueueIsInactive", "ClusterQueue "+cq.Name+" is inactive: "+cq.Inactive.Message
	case !lq.Selected:
		out.Reason, out.Message = "NamespaceNotSelected", "The namespaceSelector of ClusterQueue "+cq.Name+" doesn't match this namespace"
	default:
		out.Active, out.Reason, out.Message = true, reasonReady, messageReady
	}
	return out
}

func (v *view) describeFairShare(lq *state.LocalQueue) *visibilityv1.FairShare {
	cq := lq.ClusterQueue
	if cq == nil || !cq.FairSharing {
		return nil
	}
	if v.scores[cq] == nil {
		v.scores[cq] = each(slices.Collect(cq.LocalQueues()), v.score)
		slices.Sort(v.scores[cq])
	}
	score := v.score(lq)
	lower, _ := slices.BinarySearch(v.scores[cq], score)
	out := &visibilityv1.FairShare{Score: score, Rank: int32(lower + 1), Ranked: int32(len(v.scores[cq]))}
	account := lq.Account.At(v.state.Time, v.state.Aging)
	for resource, consumed := range account.Consumed() {
		out.Resources = append(out.Resources, &visibilityv1.ResourceCost{Resource: resource, Consumed: consumed, Cost: cq.Scale.Cost(resource, consumed)})
	}
	return out
}

func (v *view) score(lq *state.LocalQueue) float64 {
	account := lq.Account.At(v.state.Time, v.state.Aging)
	return lq.ClusterQueue.Scale.Score(&account, lq.Spec.Weight)
}
