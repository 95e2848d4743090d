package query

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
)

// queueFilter is the flags that `queues` and `shares` choose by.
type queueFilter struct{ clusterQueue, cohort string }

func (f *queueFilter) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVarP(&f.clusterQueue, "clusterqueue", "c", "", "only the ClusterQueue of this `name`")
	cmd.Flags().StringVar(&f.cohort, "cohort", "", "only the ClusterQueues in the cohort of this `name`, or below it")
}

// queues is some ClusterQueues, and the LocalQueues that feed them.
type queues struct {
	log     *visibilityv1.LogPosition
	cluster []*visibilityv1.ClusterQueue
	local   []*visibilityv1.LocalQueue
}

func queuesCommand() *cobra.Command {
	var s session
	var filter queueFilter
	cmd := &cobra.Command{
		Use:   "queues",
		Short: "List the queues, with their quota and how much of it is free",
		Long: `List the ClusterQueues with their quota, and then the LocalQueues that jobs are sent to.

FREE is how much more a ClusterQueue could take now, with what it may borrow.`,
		Example: `  usher queues
  usher queues -n team-a`,
	}
	filter.addFlags(cmd)
	return s.finishList(cmd, func(ctx context.Context) error {
		found, err := s.findQueues(ctx, filter)
		if err != nil {
			return err
		}
		if len(found.cluster)+len(found.local) == 0 {
			s.remark("No queues found%s.", s.within())
		}
		return s.answer(found.log, found.document(), found.draw)
	})
}

// within ends a sentence about an empty list.
func (s *session) within() string {
	if s.namespace == "" {
		return ""
	}
	return " in namespace " + s.namespace
}

// findQueues lists the LocalQueues apart, since a ClusterQueue names only its busiest, and some feed none.
func (s *session) findQueues(ctx context.Context, filter queueFilter) (queues, error) {
	local, err := list(ctx, s.api.ListLocalQueues, &visibilityv1.ListLocalQueuesRequest{Namespace: s.namespace, ClusterQueue: filter.clusterQueue}, 0)
	if err != nil {
		return queues{}, err
	}
	cluster, err := list(ctx, s.api.ListClusterQueues, &visibilityv1.ListClusterQueuesRequest{Namespace: s.namespace, Cohort: filter.cohort}, 0)
	if err != nil {
		return queues{}, err
	}
	found, listed := queues{log: local.log}, map[string]bool{}
	for _, cq := range cluster.items {
		if listed[cq.Name] = true; filter.clusterQueue == "" || cq.Name == filter.clusterQueue {
			found.cluster = append(found.cluster, cq)
		}
	}
	found.local = slices.DeleteFunc(local.items, func(lq *visibilityv1.LocalQueue) bool { return filter.cohort != "" && !listed[lq.ClusterQueue] })
	return found, nil
}

func (q queues) document() object {
	return object{"log": message(q.log), "clusterQueues": messages(q.cluster), "localQueues": messages(q.local)}
}

func (q queues) draw(p *page) {
	var problems []string
	if len(q.cluster) > 0 {
		table := p.Table("", "CLUSTERQUEUE", "COHORT", "STATUS", "PENDING", "RUNNING", "FLAVOR", "RESOURCE", "QUOTA", "USED", "BORROWED", "FREE")
		for _, cq := range q.cluster {
			table.Group([]any{cq.Name, cq.Cohort, cq.Reason, cq.PendingWorkloads, cq.ReservingWorkloads}, each(cq.Quotas, func(q *visibilityv1.Quota) []any {
				return []any{q.Flavor, q.Resource, q.Nominal, q.Usage, q.Borrowed, q.Available}
			}), 6)
			if !cq.Active {
				problems = append(problems, fmt.Sprintf("ClusterQueue %s: %s", cq.Name, cq.Message))
			}
			for _, warning := range cq.Warnings {
				problems = append(problems, fmt.Sprintf("ClusterQueue %s: %s", cq.Name, warning))
			}
		}
	}
	if len(q.local) > 0 {
		table := p.Table("", "NAMESPACE", "LOCALQUEUE", "CLUSTERQUEUE", "STATUS", "PENDING", "RUNNING", "USED")
		for _, lq := range q.local {
			table.Row(lq.Namespace, lq.Name, lq.ClusterQueue, lq.Reason, lq.PendingWorkloads, lq.ReservingWorkloads, usage(lq.Usage))
			if !lq.Active {
				problems = append(problems, fmt.Sprintf("LocalQueue %s/%s: %s", lq.Namespace, lq.Name, lq.Message))
			}
		}
	}
	p.Lines("Problems:", problems...)
}
