package state

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"usher.dev/usher/libs/fairshare"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Restore returns the state that a snapshot was taken of. What the snapshot leaves
// out is derived by the code that derives it in the fold.
func Restore(snapshot *logv1.Snapshot) (*State, error) {
	if err := checkSnapshot(snapshot); err != nil {
		return nil, err
	}
	s := After(snapshot.Sequence)
	for i, digest := range snapshot.Digests {
		s.recent[i] = Digest(digest)
	}
	s.Digest, s.Time, s.arrivals = s.recent[s.Sequence%basisWindow], fromNanos(snapshot.TimeUnixNano), snapshot.Arrivals
	s.Synced, s.Vouched, s.VouchedAt = snapshot.Synced, snapshot.Vouched, fromNanos(snapshot.VouchedUnixNano)
	s.Policy, s.Aging = snapshot.Policy, agingOf(snapshot.Policy.GetFairSharing())
	for _, saved := range snapshot.Tombstones {
		s.tombstones.push(tombstone{saved.Uid, edition{saved.Version, saved.Turn}, fromNanos(saved.ExpiresUnixNano)})
	}

	for _, o := range snapshot.Objects {
		s.objects[o.Uid], s.named[nameOf(o)] = o, o
	}
	s.podDefault = s.findPodDefault()
	for _, o := range snapshot.Objects {
		if name := nameOf(o); name.Kind == KindClusterQueue || name.Kind == KindLocalQueue {
			s.redefine(name, nil, o)
		}
	}
	for _, saved := range snapshot.Workloads {
		s.restoreWorkload(saved)
	}

	// These come last, because deriving the rest has marked every queue as changed.
	for _, saved := range snapshot.ClusterQueues {
		cq := s.ensureClusterQueue(saved.Name)
		cq.revision, cq.Changed = saved.Revision, saved.Changed
	}
	for _, saved := range snapshot.LocalQueues {
		s.ensureLocalQueue(saved.Namespace, saved.Name).restore(saved)
	}
	s.effects = Effects{}
	return s, nil
}

func (s *State) restoreWorkload(saved *logv1.WorkloadState) {
	w := &Workload{
		Object: saved.Object, Fact: saved.Object.GetWorkload(), Gone: saved.Gone, Epoch: saved.Epoch, arrival: saved.Arrival,
		Class: Name{Kind: Kind(saved.ClassKind), Name: saved.ClassName}, ClassPriority: saved.ClassPriority, Evictions: maps.Clone(saved.Evictions),
	}
	s.objects[w.Object.Uid], s.workloads[w.Object.Uid] = w.Object, w
	if stop := saved.Stop; stop != nil {
		w.Stop = &Stop{Cause: Cause{stop.Reason, stop.Message}, Time: fromNanos(stop.TimeUnixNano), Done: stop.Done}
	}
	if r := saved.Refusal; r != nil {
		w.Refusal = &Refusal{Message: r.Message, Count: int(r.Count), RetryAt: fromNanos(r.RetryUnixNano)}
	}
	if r := saved.Reservation; r != nil {
		s.reserve(w, r.Admission)
		w.Reservation.Since, w.Reservation.outdated = fromNanos(r.SinceUnixNano), r.Outdated
		for i, pods := range r.Pods {
			s.hold(w.Reservation, i, pods)
		}
	}
	s.update(w, func() {})
	w.revision = saved.Revision
}

func (lq *LocalQueue) restore(saved *logv1.LocalQueueState) {
	var entries []fairshare.Entry
	for _, e := range saved.Account {
		entries = append(entries, fairshare.Entry{Resource: e.Resource, Reserved: e.Reserved, Consumed: e.Consumed})
	}
	lq.Account = fairshare.AccountOf(fromNanos(saved.SettledUnixNano), entries)
	lq.revision, lq.Changed, lq.inherited = saved.Revision, saved.Changed, saved.Inherited
}

// checkSnapshot finds whatever would stop Restore half way.
func checkSnapshot(snapshot *logv1.Snapshot) error {
	switch {
	case snapshot.Format > SnapshotFormat:
		return fmt.Errorf("it has format %d and this Usher reads up to %d", snapshot.Format, SnapshotFormat)
	case snapshot.Format == 0, len(snapshot.Digests) != basisWindow,
		slices.ContainsFunc(snapshot.Digests, func(d []byte) bool { return len(d) != len(Digest{}) }):
		return errors.New("it is not an Usher snapshot")
	}
	for _, o := range snapshot.Objects {
		if err := checkObject(o); err != nil {
			return fmt.Errorf("object %s: %w", o.Uid, err)
		}
	}
	for _, w := range snapshot.Workloads {
		r := w.Reservation
		if w.Object.GetWorkload() == nil || r != nil && (r.Admission == nil || len(r.Pods) != len(r.Admission.PodSets)) {
			return fmt.Errorf("workload %s is incomplete", w.Object.GetUid())
		}
	}
	return checkPolicy(snapshot.Policy)
}
