package visibility

import (
	"google.golang.org/protobuf/types/known/durationpb"

	"usher.dev/usher/libs/quota"
	"usher.dev/usher/libs/state"
	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
)

const (
	reasonReady  = "Ready"
	messageReady = "Can admit new workloads"
)

func listClusterQueues(s *state.State, q query) (*visibilityv1.ListClusterQueuesResponse, *visibilityv1.Error) {
	list := &visibilityv1.ListClusterQueuesResponse{Log: logPosition(s), Offset: int32(q.offset), Limit: int32(q.limit)}
	for cq := range s.ClusterQueues() {
		if list.Total >= list.Offset && len(list.Items) < q.limit {
			list.Items = append(list.Items, describeClusterQueue(s, cq))
		}
		list.Total++
	}
	return list, nil
}

func getClusterQueue(s *state.State, q query) (*visibilityv1.GetClusterQueueResponse, *visibilityv1.Error) {
	cq, failed := findClusterQueue(s, q)
	if failed != nil {
		return nil, failed
	}
	return &visibilityv1.GetClusterQueueResponse{Log: logPosition(s), ClusterQueue: describeClusterQueue(s, cq)}, nil
}

func findClusterQueue(s *state.State, q query) (*state.ClusterQueue, *visibilityv1.Error) {
	if cq := s.ClusterQueue(q.name); cq != nil {
		return cq, nil
	}
	return nil, notFound("ClusterQueue %.300q does not exist", q.name)
}

func findLocalQueue(s *state.State, q query) (*state.LocalQueue, *visibilityv1.Error) {
	if lq := s.LocalQueue(q.namespace, q.name); lq != nil && lq.Spec != nil {
		return lq, nil
	}
	return nil, notFound("LocalQueue %.300q does not exist in namespace %.300q", q.name, q.namespace)
}

func describeClusterQueue(s *state.State, cq *state.ClusterQueue) *visibilityv1.ClusterQueue {
	out := &visibilityv1.ClusterQueue{
		Name:               cq.Name,
		Cohort:             cq.Spec.Cohort,
		Active:             cq.Inactive == nil,
		Reason:             reasonReady,
		Message:            messageReady,
		QueueingStrategy:   "BestEffortFIFO",
		Warnings:           cq.Ignored(),
		Quotas:             describeQuotas(cq),
		PendingWorkloads:   int32(cq.Pending()),
		ReservingWorkloads: int32(cq.Reserving()),
	}
	if cq.Inactive != nil {
		out.Reason, out.Message = cq.Inactive.Reason, "Can't admit new workloads: "+cq.Inactive.Message
	}
	if cq.Spec.StrictFifo {
		out.QueueingStrategy = "StrictFIFO"
	}
	if cq.FairSharing {
		out.AdmissionFairSharing = &visibilityv1.AdmissionFairSharing{UsageHalfLife: durationpb.New(s.Aging.HalfLife)}
	}
	for lq := range cq.LocalQueues() {
		out.LocalQueues = append(out.LocalQueues, describeLocalQueue(s, lq))
	}
	return out
}

func describeQuotas(cq *state.ClusterQueue) []*visibilityv1.Quota {
	var quotas []*visibilityv1.Quota
	add := func(key quota.Key) {
		var borrowed int64
		if cq.Node.Parent != nil {
			borrowed = max(0, cq.Usage[key]-cq.Nominal[key])
		}
		quotas = append(quotas, &visibilityv1.Quota{
			Flavor:   key.Flavor,
			Resource: key.Resource,
			Nominal:  quota.Format(key.Resource, cq.Nominal[key]),
			Usage:    quota.Format(key.Resource, cq.Usage[key]),
			Borrowed: quota.Format(key.Resource, borrowed),
		})
	}
	for _, group := range cq.Spec.ResourceGroups {
		for _, flavor := range group.Flavors {
			for _, resource := range group.Resources {
				add(quota.Key{Flavor: flavor.Flavor, Resource: resource})
			}
		}
	}
	// Workloads keep what they hold when it is taken out of the definition.
	for _, key := range cq.Usage.Keys() {
		if _, defined := cq.Nominal[key]; !defined {
			add(key)
		}
	}
	return quotas
}

func describeLocalQueue(s *state.State, lq *state.LocalQueue) *visibilityv1.LocalQueue {
	cq := lq.ClusterQueue
	out := &visibilityv1.LocalQueue{
		Namespace:          lq.Namespace,
		Name:               lq.Name,
		ClusterQueue:       cq.Name,
		Weight:             lq.Spec.Weight,
		PendingWorkloads:   int32(lq.Pending()),
		ReservingWorkloads: int32(lq.Reserving()),
	}
	switch {
	case lq.Stopped():
		out.Reason, out.Message = "Stopped", "The LocalQueue is stopped, so its workloads are not in line"
	case cq.Spec == nil:
		out.Reason, out.Message = "ClusterQueueDoesNotExist", "ClusterQueue "+cq.Name+" doesn't exist"
	case cq.Inactive != nil:
		out.Reason, out.Message = "ClusterQueueIsInactive", "ClusterQueue "+cq.Name+" is inactive: "+cq.Inactive.Message
	default:
		out.Active, out.Reason, out.Message = true, reasonReady, messageReady
	}
	for _, key := range lq.Usage.Keys() {
		out.Usage = append(out.Usage, &visibilityv1.Usage{
			Flavor: key.Flavor, Resource: key.Resource, Usage: quota.Format(key.Resource, lq.Usage[key]),
		})
	}
	if cq.FairSharing {
		account := lq.Account.At(s.Time, s.Aging)
		out.FairShare = &visibilityv1.FairShare{Score: cq.Scale.Score(&account, lq.Spec.Weight)}
		for resource, consumed := range account.Consumed() {
			out.FairShare.Resources = append(out.FairShare.Resources, &visibilityv1.ResourceCost{
				Resource: resource, Consumed: consumed, Cost: cq.Scale.Cost(resource, consumed),
			})
		}
	}
	return out
}
