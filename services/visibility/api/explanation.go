package api

import (
	"cmp"
	"maps"
	"slices"

	"usher.dev/usher/libs/quota"
	"usher.dev/usher/libs/scheduler"
	"usher.dev/usher/libs/state"
	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
)

// maxExamples is how many of those ahead, and of the holders, an explanation lists.
const maxExamples = 10

// explain describes a workload with its positions and, if it waits, what is in its way.
func (v *view) explain(w *state.Workload) (*visibilityv1.Workload, *visibilityv1.Explanation) {
	if !w.Waiting() && w.Held == nil {
		return v.describeWorkload(w), nil
	}
	out, at := &visibilityv1.Explanation{}, placed{Workload: w}
	if inLine(w) {
		at, out.Ahead, out.NearestAhead = v.whoIsAhead(w)
		out.FairShare = v.describeFairShare(w.Queue())
	}
	d := v.diagnose(w)
	switch d.Obstacle {
	case scheduler.Held, scheduler.LocalQueueMissing, scheduler.LocalQueueStopped, scheduler.ClusterQueueMissing, scheduler.ClusterQueueInactive:
	case scheduler.NamespaceNotSelected:
		out.CanEverFit, out.Exclusions = new(false), []string{d.Message}
	default:
		out.CanEverFit, out.PodSet, out.Exclusions = new(d.Obstacle != scheduler.NeverFits), d.PodSet, d.Exclusions
	}
	for _, lack := range d.Lacks {
		amount := func(n int64) string { return quota.Format(lack.Resource, n) }
		out.Shortfalls = append(out.Shortfalls, &visibilityv1.Shortfall{
			Flavor: lack.Flavor, Resource: lack.Resource,
			Requested: amount(lack.Need), Available: amount(lack.Available), Missing: amount(lack.Need - lack.Available),
			Most: amount(w.Queue().ClusterQueue.Node.Potential(lack.Key)),
		})
	}
	if d.Obstacle == scheduler.InsufficientQuota {
		out.Holders, out.LargestHolders = v.whoHolds(w.Queue().ClusterQueue, d.Lacks)
	}
	return v.describePlaced(at), out
}

func (v *view) whoIsAhead(w *state.Workload) (at placed, groups []*visibilityv1.Group, nearest []*visibilityv1.Workload) {
	l := v.line(w.Queue().ClusterQueue)
	if l == nil {
		return placed{Workload: w}, nil, nil
	}
	for _, other := range l.Nearest(w, maxExamples, func(lq *state.LocalQueue) bool { return v.scope.Sees(lq.Namespace) }) {
		nearest = append(nearest, v.describePlaced(v.place(other)))
	}
	at, ahead := v.place(w), tally{}
	for other, n := range l.all.Groups {
		ahead.of(other.Queue(), whyAhead(other, w)).addRequests(other, n)
	}
	return at, v.describeGroups(ahead), nearest
}

func whyAhead(other, w *state.Workload) string {
	switch theirs, ours := other.Queue(), w.Queue(); {
	case other.Claim != nil:
		return preempting
	case theirs.Selected && !ours.Selected:
		return selectedNamespace
	case theirs != ours && ours.ClusterQueue.FairSharing:
		return fairShare
	case other.Priority > w.Priority:
		return higherPriority
	}
	return older
}

func (v *view) whoHolds(cq *state.ClusterQueue, lacks []scheduler.Lack) (groups []*visibilityv1.Group, largest []*visibilityv1.Workload) {
	holders := tally{}
	sizes := map[*state.Workload]float64{} // as a fraction of what is needed
	for _, other := range cq.Tree.Queues {
		reason, contested := sameClusterQueue, lacks
		if other != cq {
			// Another queue's usage matters only if one of the two could borrow it from the other.
			reason, contested = inCohort, slices.DeleteFunc(slices.Clone(lacks), func(l scheduler.Lack) bool {
				return cq.Node.Potential(l.Key) <= cq.Nominal[l.Key] && other.Usage[l.Key] <= other.Nominal[l.Key]
			})
		}
		for w := range v.budget.Scan(other.Holders()) {
			held, totals := w.Reservation.Amounts(), map[string]int64{}
			for _, lack := range contested {
				if amount := held[lack.Key]; amount > 0 {
					totals[lack.Resource] += amount
					sizes[w] = max(sizes[w], float64(amount)/float64(lack.Need))
				}
			}
			if len(totals) > 0 {
				holders.of(w.Reservation.LocalQueue, reason).add(1, totals)
			}
		}
	}
	seen := slices.SortedFunc(filter(maps.Keys(sizes), func(w *state.Workload) bool { return v.scope.Sees(w.Object.Namespace) }), func(a, b *state.Workload) int {
		return cmp.Or(cmp.Compare(sizes[b], sizes[a]), cmp.Compare(a.Rank().Arrival, b.Rank().Arrival))
	})
	return v.describeGroups(holders), each(seen[:min(len(seen), maxExamples)], v.describeWorkload)
}
