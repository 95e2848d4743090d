package audit

import (
	"cmp"
	"context"
	"maps"
	"math/big"
	"slices"
	"time"

	"usher.dev/usher/libs/quota"
	"usher.dev/usher/libs/replay"
	"usher.dev/usher/libs/state"
	"usher.dev/usher/libs/timeline"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Grouping says which parts of a Group tell one row from another.
type Grouping struct{ Namespace, LocalQueue, ClusterQueue, Flavor bool }

// Group is whose a row is. What the Grouping leaves out is empty.
type Group struct{ Namespace, LocalQueue, ClusterQueue, Flavor string }

// Usage is who held what from one time until another.
type Usage struct {
	Log string
	// Last is the last record that was counted.
	Last        uint64
	From, Until time.Time
	// Resources are those of any row, by name.
	Resources []string
	Rows      []*Row
	// Total counts a workload once, even if it is in the rows of two flavors.
	Total *Row
}

// Row is the figures of one Group.
type Row struct {
	Group
	// Admissions counts the times that a workload got quota, and the waits are of those.
	Admissions  int
	LongestWait time.Duration
	waited      big.Int
	// Preemptions counts the times that one was a victim.
	Preemptions int
	// held is amount times nanoseconds, by resource.
	held map[string]*big.Int
}

// MeanWait is zero if nothing was admitted.
func (r *Row) MeanWait() time.Duration {
	return time.Duration(new(big.Int).Quo(&r.waited, big.NewInt(int64(max(1, r.Admissions)))).Int64())
}

// Seconds is exactly how many core-seconds, byte-seconds or device-seconds were reserved.
func (r *Row) Seconds(resource string) *big.Rat {
	perSecond := int64(time.Second)
	if resource == quota.CPU {
		perSecond *= 1000
	}
	return new(big.Rat).SetFrac(cmp.Or(r.held[resource], new(big.Int)), big.NewInt(perSecond))
}

// MeasureUsage integrates every reservation over a span.
func MeasureUsage(ctx context.Context, source replay.Source, span replay.Span, by Grouping) (*Usage, error) {
	m := &meter{by: by, rows: map[Group]*Row{}, total: newRow(Group{}), holdings: map[string]holding{}, waiting: map[string]time.Time{}, kueueEpochs: map[string]uint64{}}
	until, err := replay.Fold(ctx, source, span, m.follow)
	if err != nil {
		return nil, err
	}
	for _, h := range m.holdings {
		m.settle(h, until)
	}
	rows := slices.SortedFunc(maps.Values(m.rows), func(a, b *Row) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.LocalQueue, b.LocalQueue), cmp.Compare(a.ClusterQueue, b.ClusterQueue), cmp.Compare(a.Flavor, b.Flavor))
	})
	return &Usage{Log: m.log, Last: m.last, From: m.from, Until: until, Resources: slices.Sorted(maps.Keys(m.total.held)), Rows: rows, Total: m.total}, nil
}

type meter struct {
	by    Grouping
	log   string
	last  uint64
	from  time.Time
	rows  map[Group]*Row
	total *Row

	// By UID. An admission makes the state forget since when its workload waited.
	holdings    map[string]holding
	waiting     map[string]time.Time
	kueueEpochs map[string]uint64
}

// holding is a reservation since it last changed.
type holding struct {
	group   Group
	amounts quota.Amounts
	since   time.Time
}

func newRow(g Group) *Row { return &Row{Group: g, held: map[string]*big.Int{}} }

func (m *meter) follow(step replay.Step) error {
	s := step.State
	if m.last = s.Sequence; m.from.IsZero() {
		m.log, m.from = step.Entry.Log, step.Time
	}
	if step.First() {
		for w := range s.WorkloadsFrom("", "", "") {
			m.track(s, w, step.Time)
		}
	}
	for _, d := range step.Effects.Decisions { // before a victim that has stopped already loses its holding
		for _, victim := range d.GetPreempted().GetVictims() {
			m.preempt(victim.Uid)
		}
	}
	for w, decision := range timeline.Changed(s, step.Effects) {
		uid, admission := w.Object.Uid, decision.GetAdmitted().GetAdmission()
		switch {
		case !w.ByKueue() || w.Epoch == m.kueueEpochs[uid] || s.Synced == 0: // what the first sync finds is from earlier
		case w.Stop != nil && w.Stop.Reason == state.StopPreempted:
			m.preempt(uid)
		case w.Stop == nil && w.Reservation != nil:
			admission = w.Reservation.Admission
		}
		since := m.waiting[uid]
		if m.track(s, w, step.Time); admission != nil {
			m.admit(w, admission, max(0, s.Time.Sub(cmp.Or(since, s.Time))))
		}
	}
	return nil
}

func (m *meter) preempt(uid string) {
	if h, holds := m.holdings[uid]; holds {
		for _, row := range m.rowsOf(h) {
			row.Preemptions++
		}
	}
}

func (m *meter) track(s *state.State, w *state.Workload, now time.Time) {
	uid := w.Object.Uid
	m.settle(m.holdings[uid], now)
	delete(m.holdings, uid)
	delete(m.waiting, uid)
	if m.kueueEpochs[uid] = w.KueueEpoch; w.KueueEpoch == 0 || s.Workload(uid) == nil {
		delete(m.kueueEpochs, uid)
	}
	if r := w.Reservation; r != nil {
		m.holdings[uid] = holding{groupOf(w, r.Admission), r.Amounts(), now}
	} else if w.Waiting() && s.Workload(uid) != nil {
		m.waiting[uid] = w.WaitingSince()
	}
}

func groupOf(w *state.Workload, a *logv1.Admission) Group {
	return Group{Namespace: w.Object.Namespace, LocalQueue: a.LocalQueue, ClusterQueue: a.ClusterQueue}
}

func (m *meter) admit(w *state.Workload, a *logv1.Admission, wait time.Duration) {
	for _, row := range m.rowsOf(holding{group: groupOf(w, a), amounts: quota.Granted(a)}) {
		row.Admissions, row.LongestWait = row.Admissions+1, max(row.LongestWait, wait)
		row.waited.Add(&row.waited, big.NewInt(int64(wait)))
	}
}

func (m *meter) settle(h holding, now time.Time) {
	if !now.After(h.since) {
		return
	}
	nanos := big.NewInt(int64(now.Sub(h.since)))
	for key, amount := range h.amounts {
		product := new(big.Int).Mul(big.NewInt(amount), nanos)
		for _, row := range []*Row{m.row(h.group, key.Flavor), m.total} {
			if sum := row.held[key.Resource]; sum != nil {
				sum.Add(sum, product)
			} else {
				row.held[key.Resource] = new(big.Int).Set(product)
			}
		}
	}
}

// rowsOf returns, once each, the rows that a holding counts in.
func (m *meter) rowsOf(h holding) []*Row {
	rows := []*Row{m.total}
	for _, key := range h.amounts.Keys() {
		rows = append(rows, m.row(h.group, key.Flavor))
	}
	if len(h.amounts) == 0 {
		rows = append(rows, m.row(h.group, ""))
	}
	return slices.Compact(rows)
}

func (m *meter) row(g Group, flavor string) *Row {
	keep := func(wanted bool, name string) string {
		if !wanted {
			return ""
		}
		return name
	}
	g = Group{keep(m.by.Namespace, g.Namespace), keep(m.by.LocalQueue, g.LocalQueue), keep(m.by.ClusterQueue, g.ClusterQueue), keep(m.by.Flavor, flavor)}
	if m.rows[g] == nil {
		m.rows[g] = newRow(g)
	}
	return m.rows[g]
}
