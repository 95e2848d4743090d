package dashboard

import (
	"strings"

	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
)

const maxFoundQueues = 12

type searchPage struct {
	Text       string
	Queues     []foundQueue
	MoreQueues int32
	Workloads  table
	// Armada is unset unless some of its queues match.
	Armada *visibilityv1.ListArmadaQueuesResponse
	// Deleted is the panel that asks history.
	Deleted string
}

type foundQueue struct {
	Kind, Name, Link string
	Waiting, Running int32
}

func readSearch(v *visit) (*page, error) {
	p := &searchPage{Text: strings.TrimSpace(v.query.Get("q"))}
	found, err := v.api.SearchWorkloads(v.Context(), &visibilityv1.SearchWorkloadsRequest{Text: p.Text, Limit: workloadsPerPage, PageToken: v.query.Get("page")})
	if err != nil {
		return nil, err
	}
	p.Workloads = newTable(found.Items, found.Log.Time, nil)
	p.Workloads.Pager = v.query.tokenPager("Workloads", "page", found.NextPageToken)
	p.Deleted = "/panels/deleted" + v.query.With()
	if err := p.findArmadaQueues(v); err != nil {
		return nil, err
	}
	return &page{template: "search", Title: "Search", Body: p}, p.findQueues(v)
}

func (p *searchPage) findQueues(v *visit) error {
	cohorts, err := v.cohorts()
	if err != nil {
		return err
	}
	clusterQueues, err := all(func(token string) (*visibilityv1.ListClusterQueuesResponse, error) {
		return v.api.ListClusterQueues(v.Context(), &visibilityv1.ListClusterQueuesRequest{Limit: longestPage, PageToken: token})
	})
	if err != nil {
		return err
	}
	localQueues, err := v.localQueues()
	if err != nil {
		return err
	}
	for _, c := range cohorts {
		p.offer(foundQueue{"Cohort", c.Name, link("/", "cohort", c.Name), c.PendingWorkloads, c.ReservingWorkloads})
	}
	for _, cq := range clusterQueues {
		p.offer(foundQueue{"ClusterQueue", cq.Name, clusterQueueLink(cq.Name), cq.PendingWorkloads, cq.ReservingWorkloads})
	}
	for _, lq := range localQueues {
		p.offer(foundQueue{"LocalQueue", lq.Namespace + "/" + lq.Name, localQueueLink(lq.Namespace, lq.Name), lq.PendingWorkloads, lq.ReservingWorkloads})
	}
	return nil
}

func (p *searchPage) findArmadaQueues(v *visit) error {
	if v.system.Armada == nil || v.system.Armada.MustNameNamespace {
		return nil
	}
	found, err := v.api.ListArmadaQueues(v.Context(), &visibilityv1.ListArmadaQueuesRequest{Text: p.Text, Limit: maxFoundQueues})
	if found.GetTotal() > 0 {
		p.Armada = found
	}
	return err
}

func (p *searchPage) offer(queue foundQueue) {
	switch {
	case !strings.Contains(queue.Name, strings.ToLower(p.Text)):
	case len(p.Queues) < maxFoundQueues:
		p.Queues = append(p.Queues, queue)
	default:
		p.MoreQueues++
	}
}

type deletedPanel struct {
	*visibilityv1.SearchHistoryResponse
	Pager pager
}

// readDeleted gets the search page's whole query, so that its pager's links keep the rest.
func readDeleted(v *visit) (any, error) {
	found, err := v.api.SearchHistory(v.Context(), &visibilityv1.SearchHistoryRequest{
		Text: strings.TrimSpace(v.query.Get("q")), Limit: workloadsPerPage, PageToken: v.query.Get("deleted"),
	})
	return deletedPanel{found, v.query.tokenPager("Deleted workloads", "deleted", found.GetNextPageToken())}, err
}
