package history

import (
	"maps"
	"math/big"
	"slices"
	"time"

	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// sample is a series after a record that touched it.
type sample struct {
	series
	levels figures
	// waits are those of the workloads that the record gave quota.
	waits []time.Duration
}

// meter keeps every series' levels, at a cost that follows what a record changed.
type meter struct {
	levels   map[series]figures
	holdings map[string]part         // by UID
	lines    map[state.Name]part     // of LocalQueues
	affects  map[string][]state.Name // by UID: what an object bears on

	// Since the last read.
	stale   map[state.Name]bool
	touched map[series][]time.Duration
}

// newMeter returns one whose first read gives every series.
func newMeter(s *state.State) *meter {
	m := &meter{
		levels: map[series]figures{}, holdings: map[string]part{}, lines: map[state.Name]part{}, affects: map[string][]state.Name{},
		stale: map[state.Name]bool{}, touched: map[series][]time.Duration{},
	}
	for o := range s.Objects() {
		m.define(o)
	}
	for w := range s.Workloads() {
		m.follow(w.Object.Uid, w)
	}
	return m
}

// notice looks for a change to a queue or a namespace. One that the fold ignored does no harm.
func (m *meter) notice(s *state.State, event *logv1.Event) {
	if o := event.GetObserved(); o != nil {
		m.define(o)
	} else if gone := event.GetGone(); gone != nil {
		if m.review(gone.Uid); s.Object(gone.Uid) == nil {
			delete(m.affects, gone.Uid)
		}
	}
}

func (m *meter) define(o *logv1.Object) {
	if kind := state.KindOf(o); kind == state.KindClusterQueue || kind == state.KindLocalQueue || kind == state.KindNamespace {
		m.affects[o.Uid] = []state.Name{{Kind: kind, Namespace: o.Namespace, Name: o.Name}}
		m.review(o.Uid)
	}
}

func (m *meter) review(uid string) {
	for _, name := range m.affects[uid] {
		m.stale[name] = true
	}
}

// follow takes a workload as it is now, or nil if it was removed.
func (m *meter) follow(uid string, w *state.Workload) {
	m.review(uid)
	delete(m.affects, uid)
	var holding part
	if w != nil {
		name := state.Name{Kind: state.KindLocalQueue, Namespace: w.Object.Namespace, Name: w.Fact.Demand.GetQueue()}
		m.affects[uid] = []state.Name{name}
		if r := w.Reservation; r != nil {
			name.Name = r.LocalQueue.Name
			m.affects[uid] = append(m.affects[uid], name)
			holding = holdingOf(r)
		}
		m.review(uid)
	}
	replace(m, m.holdings, uid, holding)
}

func (m *meter) admit(w *state.Workload, wait time.Duration) {
	s := seriesOf(w.Reservation.ClusterQueue.Name, w.Reservation.LocalQueue)
	m.touched[s] = append(m.touched[s], wait)
	m.touched[s.whole()] = append(m.touched[s.whole()], wait)
}

func replace[K comparable](m *meter, parts map[K]part, key K, now part) {
	old := parts[key]
	if old.series == now.series && old.levels.equal(now.levels) {
		return
	}
	m.add(old, minusOne)
	m.add(now, one)
	if parts[key] = now; now.series == (series{}) {
		delete(parts, key)
	}
}

func (m *meter) add(p part, sign *big.Int) {
	if len(p.levels) == 0 {
		return
	}
	for _, s := range []series{p.series, p.series.whole()} {
		if m.levels[s] == nil {
			m.levels[s] = figures{}
		}
		if m.levels[s].addAll(p.levels, sign); len(m.levels[s]) == 0 {
			delete(m.levels, s)
		}
		m.touch(s)
	}
}

func (m *meter) touch(s series) {
	if _, found := m.touched[s]; !found {
		m.touched[s] = nil
	}
}

// read returns the series that may have changed since the last read.
func (m *meter) read(s *state.State) (samples []sample) {
	m.reviewSelections()
	for name := range m.stale {
		switch name.Kind {
		case state.KindClusterQueue:
			m.touch(series{ClusterQueue: name.Name})
		case state.KindLocalQueue:
			replace(m, m.lines, name, lineOf(s.LocalQueue(name.Namespace, name.Name)))
		}
	}
	for touched, waits := range m.touched {
		levels := m.levels[touched].clone()
		if cq := s.ClusterQueue(touched.ClusterQueue); cq != nil && touched == touched.whole() {
			addQuota(levels, cq)
		}
		samples = append(samples, sample{touched, levels, waits})
	}
	m.stale, m.touched = map[state.Name]bool{}, map[series][]time.Duration{}
	return samples
}

// reviewSelections finds the lines whose ClusterQueue may have begun or ceased to select their namespace.
func (m *meter) reviewSelections() {
	if !slices.ContainsFunc(slices.Collect(maps.Keys(m.stale)), func(name state.Name) bool { return name.Kind != state.KindLocalQueue }) {
		return
	}
	for name, line := range m.lines {
		if m.stale[state.Name{Kind: state.KindNamespace, Name: name.Namespace}] || m.stale[state.Name{Kind: state.KindClusterQueue, Name: line.series.ClusterQueue}] {
			m.stale[name] = true
		}
	}
}
