package fairshare

import (
	"iter"
	"slices"
	"strings"
	"time"
)

// These are quota.CPU and quota.MaxAmount. Importing only the standard library
// keeps it cheap for a test to compile this package for another processor.
const (
	cpu       = "cpu"
	maxAmount = 1 << 56
)

// Policy says how usage ages and how resources compare.
type Policy struct {
	HalfLife time.Duration
	// SamplingInterval sizes the entry penalty. Nothing is sampled.
	SamplingInterval time.Duration
	// Weights is the cost of a core, byte or device; one that it lacks costs 1.
	// If it is empty, each resource counts as its fraction of the quota.
	Weights map[string]float64
}

// Account is one queue's usage. The zero value has used nothing.
type Account struct {
	settled time.Time
	entries []entry // sorted by resource
}

type entry struct {
	resource string
	reserved int64   // in quota's amounts
	consumed float64 // in cores, bytes or devices
}

// Settle brings the account up to now. Call it before any other change.
func (a *Account) Settle(now time.Time, p Policy) {
	if !now.After(a.settled) {
		return
	}
	kept, replaced := decay(now.Sub(a.settled), p.HalfLife)
	for i := range a.entries {
		e := &a.entries[i]
		e.consumed = float64(e.consumed*kept) + float64(units(e.resource, e.reserved)*replaced)
	}
	a.settled = now
}

// At returns a copy settled at now. Readers use it, because each Settle rounds
// and only the log may decide when that happens.
func (a *Account) At(now time.Time, p Policy) Account {
	snapshot := Account{settled: a.settled, entries: slices.Clone(a.entries)}
	snapshot.Settle(now, p)
	return snapshot
}

// Reserve changes the amount held from now on.
func (a *Account) Reserve(resource string, change int64) {
	a.entry(resource).reserved += change
}

// ChargeEntry adds the entry penalty: what holding amount for one sampling
// interval would cost. Without it a burst admitted in one instant would be free.
func (a *Account) ChargeEntry(resource string, amount int64, p Policy) {
	_, fraction := decay(p.SamplingInterval, p.HalfLife)
	a.entry(resource).consumed += float64(units(resource, amount) * fraction)
}

// Inherit adds usage that was measured elsewhere, in cores, bytes or devices. It
// bounds the figure, because an infinite one would end as a NaN that has no order.
func (a *Account) Inherit(resource string, consumed float64) {
	if consumed > 0 {
		a.entry(resource).consumed += min(consumed, maxAmount)
	}
}

// Consumed yields each resource's usage in cores, bytes or devices, by name.
func (a *Account) Consumed() iter.Seq2[string, float64] {
	return func(yield func(string, float64) bool) {
		for _, e := range a.entries {
			if !yield(e.resource, e.consumed) {
				return
			}
		}
	}
}

// Unused reports whether the account has no history.
func (a *Account) Unused() bool { return len(a.entries) == 0 }

func (a *Account) entry(resource string) *entry {
	i, found := slices.BinarySearchFunc(a.entries, resource, func(e entry, name string) int {
		return strings.Compare(e.resource, name)
	})
	if !found {
		a.entries = slices.Insert(a.entries, i, entry{resource: resource})
	}
	return &a.entries[i]
}

// units converts an amount to what Kueue's weights apply to: cpu is in cores.
func units(resource string, amount int64) float64 {
	if resource == cpu {
		return float64(amount) / 1000
	}
	return float64(amount)
}
