package api

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"usher.dev/usher/libs/state"
	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
)

// maxNamedGroups is how many LocalQueues' groups an explanation names.
const maxNamedGroups = 20

// Why workloads are counted together.
const (
	higherPriority    = "HigherPriority"
	older             = "Older"
	fairShare         = "FairShare"
	preempting        = "Preempting"
	selectedNamespace = "SelectedNamespace"
	sameClusterQueue  = "SameClusterQueue"
	inCohort          = "Cohort"
)

var groupMessages = map[string]string{
	higherPriority:    "They have a higher priority",
	older:             "They have the same priority, and came earlier",
	fairShare:         "At their turn, their LocalQueue will have used less for its weight",
	preempting:        "They have preempted others, and are served as soon as those have stopped",
	selectedNamespace: "The ClusterQueue admits from their namespace, and not from this one",
	sameClusterQueue:  "They run in the same ClusterQueue",
	inCohort:          "They run in other ClusterQueues of the cohort",
}

// tally counts workloads by LocalQueue and reason.
type tally map[groupKey]*group

type groupKey struct {
	queue  *state.LocalQueue // nil for those that are not named
	reason string
}

type group struct {
	groupKey
	workloads int32
	totals    map[string]int64
}

func (t tally) of(queue *state.LocalQueue, reason string) *group {
	key := groupKey{queue, reason}
	if t[key] == nil {
		t[key] = &group{groupKey: key, totals: map[string]int64{}}
	}
	return t[key]
}

func (g *group) add(workloads int32, totals map[string]int64) {
	g.workloads += workloads
	for resource, amount := range totals {
		g.addAmount(resource, amount)
	}
}

// addRequests counts n workloads of w's shape.
func (g *group) addRequests(w *state.Workload, n int) {
	g.workloads += int32(n)
	for i := range w.Fact.Demand.GetPodSets() {
		for _, request := range w.Requests(i) {
			if amount := request.Amount * int64(w.Pods(i)); amount > math.MaxInt64/int64(n) {
				g.addAmount(request.Resource, math.MaxInt64)
			} else {
				g.addAmount(request.Resource, amount*int64(n))
			}
		}
	}
}

// addAmount cannot overflow, whatever absurd requests are in line.
func (g *group) addAmount(resource string, amount int64) {
	g.totals[resource] += min(amount, math.MaxInt64-g.totals[resource])
}

func (t tally) largestFirst() []*group {
	path := func(g *group) string {
		if g.queue == nil {
			return ""
		}
		return pathOf(g.queue)
	}
	return slices.SortedFunc(maps.Values(t), func(a, b *group) int {
		return cmp.Or(cmp.Compare(b.workloads, a.workloads), cmp.Compare(path(a), path(b)), cmp.Compare(a.reason, b.reason))
	})
}

// describeGroups merges other tenants' groups, so that not even their number of queues shows.
func (v *view) describeGroups(all tally) []*visibilityv1.Group {
	merged, named := tally{}, 0
	for _, g := range all.largestFirst() {
		var queue *state.LocalQueue
		if v.scope.Sees(g.queue.Namespace) && named < maxNamedGroups {
			queue, named = g.queue, named+1
		}
		merged.of(queue, g.reason).add(g.workloads, g.totals)
	}
	return each(merged.largestFirst(), func(g *group) *visibilityv1.Group {
		out := &visibilityv1.Group{Reason: g.reason, Message: groupMessages[g.reason], Workloads: g.workloads, Amounts: describeTotals(g.totals)}
		if g.queue != nil {
			if out.Namespace, out.LocalQueue = g.queue.Namespace, g.queue.Name; g.reason == fairShare {
				out.Score = new(v.score(g.queue))
			}
		}
		return out
	})
}
