package api

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"time"

	"usher.dev/usher/libs/armada/queues"
	logv1 "usher.dev/usher/proto/usher/log/v1"
	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
)

// armadaChange points only to what never changes, so it may outlast a read.
type armadaChange struct {
	*logv1.ArmadaPast
	of *logv1.Object
	// later counts the resource's changes that follow it in the same record. Unlike an index,
	// that stays the same as changes come and go.
	later uint64
}

// changes yields those of the resource's namespace, the newest first.
func (r armadaResource) changes() iter.Seq[armadaChange] {
	return func(yield func(armadaChange) bool) {
		var last armadaChange
		for _, past := range slices.Backward(r.situation.Recent) {
			if past.Change.GetNamespace() != r.Namespace {
				continue
			}
			c := armadaChange{ArmadaPast: past, of: r.Object}
			if past.Sequence == last.GetSequence() {
				c.later = last.later + 1
			}
			if last = c; !yield(c) {
				return
			}
		}
	}
}

// ListArmadaDrifts implements the API.
func (s *Service) ListArmadaDrifts(ctx context.Context, r *visibilityv1.ListArmadaDriftsRequest) (*visibilityv1.ListArmadaDriftsResponse, error) {
	var p pager
	out := &visibilityv1.ListArmadaDriftsResponse{}
	drifts, err := ask(ctx, s, r, func(v *view) (drifts []armadaChange, err error) {
		if p, err = newPager(r); err != nil {
			return nil, err
		}
		out.Log = v.position
		for resource := range v.armadaResources(r.Namespace) {
			drifts = slices.AppendSeq(drifts, filter(resource.changes(), armadaChange.aboutDrift))
		}
		return drifts, nil
	})
	if err != nil {
		return nil, err
	}
	// They came in the order of the rest of their keys.
	slices.SortStableFunc(drifts, func(a, b armadaChange) int { return cmp.Compare(b.Sequence, a.Sequence) })
	drifts, out.Total, out.NextPageToken = cut(p, slices.Values(drifts), func(c armadaChange) key {
		return key{names: []string{fmt.Sprintf("%016x", ^c.Sequence), c.of.Name, c.of.Namespace}, number: c.later}
	})
	out.Items = each(drifts, armadaChange.describe)
	return out, nil
}

func (c armadaChange) aboutDrift() bool {
	kind := c.Change.GetKind()
	return kind == queues.Drifted || kind == queues.Repaired || kind == queues.DriftEnded
}

func (c armadaChange) describe() *visibilityv1.ArmadaChange {
	out := &visibilityv1.ArmadaChange{
		Namespace: c.of.Namespace, Name: c.of.Name, Kind: queues.KindName(c.Change.Kind), Sequence: c.Sequence,
		OmittedDifferences: c.Change.Omitted, Missing: c.Change.Missing,
		Message: queues.Summarize(&logv1.ArmadaChange{Kind: c.Change.Kind, Message: c.Change.Message}),
		Differences: each(c.Change.Differences, func(d *logv1.ArmadaDifference) *visibilityv1.ArmadaDifference {
			return &visibilityv1.ArmadaDifference{Field: d.Field, Before: d.Before, After: d.After}
		}),
	}
	if c.Sequence > 0 {
		out.Time = timestamp(time.Unix(0, c.TimeUnixNano))
	}
	return out
}
