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
	consumed float64   // in cores, bytes or devices, at their prices
	held     []holding // sorted by flavor; a copy of the account shares it
}

type holding struct {
	flavor string
	amount int64 // as quota counts it
	price  float64
}

// Settled is the time that the account's figures are for.
func (a *Account) Settled() time.Time { return a.settled }

// Restore sets the account's past, and leaves what it holds now.
func (a *Account) Restore(settled time.Time, consumed map[string]float64) {
	a.settled = settled
	for resource, figure := range consumed {
		a.entry(resource).consumed = figure
	}
}

// Settle brings the account up to now. Call it before any other change.
func (a *Account) Settle(now time.Time, p Policy) {
	if !now.After(a.settled) {
		return
	}
	kept, replaced := decay(now.Sub(a.settled), p.HalfLife)
	for i := range a.entries {
		e := &a.entries[i]
		var rate float64
		for _, h := range e.held {
			rate += float64(units(e.resource, h.amount) * h.price)
		}
		e.consumed = float64(e.consumed*kept) + float64(rate*replaced)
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

// Reserve changes the amount of a flavor that is held from now on.
func (a *Account) Reserve(resource, flavor string, change int64, price float64) {
	e := a.entry(resource)
	i, found := slices.BinarySearchFunc(e.held, flavor, func(h holding, name string) int { return strings.Compare(h.flavor, name) })
	if !found {
		e.held = slices.Insert(e.held, i, holding{flavor: flavor, price: price})
	}
	if e.held[i].amount += change; e.held[i].amount == 0 {
		e.held = slices.Delete(e.held, i, i+1)
	}
}

// Reprice changes what is paid for a flavor from now on.
func (a *Account) Reprice(flavor string, price float64) {
	for _, e := range a.entries {
		if i := slices.IndexFunc(e.held, func(h holding) bool { return h.flavor == flavor }); i >= 0 {
			e.held[i].price = price
		}
	}
}

// ChargeEntry adds the entry penalty: what holding amount for one sampling
// interval would cost. Without it a burst admitted in one instant would be free.
func (a *Account) ChargeEntry(resource string, amount int64, price float64, p Policy) {
	_, fraction := decay(p.SamplingInterval, p.HalfLife)
	a.entry(resource).consumed += float64(float64(units(resource, amount)*price) * fraction)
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

// Faded reports whether it holds nothing, and its usage is below a billionth of a
// core, byte or device, which is the least that a queue's status can show.
func (a *Account) Faded() bool {
	return !slices.ContainsFunc(a.entries, func(e entry) bool { return len(e.held) > 0 || e.consumed >= 1e-9 })
}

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
