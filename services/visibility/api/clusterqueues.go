package api

import (
	"cmp"
	"context"
	"slices"

	"google.golang.org/protobuf/types/known/durationpb"

	"usher.dev/usher/libs/quota"
	"usher.dev/usher/libs/state"
	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
)

const (
	reasonReady  = "Ready"
	messageReady = "Can admit new workloads"
	// maxNamedQueues is how many LocalQueues a ClusterQueue's answer names.
	maxNamedQueues = 50
)

// ListClusterQueues implements the API.
func (s *Service) ListClusterQueues(ctx context.Context, r *visibilityv1.ListClusterQueuesRequest) (*visibilityv1.ListClusterQueuesResponse, error) {
	return ask(ctx, s, r, func(v *view) (*visibilityv1.ListClusterQueuesResponse, error) {
		p, err := newPager(r)
		if err != nil {
			return nil, err
		}
		_, cohort := v.state.Cohort(r.Cohort)
		if r.Cohort != "" && cohort == nil && (v.scope.Everything || v.scope.AllQueues) {
			return nil, notFound("cohort %q does not exist, or its ancestors form a cycle", r.Cohort)
		}
		wanted := func(cq *state.ClusterQueue) bool {
			return (r.Cohort == "" || cohort != nil && cq.Node.Within(cohort)) && (r.Namespace == "" || isFedFrom(cq, r.Namespace)) && v.seesQueue(cq)
		}
		page, total, next := cut(p, filter(v.state.ClusterQueues(), wanted), func(cq *state.ClusterQueue) key { return key{names: []string{cq.Name}} })
		return &visibilityv1.ListClusterQueuesResponse{Log: v.position, Total: total, Items: each(page, v.describeClusterQueue), NextPageToken: next}, nil
	})
}

func isFedFrom(cq *state.ClusterQueue, namespace string) bool {
	for lq := range cq.LocalQueues() {
		if lq.Namespace == namespace {
			return true
		}
	}
	return false
}

// GetClusterQueue implements the API.
func (s *Service) GetClusterQueue(ctx context.Context, r *visibilityv1.GetClusterQueueRequest) (*visibilityv1.GetClusterQueueResponse, error) {
	return ask(ctx, s, r, func(v *view) (*visibilityv1.GetClusterQueueResponse, error) {
		cq, err := v.findClusterQueue(r.Name)
		if err != nil {
			return nil, err
		}
		return &visibilityv1.GetClusterQueueResponse{Log: v.position, ClusterQueue: v.describeClusterQueue(cq)}, nil
	})
}

func (v *view) describeClusterQueue(cq *state.ClusterQueue) *visibilityv1.ClusterQueue {
	out := &visibilityv1.ClusterQueue{
		Name:               cq.Name,
		Cohort:             cq.Spec.Cohort,
		Active:             cq.Inactive == nil,
		Reason:             reasonReady,
		Message:            messageReady,
		QueueingStrategy:   "BestEffortFIFO",
		Warnings:           cq.Ignored(),
		PendingWorkloads:   int32(cq.Pending()),
		ReservingWorkloads: int32(cq.Reserving()),
		Weight:             cq.Node.Weight,
		Standing:           v.describeStanding(cq.Tree, cq.Node),
	}
	if cq.Inactive != nil {
		out.Reason, out.Message = cq.Inactive.Reason, "Can't admit new workloads: "+cq.Inactive.Message
	}
	if cq.Spec.StrictFifo {
		out.QueueingStrategy = "StrictFIFO"
	}
	if cq.FairSharing {
		out.AdmissionFairSharing = &visibilityv1.AdmissionFairSharing{UsageHalfLife: durationpb.New(v.state.Aging.HalfLife)}
	}
	for _, key := range quotaKeys(cq) {
		out.Quotas = append(out.Quotas, v.describeQuota(cq.Tree, cq.Node, key))
	}
	out.LocalQueues, out.Others = v.describeTenants(cq)
	return out
}

func quotaKeys(cq *state.ClusterQueue) (keys []quota.Key) {
	for _, group := range cq.Spec.ResourceGroups {
		for _, flavor := range group.Flavors {
			for _, resource := range group.Resources {
				keys = append(keys, quota.Key{Flavor: flavor.Flavor, Resource: resource})
			}
		}
	}
	// Workloads keep what they hold when it is taken out of the definition.
	for _, key := range cq.Usage.Keys() {
		if _, defined := cq.Nominal[key]; !defined {
			keys = append(keys, key)
		}
	}
	return keys
}

func (v *view) describeQuota(tree *state.Tree, node *quota.Node, key quota.Key) *visibilityv1.Quota {
	usage := v.explainer.Usage(tree)
	nominal, used, borrowed := node.Quota(key), usage.Of(node, key), int64(0)
	if node.Parent != nil {
		borrowed = max(0, used-nominal)
	}
	return &visibilityv1.Quota{
		Flavor:    key.Flavor,
		Resource:  key.Resource,
		Nominal:   quota.Format(key.Resource, nominal),
		Usage:     quota.Format(key.Resource, used),
		Borrowed:  quota.Format(key.Resource, borrowed),
		Available: quota.Format(key.Resource, usage.Available(node, key)),
	}
}

// describeTenants names the LocalQueues that the caller may see, and counts the rest.
func (v *view) describeTenants(cq *state.ClusterQueue) (named []*visibilityv1.LocalQueue, others *visibilityv1.OtherQueues) {
	seen := slices.Collect(filter(cq.LocalQueues(), func(lq *state.LocalQueue) bool { return v.scope.Sees(lq.Namespace) }))
	slices.SortStableFunc(seen, func(a, b *state.LocalQueue) int {
		return cmp.Compare(b.Pending()+b.Reserving(), a.Pending()+a.Reserving())
	})
	seen = seen[:min(len(seen), maxNamedQueues)]

	others, usage := &visibilityv1.OtherQueues{}, quota.Amounts{}
	for lq := range cq.LocalQueues() {
		if slices.Contains(seen, lq) {
			named = append(named, v.describeLocalQueue(lq))
			continue
		}
		others.LocalQueues++
		others.PendingWorkloads += int32(lq.Pending())
		others.ReservingWorkloads += int32(lq.Reserving())
		for key, amount := range lq.Usage {
			usage[key] += amount
		}
	}
	if others.Usage = describeUsage(usage); others.LocalQueues == 0 {
		return named, nil
	}
	return named, others
}
