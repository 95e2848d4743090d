package api

import (
	"context"
	"slices"

	"usher.dev/usher/libs/quota"
	"usher.dev/usher/libs/state"
	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
)

// ListCohorts implements the API. A tenant sees those above their ClusterQueues.
func (s *Service) ListCohorts(ctx context.Context, r *visibilityv1.ListCohortsRequest) (*visibilityv1.ListCohortsResponse, error) {
	return ask(ctx, s, r, func(v *view) (*visibilityv1.ListCohortsResponse, error) {
		p, err := newPager(r)
		if err != nil {
			return nil, err
		}
		seen := func(name string) bool {
			return v.scope.Everything || v.scope.AllQueues || slices.ContainsFunc(v.queuesUnder(name), v.seesQueue)
		}
		page, total, next := cut(p, filter(slices.Values(v.state.Cohorts()), seen), func(name string) key { return key{names: []string{name}} })
		return &visibilityv1.ListCohortsResponse{Log: v.position, Total: total, Items: each(page, v.describeCohort), NextPageToken: next}, nil
	})
}

func (v *view) queuesUnder(cohort string) []*state.ClusterQueue {
	tree, node := v.state.Cohort(cohort)
	return slices.DeleteFunc(slices.Clone(tree.Queues), func(cq *state.ClusterQueue) bool { return !cq.Node.Within(node) })
}

func (v *view) describeCohort(name string) *visibilityv1.Cohort {
	tree, node := v.state.Cohort(name)
	out := &visibilityv1.Cohort{Name: name, Weight: node.Weight, Standing: v.describeStanding(tree, node)}
	if node.Parent != nil {
		out.Parent = node.Parent.Name
	}
	for _, key := range node.Keys() {
		out.Quotas = append(out.Quotas, v.describeQuota(tree, node, key))
	}
	for _, cq := range v.queuesUnder(name) {
		out.ClusterQueues++
		out.PendingWorkloads += int32(cq.Pending())
		out.ReservingWorkloads += int32(cq.Reserving())
	}
	return out
}

func (v *view) describeStanding(tree *state.Tree, node *quota.Node) *visibilityv1.Standing {
	switch value, ranked := v.explainer.Standing(tree, node); {
	case !ranked:
		return nil
	case tree.UsageBased:
		return &visibilityv1.Standing{Basis: "PastUsage", Value: value}
	default:
		return &visibilityv1.Standing{Basis: "PresentShare", Value: value}
	}
}
