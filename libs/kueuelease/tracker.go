package kueuelease

import (
	"maps"
	"slices"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
)

// greatestSkew is how far Kueue's clock may be behind ours when we first see its Lease.
const greatestSkew = time.Minute

// Tracker judges Leases by when it saw them change, so that Kueue's clock need not agree
// with ours. The zero Tracker is ready, and safe for concurrent use.
type Tracker struct {
	mu   sync.Mutex
	seen map[string]sighting // by namespace
}

type sighting struct {
	lease *coordinationv1.Lease
	until time.Time
}

// Look takes in the Leases that exist at now, and returns one that is live, or nil. One that
// was deleted lasts as it would have otherwise, since a Kueue that runs creates it again.
func (t *Tracker) Look(leases []*coordinationv1.Lease, now time.Time) *coordinationv1.Lease {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.seen == nil {
		t.seen = map[string]sighting{}
	}
	for _, lease := range leases {
		switch last, known := t.seen[lease.Namespace]; {
		case !known && !Live(lease, now.Add(-greatestSkew)):
			t.seen[lease.Namespace] = sighting{lease: lease} // what an old Kueue left must not hold up every start
		case !known || !last.lease.Spec.RenewTime.Equal(lease.Spec.RenewTime):
			t.seen[lease.Namespace] = sighting{lease, now.Add(patience(lease))}
		}
	}
	for _, namespace := range slices.Sorted(maps.Keys(t.seen)) {
		if s := t.seen[namespace]; now.Before(s.until) {
			return s.lease
		}
	}
	return nil
}
