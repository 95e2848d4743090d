package dashboard

import (
	"slices"

	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
)

// How much the overview shows.
const (
	queuesPerPage = 40
	maxStrays     = 8
)

type overview struct {
	// Cohort, if set, is the only one shown.
	Cohort string
	Trees  []*branch
	// Alone is the ClusterQueues that are in no cohort.
	Alone []*board
	Pager pager
	// Lists is set if there is just one ClusterQueue, which leaves room for its workloads.
	Lists *lists

	ClusterQueues, LocalQueues, Waiting, Running int32
	// Strays have workloads that reach no ClusterQueue. Without a notice, a mistyped name would make a job vanish.
	Strays           []*visibilityv1.LocalQueue
	MoreStrays       int32
	BrokenFrameworks int32
	Synced           bool
	AllNamespaces    bool
	// Armada is unset for those who do not use it.
	Armada *visibilityv1.ArmadaStatus
}

// branch is a cohort and what is below it.
type branch struct {
	*visibilityv1.Cohort
	Flavors  []flavor
	Queues   []*board
	Branches []*branch
}

func readOverview(v *visit) (*page, error) {
	o := &overview{Cohort: v.query.Get("cohort"), Synced: v.system.HeartbeatTime != nil, AllNamespaces: v.system.Caller.AllNamespaces, Armada: v.system.Armada}
	queues, err := v.api.ListClusterQueues(v.Context(), &visibilityv1.ListClusterQueuesRequest{
		Cohort: o.Cohort, Limit: queuesPerPage, PageToken: v.query.Get("page"),
	})
	if err != nil {
		return nil, err
	}
	cohorts, err := v.cohorts()
	if err != nil {
		return nil, err
	}
	localQueues, err := v.localQueues()
	if err != nil {
		return nil, err
	}
	frameworks, err := v.api.ListFrameworks(v.Context(), &visibilityv1.ListFrameworksRequest{})
	if err != nil {
		return nil, err
	}
	o.plant(cohorts, queues.Items)
	o.tally(localQueues)
	o.ClusterQueues, o.Pager = queues.Total, v.query.tokenPager("ClusterQueues", "page", queues.NextPageToken)
	if queues.Total == 1 && len(queues.Items) == 1 && o.Cohort == "" {
		only := queues.Items[0]
		if o.Lists, err = readLists(v, only.Name, queueName{}, newPalette(only.LocalQueues...)); err != nil {
			return nil, err
		}
	}
	for _, f := range frameworks.Items {
		if tone(f.State) == "bad" {
			o.BrokenFrameworks++
		}
	}
	return &page{template: "overview", Title: "Overview", Section: "overview", Body: o}, nil
}

// plant arranges the ClusterQueues under their cohorts.
func (o *overview) plant(cohorts []*visibilityv1.Cohort, queues []*visibilityv1.ClusterQueue) {
	branches := map[string]*branch{}
	for _, c := range cohorts {
		branches[c.Name] = &branch{Cohort: c, Flavors: flavorsOf(c.Quotas, nil)}
	}
	for _, cq := range queues {
		if b := branches[cq.Cohort]; b != nil {
			b.Queues = append(b.Queues, newBoard(cq))
		} else {
			o.Alone = append(o.Alone, newBoard(cq))
		}
	}
	for _, c := range cohorts {
		switch parent := branches[c.Parent]; {
		case c.Name == o.Cohort, o.Cohort == "" && parent == nil:
			o.Trees = append(o.Trees, branches[c.Name])
		case parent != nil:
			parent.Branches = append(parent.Branches, branches[c.Name])
		}
	}
	o.Trees = prune(o.Trees)
}

// prune drops the cohorts whose ClusterQueues are all on other pages.
func prune(branches []*branch) []*branch {
	return slices.DeleteFunc(branches, func(b *branch) bool {
		b.Branches = prune(b.Branches)
		return b.ClusterQueues > 0 && len(b.Queues)+len(b.Branches) == 0
	})
}

func (o *overview) tally(queues []*visibilityv1.LocalQueue) {
	for _, lq := range queues {
		o.Waiting += lq.PendingWorkloads
		o.Running += lq.ReservingWorkloads
		if lq.Reason != "DoesNotExist" {
			o.LocalQueues++
		}
		switch {
		case lq.PendingWorkloads == 0, lq.Reason != "DoesNotExist" && lq.Reason != "ClusterQueueDoesNotExist":
		case len(o.Strays) < maxStrays:
			o.Strays = append(o.Strays, lq)
		default:
			o.MoreStrays++
		}
	}
}
