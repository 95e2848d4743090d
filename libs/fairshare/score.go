package fairshare

import (
	"maps"
	"math"
	"slices"
)

// swampRatio is how far one resource may outweigh all others before it is likely
// to be a mistake of units, such as a weight per GiB applied to bytes.
const swampRatio = 10_000

// Scale compares the accounts that share one quota.
type Scale struct {
	weights map[string]float64
	quota   map[string]int64
}

// Scale returns the scale for a quota, summed over flavors.
func (p Policy) Scale(quota map[string]int64) Scale {
	return Scale{weights: p.Weights, quota: quota}
}

// Cost is what consuming that many cores, bytes or devices adds to a score.
func (s Scale) Cost(resource string, consumed float64) float64 {
	if len(s.weights) == 0 {
		if s.quota[resource] == 0 {
			return 0
		}
		return consumed / units(resource, s.quota[resource])
	}
	if weight, given := s.weights[resource]; given {
		return float64(consumed * weight)
	}
	return consumed
}

// Score is the account's cost over its queue's weight. The lowest goes first, and
// a queue of weight zero goes last even when it has used nothing.
func (s Scale) Score(a *Account, queueWeight float64) float64 {
	if queueWeight <= 0 {
		return math.Inf(1)
	}
	var total float64
	for _, e := range a.entries {
		total += s.Cost(e.resource, e.consumed)
	}
	return total / queueWeight
}

// Swamping names a resource whose quota costs so much more than all the others
// together that their weights, though not zero, have no effect.
func (s Scale) Swamping() (resource string, found bool) {
	var largest, others float64
	for _, name := range slices.Sorted(maps.Keys(s.quota)) {
		cost := s.Cost(name, units(name, s.quota[name]))
		others += min(cost, largest)
		if cost > largest {
			resource, largest = name, cost
		}
	}
	return resource, others > 0 && largest/others > swampRatio
}
