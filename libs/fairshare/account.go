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
	entries []Entry // sorted by resource
}

// Entry is an account's figures for one resource.
type Entry struct {
	Resource string
	Reserved int64   // in quota's amounts
	Consumed float64 // in cores, bytes or devices
}

// Contents returns all that the account holds.
func (a *Account) Contents() (settled time.Time, entries []Entry) {
	return a.settled, slices.Clone(a.entries)
}

// AccountOf returns the account that has those contents.
func AccountOf(settled time.Time, entries []Entry) Account { return Account{settled, entries} }

// Settle brings the account up to now. Call it before any other change.
func (a *Account) Settle(now time.Time, p Policy) {
	if !now.After(a.settled) {
		return
	}
	kept, replaced := decay(now.Sub(a.settled), p.HalfLife)
	for i := range a.entries {
		e := &a.entries[i]
		e.Consumed = float64(e.Consumed*kept) + float64(units(e.Resource, e.Reserved)*replaced)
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
	a.entry(resource).Reserved += change
}

// ChargeEntry adds the entry penalty: what holding amount for one sampling
// interval would cost. Without it a burst admitted in one instant would be free.
func (a *Account) ChargeEntry(resource string, amount int64, p Policy) {
	_, fraction := decay(p.SamplingInterval, p.HalfLife)
	a.entry(resource).Consumed += float64(units(resource, amount) * fraction)
}

// Inherit adds usage that was measured elsewhere, in cores, bytes or devices. It
// bounds the figure, because an infinite one would end as a NaN that has no order.
func (a *Account) Inherit(resource string, consumed float64) {
	if consumed > 0 {
		a.entry(resource).Consumed += min(consumed, maxAmount)
	}
}

// Consumed yields each resource's usage in cores, bytes or devices, by name.
func (a *Account) Consumed() iter.Seq2[string, float64] {
	return func(yield func(string, float64) bool) {
		for _, e := range a.entries {
			if !yield(e.Resource, e.Consumed) {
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
	return !slices.ContainsFunc(a.entries, func(e Entry) bool { return e.Reserved != 0 || e.Consumed >= 1e-9 })
}

func (a *Account) entry(resource string) *Entry {
	i, found := slices.BinarySearchFunc(a.entries, resource, func(e Entry, name string) int {
		return strings.Compare(e.Resource, name)
	})
	if !found {
		a.entries = slices.Insert(a.entries, i, Entry{Resource: resource})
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
