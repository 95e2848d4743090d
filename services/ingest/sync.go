package ingest

import (
	"context"
	"slices"
	"strings"
	"time"

	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Sync appends all that the log lacks, then what it has too much, then the mark.
func (t *Term) Sync(ctx context.Context) error {
	began := time.Now()
	// The mark vouches as a heartbeat does, and the watches may have failed since the election.
	if err := t.cluster.Check(); err != nil {
		return err
	}
	if err := t.deferDuring(ctx, func() error { return t.compareAll(ctx) }); err != nil {
		return err
	}
	return t.vouch(ctx, began, &logv1.Event{Kind: &logv1.Event_Synced{Synced: &logv1.Synced{}}})
}

func (t *Term) compareAll(ctx context.Context) error {
	if err := t.compare(ctx, t.everything(), func(_ change, events []*logv1.Event, err error) error {
		if err != nil {
			return err
		}
		return t.add(ctx, events...)
	}); err != nil {
		return err
	}
	if err := t.flush(ctx); err != nil {
		return err
	}
	return t.addLeftovers(ctx)
}

// everything lists the cached objects, then those that only the log has, and then their CRDs.
func (t *Term) everything() []change {
	var keys, surplus []change
	cached := map[string]bool{kueueUID: true}
	for _, kind := range t.cluster.kinds {
		for _, uid := range t.cluster.sources[kind].uids() {
			keys, cached[uid] = append(keys, change{objectKey: objectKey{kind, uid}}), true
		}
	}
	var frameworks []change
	for _, name := range t.cluster.frameworkNames() {
		c := frameworkChange(name)
		frameworks, cached[c.uid] = append(frameworks, c), true
	}
	if t.cluster.ArmadaQueues != nil {
		frameworks, cached[armadaCRD.uid] = append(frameworks, armadaCRD), true
	}
	t.log.Read(func(s *state.State) {
		for o := range s.Objects() {
			if !cached[o.Uid] && !t.cluster.gates(o) && o.GetFrameworkAccess() == nil && o.GetArmadaLink() == nil { // which are queue-sync's to say
				surplus = append(surplus, change{objectKey: objectKey{state.KindOf(o), o.Uid}})
			}
		}
	})
	slices.SortFunc(surplus, func(a, b change) int { return strings.Compare(a.uid, b.uid) })
	return slices.Concat(keys, t.podChanges(), surplus, frameworks)
}
