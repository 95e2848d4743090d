package audit

import (
	"fmt"
	"slices"
	"time"

	"usher.dev/usher/libs/quota"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// checkQuota takes a record's admissions out of the state that they led to, and puts them back one
// by one. So it judges them by the quota when they took effect, whatever their basis was.
func checkQuota(s *state.State, decisions []*logv1.Event) *Difference {
	usages := map[*state.Tree]*quota.Usage{}
	for _, d := range decisions {
		if w := s.Workload(d.GetAdmitted().GetUid()); d.GetAdmitted() != nil && w.Reservation != nil {
			cq := w.Reservation.ClusterQueue
			if usages[cq.Tree] == nil {
				usages[cq.Tree] = cq.Tree.Usage()
			}
			usages[cq.Tree].Remove(cq.Node, w.Reservation.Amounts())
		}
	}
	for _, d := range decisions {
		w := s.Workload(d.GetAdmitted().GetUid())
		if d.GetAdmitted() == nil || w.Reservation == nil {
			continue
		}
		cq, amounts := w.Reservation.ClusterQueue, w.Reservation.Amounts()
		for _, key := range amounts.Keys() {
			if room := usages[cq.Tree].Available(cq.Node, key); amounts[key] > room {
				return &Difference{
					Kind: QuotaExceeded, Sequence: s.Sequence, Message: "it takes ClusterQueue " + cq.Name + " above its quota", Found: sideOf(s, d),
					Expected: Side{Summary: fmt.Sprintf("at most %s:%s=%s, which is what was free", key.Flavor, key.Resource, quota.Format(key.Resource, room))},
				}
			}
		}
		usages[cq.Tree].Add(cq.Node, amounts)
	}
	return nil
}

// Excess is usage above quota that no decision caused: quota was lowered, or running work was adopted.
type Excess struct {
	Sequence uint64    `json:"sequence"`
	Time     time.Time `json:"time"`
	// Of is "ClusterQueue NAME" or "Cohort NAME".
	Of       string `json:"of"`
	Flavor   string `json:"flavor"`
	Resource string `json:"resource"`
	Usage    string `json:"usage"`
	Limit    string `json:"limit"`
}

const keptExcesses = 20

type place struct {
	of string
	quota.Key
}

// mayExceed reports whether a record has a fact that can put usage above quota.
func mayExceed(record *logv1.Record) bool {
	return slices.ContainsFunc(record.Events, func(e *logv1.Event) bool {
		return e.GetAdopted() != nil || e.GetObserved().GetClusterQueue() != nil || e.GetObserved().GetCohort() != nil || e.GetGone() != nil
	})
}

// noteExcesses reports each when it begins, in the trees that have changed since that record.
func (v *verifier) noteExcesses(s *state.State, since uint64) {
	for tree := range s.Trees() {
		if tree.Changed() < since {
			continue
		}
		v.noteBelow(s, tree.Root, tree.Usage())
	}
}

func (v *verifier) noteBelow(s *state.State, node *quota.Node, usage *quota.Usage) {
	of, keys := "Cohort "+node.Name, node.Keys()
	if cq := s.ClusterQueue(node.Name); cq != nil && cq.Node == node {
		of, keys = "ClusterQueue "+node.Name, append(keys, cq.Usage.Keys()...) // it may hold what it no longer defines
	}
	for _, key := range keys {
		used, limit := usage.Of(node, key), node.Ceiling(key)
		if node.Parent == nil {
			limit = node.Quota(key)
		}
		switch at := (place{of, key}); {
		case used <= limit:
			delete(v.over, at)
		case !v.over[at]:
			v.over[at] = true
			if v.report.ExcessCount++; len(v.report.Excesses) < keptExcesses {
				v.report.Excesses = append(v.report.Excesses,
					Excess{s.Sequence, s.Time, of, key.Flavor, key.Resource, quota.Format(key.Resource, used), quota.Format(key.Resource, limit)})
			}
		}
	}
	for _, child := range node.Children {
		v.noteBelow(s, child, usage)
	}
}
