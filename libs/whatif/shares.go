package whatif

import (
	"cmp"
	"slices"

	"usher.dev/usher/libs/state"
)

// shares compares what tenants hold with what they are due. While somebody waits in a ClusterQueue,
// its tenants are due what is in use there, split by weight, and none more than it holds and waits for.
type shares struct {
	tenants []*share
	// active are those that hold or want anything.
	active []*share
}

type share struct {
	clusterQueue string
	weight       float64
	held, wanted int64

	// These are amounts times seconds. met is the part of due that it held.
	used, due, met float64
	// weightsFromHere is its weight and those after it in its ClusterQueue's part of active.
	weightsFromHere float64
}

// leastWeight stands for zero, which is due only what nobody else wants.
const leastWeight = 1e-9

func (s *share) demand() float64 { return float64(s.held + s.wanted) }

func (s *shares) of(tenant int) *share {
	for len(s.tenants) <= tenant {
		s.tenants = append(s.tenants, &share{weight: 1})
	}
	return s.tenants[tenant]
}

func (s *shares) define(tenant int, lq *state.LocalQueue) {
	if t := s.of(tenant); lq != nil && lq.Spec != nil {
		t.clusterQueue, t.weight = lq.Spec.ClusterQueue, max(lq.Spec.Weight, leastWeight)
	}
}

func (s *shares) move(tenant int, held, wanted int64) {
	t := s.of(tenant)
	before := t.demand() > 0
	t.held, t.wanted = t.held+held, t.wanted+wanted
	switch after := t.demand() > 0; {
	case after && !before:
		s.active = append(s.active, t)
	case before && !after:
		s.active = slices.DeleteFunc(s.active, func(other *share) bool { return other == t })
	}
}

// add lets time pass, of which the measured part counts toward utilisation.
func (s *shares) add(seconds, measured float64, anyWaits bool) {
	for _, t := range s.active {
		t.used += float64(t.held) * measured
	}
	if !anyWaits {
		return
	}
	slices.SortStableFunc(s.active, func(a, b *share) int {
		return cmp.Or(cmp.Compare(a.clusterQueue, b.clusterQueue), cmp.Compare(a.demand()/a.weight, b.demand()/b.weight))
	})
	for rest := s.active; len(rest) > 0; {
		n := 1
		for n < len(rest) && rest[n].clusterQueue == rest[0].clusterQueue {
			n++
		}
		divide(rest[:n], seconds)
		rest = rest[n:]
	}
}

// divide takes the most modest first, who leave to the others what they do not want.
func divide(rivals []*share, seconds float64) {
	var pool, weights float64
	contended := false
	for _, t := range slices.Backward(rivals) {
		pool, weights, contended = pool+float64(t.held), weights+t.weight, contended || t.wanted > 0
		t.weightsFromHere = weights
	}
	if !contended {
		return
	}
	for _, t := range rivals {
		due := min(t.demand(), pool*(t.weight/t.weightsFromHere))
		pool -= due
		t.due += due * seconds
		t.met += min(due, float64(t.held)) * seconds
	}
}
