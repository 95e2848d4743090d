package query

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"usher.dev/usher/cmd/usher/terminal"
	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
)

// pending is `usher pending`.
type pending struct {
	session
	filter  visibilityv1.ListPendingWorkloadsRequest
	limit   int
	running bool
}

func pendingCommand() *cobra.Command {
	var c pending
	cmd := &cobra.Command{
		Use:   "pending",
		Short: "List the jobs that wait, in the order in which they will be tried",
		Long: `List the jobs that wait, in the order in which they will be tried.

POSITION is a job's place in its ClusterQueue's line. It counts the jobs that you may not
see as well, so it may have gaps. Jobs that are in no line come last.`,
		Example: `  usher pending
  usher pending -n team-a --running
  usher pending --resource nvidia.com/gpu --limit 20`,
	}
	flags := cmd.Flags()
	flags.StringVarP(&c.filter.ClusterQueue, "clusterqueue", "c", "", "only those in the ClusterQueue of this `name`")
	flags.StringVarP(&c.filter.LocalQueue, "localqueue", "q", "", "only those in the LocalQueue of this `name`; it needs -n")
	flags.StringVar(&c.filter.Kind, "kind", "", "only those of this `kind`, such as Job or JobSet")
	flags.StringVar(&c.filter.Resource, "resource", "", "only those that request this `resource`")
	flags.IntVar(&c.limit, "limit", 0, "list only the first `number`; 0 lists all")
	flags.BoolVarP(&c.running, "running", "r", false, "also list the jobs that hold quota")
	return c.finishList(cmd, c.run)
}

func (c *pending) run(ctx context.Context) error {
	if c.limit < 0 {
		return errors.New("--limit must not be negative")
	}
	f := &c.filter
	f.Namespace = c.namespace
	waiting, err := list(ctx, c.api.ListPendingWorkloads, f, c.limit)
	if err != nil {
		return err
	}
	var running listing[*visibilityv1.Workload]
	if c.running {
		running, err = list(ctx, c.api.ListRunningWorkloads, &visibilityv1.ListRunningWorkloadsRequest{
			ClusterQueue: f.ClusterQueue, Namespace: f.Namespace, LocalQueue: f.LocalQueue, Kind: f.Kind, Resource: f.Resource,
		}, c.limit)
		if err != nil {
			return err
		}
		defer c.remarkOn(running, "running")
	}
	defer c.remarkOn(waiting, "pending")

	document := &visibilityv1.ListPendingWorkloadsResponse{Log: waiting.log, Total: waiting.total + running.total, Items: slices.Concat(waiting.items, running.items)}
	return c.answer(waiting.log, message(document), func(p *page) {
		p.waiting("", waiting.items)
		p.holding("", running.items)
	})
}

func (c *pending) remarkOn(found listing[*visibilityv1.Workload], what string) {
	if len(found.items) == 0 {
		c.remark("No %s jobs found%s.", what, c.within())
	} else if len(found.items) == c.limit && int(found.total) > c.limit {
		c.remark("That is %d of %d %s jobs.", c.limit, found.total, what)
	}
}

func (p *page) waiting(title string, all []*visibilityv1.Workload) {
	if len(all) == 0 {
		return
	}
	table := p.Table(title, "CLUSTERQUEUE", "POSITION", "NAMESPACE", "NAME", "LOCALQUEUE", "PRIORITY", "WAITED", "REASON", "PODS", "REQUESTS")
	for _, w := range all {
		table.Row(w.ClusterQueue, position(w.PositionInClusterQueue), w.Namespace, nameOf(w), w.LocalQueue, w.Priority, p.since(w.Since), w.Reason, w.Pods, terminal.Amounts(w.TotalRequests))
	}
}

func (p *page) holding(title string, all []*visibilityv1.Workload) {
	if len(all) == 0 {
		return
	}
	table := p.Table(title, "CLUSTERQUEUE", "NAMESPACE", "NAME", "LOCALQUEUE", "PRIORITY", "PHASE", "FOR", "LIMIT", "PODS", "HOLDS")
	for _, w := range all {
		table.Row(w.ClusterQueue, w.Namespace, nameOf(w), w.LocalQueue, w.Priority, w.Phase, p.since(w.Since), timeLimit(w), w.Pods, usage(w.Usage))
	}
}

func timeLimit(w *visibilityv1.Workload) string {
	if w.TimeLimit == nil {
		return ""
	}
	return terminal.Span(w.TimeLimit.AsDuration())
}
