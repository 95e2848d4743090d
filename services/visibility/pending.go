package visibility

import (
	"google.golang.org/protobuf/types/known/timestamppb"

	"usher.dev/usher/libs/quota"
	"usher.dev/usher/libs/scheduler"
	"usher.dev/usher/libs/state"
	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
)

func listClusterQueuePending(s *state.State, q query) (*visibilityv1.ListPendingWorkloadsResponse, *visibilityv1.Error) {
	cq, failed := findClusterQueue(s, q)
	if failed != nil {
		return nil, failed
	}
	return listPending(s, cq, nil, q), nil
}

func listLocalQueuePending(s *state.State, q query) (*visibilityv1.ListPendingWorkloadsResponse, *visibilityv1.Error) {
	lq, failed := findLocalQueue(s, q)
	if failed != nil {
		return nil, failed
	}
	return listPending(s, lq.ClusterQueue, lq, q), nil
}

// listPending returns a page of cq's line or, unless only is nil, of that
// LocalQueue's part in it. A position depends on the entry penalties of all who
// are ahead, so either way it walks cq's line as far as the page's last item.
func listPending(s *state.State, cq *state.ClusterQueue, only *state.LocalQueue, q query) *visibilityv1.ListPendingWorkloadsResponse {
	total := cq.Pending()
	if only != nil {
		total = only.Pending()
	}
	list := &visibilityv1.ListPendingWorkloadsResponse{Log: logPosition(s), Total: int32(total), Offset: int32(q.offset), Limit: int32(q.limit)}
	size := q.size(total)
	if size == 0 {
		return list
	}
	var inClusterQueue int32
	inLocalQueue := map[queueName]int32{}
	explainer := scheduler.NewExplainer(s)
	for w := range scheduler.Line(s, cq, s.Time) {
		queue := queueName{w.Object.Namespace, w.Fact.Demand.GetQueue()}
		onPage := inClusterQueue >= list.Offset
		if only != nil {
			onPage = queue == queueName{only.Namespace, only.Name} && inLocalQueue[queue] >= list.Offset
		}
		if onPage {
			item := describePending(s, explainer, w)
			item.ClusterQueue, item.PositionInClusterQueue, item.PositionInLocalQueue = cq.Name, inClusterQueue, inLocalQueue[queue]
			if list.Items = append(list.Items, item); len(list.Items) == size {
				break
			}
		}
		inClusterQueue++
		inLocalQueue[queue]++
	}
	return list
}

// queueName identifies a LocalQueue. Its name alone does not.
type queueName struct{ Namespace, Name string }

func describePending(s *state.State, explainer *scheduler.Explainer, w *state.Workload) *visibilityv1.PendingWorkload {
	out := &visibilityv1.PendingWorkload{
		Namespace:     w.Object.Namespace,
		Name:          w.Object.Name,
		Kind:          kindOf(s, w),
		Framework:     w.Fact.Framework,
		Uid:           w.Object.Uid,
		WorkloadName:  w.Fact.WorkloadName,
		LocalQueue:    w.Fact.Demand.GetQueue(),
		Priority:      w.Priority,
		CreationTime:  &timestamppb.Timestamp{Seconds: w.Fact.CreatedUnix},
		TotalRequests: map[string]string{},
		Reason:        state.ReasonPending,
		Message:       "The workload fits, and waits for admission's next decision",
	}
	if why := explainer.Explain(w); why != nil {
		out.Reason, out.Message = why.Reason, why.Message
	}
	totals := map[string]int64{}
	for i := range w.Fact.Demand.GetPodSets() {
		out.Pods += w.Pods(i)
		for _, request := range w.Requests(i) {
			totals[request.Resource] += request.Amount * int64(w.Pods(i))
		}
	}
	for resource, amount := range totals {
		out.TotalRequests[resource] = quota.Format(resource, amount)
	}
	return out
}
