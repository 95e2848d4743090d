package query

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"usher.dev/usher/cmd/usher/terminal"
	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
)

var standingBases = map[string]string{
	"PresentShare": "PresentShare is the largest part of its cohort's quota that it borrows, in thousandths, over its weight.",
	"PastUsage":    "PastUsage is the decayed usage of all below it, over its weight.",
}

func sharesCommand() *cobra.Command {
	var s session
	var filter queueFilter
	cmd := &cobra.Command{
		Use:   "shares",
		Short: "Show whose turn it is under fair sharing, and why",
		Long: `Show each LocalQueue's score with the usage that it comes from, and then how the
ClusterQueues and cohorts stand against their siblings. In both, the lowest goes first.`,
		Example: `  usher shares
  usher shares --cohort research`,
	}
	filter.addFlags(cmd)
	return s.finishList(cmd, func(ctx context.Context) error {
		found, err := s.findQueues(ctx, filter)
		if err != nil {
			return err
		}
		cohorts, err := list(ctx, s.api.ListCohorts, &visibilityv1.ListCohortsRequest{}, 0)
		if err != nil {
			return err
		}
		above := cohortsAbove(found.cluster, cohorts.items)
		document := found.document()
		document["cohorts"] = messages(above)
		return s.answer(found.log, document, func(p *page) {
			p.scores(found)
			p.standings(found.cluster, above)
			if p.Empty() {
				s.remark("No queues with fair sharing found%s.", s.within())
			}
		})
	})
}

func cohortsAbove(queues []*visibilityv1.ClusterQueue, cohorts []*visibilityv1.Cohort) []*visibilityv1.Cohort {
	parents, above := map[string]string{}, map[string]bool{}
	for _, cohort := range cohorts {
		parents[cohort.Name] = cohort.Parent
	}
	for _, cq := range queues {
		for name := cq.Cohort; name != "" && !above[name]; name = parents[name] {
			above[name] = true
		}
	}
	return slices.DeleteFunc(cohorts, func(cohort *visibilityv1.Cohort) bool { return !above[cohort.Name] })
}

func (p *page) scores(q queues) {
	scored := slices.DeleteFunc(slices.Clone(q.local), func(lq *visibilityv1.LocalQueue) bool { return lq.FairShare == nil })
	if len(scored) == 0 {
		return
	}
	slices.SortStableFunc(scored, func(a, b *visibilityv1.LocalQueue) int {
		return cmp.Or(cmp.Compare(a.ClusterQueue, b.ClusterQueue), cmp.Compare(a.FairShare.Rank, b.FairShare.Rank))
	})
	table := p.Table("", "CLUSTERQUEUE", "RANK", "NAMESPACE", "LOCALQUEUE", "PENDING", "RUNNING", "SCORE", "WEIGHT", "RESOURCE", "USAGE", "COST")
	for _, lq := range scored {
		share := lq.FairShare
		table.Group(
			[]any{lq.ClusterQueue, fmt.Sprint(share.Rank, "/", share.Ranked), lq.Namespace, lq.Name, lq.PendingWorkloads, lq.ReservingWorkloads, terminal.Number(share.Score), terminal.Number(lq.Weight)},
			each(share.Resources, func(r *visibilityv1.ResourceCost) []any {
				return []any{r.Resource, terminal.Consumed(r.Resource, r.Consumed), terminal.Number(r.Cost)}
			}), 3)
	}
	legend := "SCORE is the sum of the costs over the weight, and the lowest goes first."
	if i := slices.IndexFunc(q.cluster, func(cq *visibilityv1.ClusterQueue) bool { return cq.AdmissionFairSharing != nil }); i >= 0 {
		legend += " USAGE is an average whose past halves every " + terminal.Span(q.cluster[i].AdmissionFairSharing.UsageHalfLife.AsDuration()) + "."
	}
	p.Lines("", legend)
}

// member is a node of a cohort tree.
type member struct {
	kind, name       string
	weight           float64
	standing         *visibilityv1.Standing
	pending, running int32
	quotas           []*visibilityv1.Quota
}

// standings draws the trees that have fair sharing, with siblings in their order.
func (p *page) standings(queues []*visibilityv1.ClusterQueue, cohorts []*visibilityv1.Cohort) {
	children := map[string][]member{}
	for _, c := range cohorts {
		children[c.Parent] = append(children[c.Parent], member{"cohort", c.Name, c.Weight, c.Standing, c.PendingWorkloads, c.ReservingWorkloads, c.Quotas})
	}
	for _, q := range queues {
		if q.Cohort != "" {
			children[q.Cohort] = append(children[q.Cohort], member{"clusterqueue", q.Name, q.Weight, q.Standing, q.PendingWorkloads, q.ReservingWorkloads, q.Quotas})
		}
	}
	roots := slices.DeleteFunc(children[""], func(root member) bool {
		return !slices.ContainsFunc(children[root.name], func(m member) bool { return m.standing != nil })
	})
	if len(roots) == 0 {
		return
	}
	table, legend := p.Table("", "COHORT TREE", "PENDING", "RUNNING", "STANDING", "WEIGHT", "BASIS", "BORROWED"), []string{"Among siblings, the lowest STANDING goes first."}
	var draw func(siblings []member, depth int)
	draw = func(siblings []member, depth int) {
		slices.SortStableFunc(siblings, func(a, b member) int { return cmp.Compare(a.standing.GetValue(), b.standing.GetValue()) })
		for _, m := range siblings {
			var value, weight string
			if m.standing != nil {
				value, weight = terminal.Number(m.standing.Value), terminal.Number(m.weight)
			}
			table.Row(strings.Repeat("  ", depth)+m.kind+"/"+m.name, m.pending, m.running, value, weight, m.standing.GetBasis(), borrowed(m.quotas))
			if meaning := standingBases[m.standing.GetBasis()]; meaning != "" && !slices.Contains(legend, meaning) {
				legend = append(legend, meaning)
			}
			if m.kind == "cohort" {
				draw(children[m.name], depth+1)
			}
		}
	}
	draw(roots, 0)
	p.Lines("", legend...)
}

func borrowed(quotas []*visibilityv1.Quota) string {
	var all []*visibilityv1.Usage
	for _, q := range quotas {
		if q.Borrowed != "0" {
			all = append(all, &visibilityv1.Usage{Flavor: q.Flavor, Resource: q.Resource, Usage: q.Borrowed})
		}
	}
	return usage(all)
}
