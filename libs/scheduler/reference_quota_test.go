package scheduler_test

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"usher.dev/usher/libs/quota"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// site is a ClusterQueue or cohort for the reference scheduler. Each of its figures is
// a formula over the definitions and a load, and is worked out anew whenever it is asked for.
type site struct {
	parent   *site
	children []*site
	groups   []*logv1.ResourceGroup
	weight   float64
	queue    *state.ClusterQueue // nil in a cohort
	byUsage  bool
}

// holding is quota that a workload has, or that is set aside for it.
type holding struct {
	w       *state.Workload
	at      *site
	amounts quota.Amounts
	entrant bool
}

type load []*holding

func (l load) with(more ...*holding) load { return slices.Concat(l, more) }

func (l load) without(some ...*holding) load {
	return slices.DeleteFunc(slices.Clone(l), func(h *holding) bool { return slices.Contains(some, h) })
}

// sitesOf returns the ClusterQueues by name, each linked to its cohorts.
func sitesOf(c *cluster) (queues []*site) {
	weight := func(given *float64) float64 { return *cmp.Or(given, new(1.0)) }
	cohorts := map[string]*site{}
	var link func(n *site, parent string) *site
	cohort := func(name string) *site {
		if cohorts[name] == nil {
			spec := cmp.Or(c.get(state.KindCohort, name).GetCohort(), &logv1.Cohort{})
			cohorts[name] = link(&site{groups: spec.ResourceGroups, weight: weight(spec.Weight), byUsage: spec.UsageBased}, spec.Parent)
		}
		return cohorts[name]
	}
	link = func(n *site, parent string) *site {
		if parent != "" {
			n.parent = cohort(parent)
			n.parent.children = append(n.parent.children, n)
		}
		return n
	}
	for _, name := range slices.Sorted(maps.Keys(cohortParents)) {
		if c.get(state.KindCohort, name) != nil {
			cohort(name)
		}
	}
	for cq := range c.state.ClusterQueues() {
		queues = append(queues, link(&site{groups: cq.Spec.ResourceGroups, weight: weight(cq.Spec.Weight), queue: cq}, cq.Spec.Cohort))
	}
	return queues
}

const unlimited = math.MaxInt64 / 4

func (n *site) limits(key quota.Key) (nominal, borrowing, lending int64) {
	limit := func(limits map[string]int64) int64 {
		if limit, found := limits[key.Resource]; found {
			return limit
		}
		return unlimited
	}
	for _, group := range n.groups {
		for _, flavor := range group.Flavors {
			if i := slices.Index(group.Resources, key.Resource); i >= 0 && flavor.Flavor == key.Flavor {
				return flavor.Nominal[i], limit(flavor.BorrowingLimits), limit(flavor.LendingLimits)
			}
		}
	}
	return 0, unlimited, unlimited
}

func (n *site) subtree(key quota.Key) int64 {
	total, _, _ := n.limits(key)
	for _, child := range n.children {
		total += child.subtree(key) - child.local(key)
	}
	return total
}

func (n *site) local(key quota.Key) int64 {
	_, _, lending := n.limits(key)
	return max(0, n.subtree(key)-lending)
}

func (n *site) ceiling(key quota.Key) int64 {
	_, borrowing, _ := n.limits(key)
	if n.parent == nil {
		borrowing = 0
	}
	return n.subtree(key) + borrowing
}

func (n *site) used(l load, key quota.Key) (total int64) {
	for _, h := range l {
		if h.at == n {
			total += h.amounts[key]
		}
	}
	for _, child := range n.children {
		total += max(0, child.used(l, key)-child.local(key))
	}
	return total
}

func (n *site) available(l load, key quota.Key) int64 {
	if n.parent == nil {
		return n.subtree(key) - n.used(l, key)
	}
	used, local := n.used(l, key), n.local(key)
	return max(0, local-used) + min(n.parent.available(l, key), n.ceiling(key)-local-max(0, used-local))
}

func (l load) lacks(h *holding) []quota.Key {
	return slices.DeleteFunc(h.amounts.Keys(), func(key quota.Key) bool { return h.amounts[key] <= h.at.available(l, key) })
}

func (l load) fits(h *holding) bool { return len(l.lacks(h)) == 0 }

func (n *site) over(l load, keys []quota.Key) bool {
	return slices.ContainsFunc(keys, func(key quota.Key) bool { return n.used(l, key) > n.subtree(key) })
}

// source is the lowest site that would be within its quota with h added, or nil.
func (l load) source(h *holding) *site {
	n := h.at
	for n != nil && n.over(l.with(h), h.amounts.Keys()) {
		n = n.parent
	}
	return n
}

func (l load) level(h *holding) int { return cmp.Or(l.source(h), h.at.root()).height() }

// share is weighted, and then unweighted to order the infinite ones.
func (n *site) share(l load) [2]float64 {
	var fraction float64
	for _, resource := range treeResources {
		var borrowed, lendable int64
		for _, flavor := range treeFlavors {
			key := quota.Key{Flavor: flavor, Resource: resource}
			borrowed += max(0, n.used(l, key)-n.subtree(key))
			lendable += n.parent.available(nil, key)
		}
		if lendable > 0 {
			fraction = max(fraction, float64(borrowed)*1000/float64(lendable))
		}
	}
	switch {
	case fraction == 0:
		return [2]float64{}
	case n.weight == 0:
		return [2]float64{math.Inf(1), fraction}
	}
	return [2]float64{fraction / n.weight}
}

func compareShares(a, b [2]float64) int { return slices.Compare(a[:], b[:]) }

func (n *site) root() *site {
	if n.parent == nil {
		return n
	}
	return n.parent.root()
}

func (n *site) height() (height int) {
	for _, child := range n.children {
		height = max(height, child.height()+1)
	}
	return height
}

func (n *site) contains(other *site) bool {
	return other != nil && (n == other || n.contains(other.parent))
}

// side is the highest of n and its ancestors that does not contain other.
func (n *site) side(other *site) *site {
	if n.parent.contains(other) {
		return n
	}
	return n.parent.side(other)
}
