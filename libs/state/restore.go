package state

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"usher.dev/usher/libs/fairshare"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// RestoreEncoded is Restore for a marshalled snapshot.
func RestoreEncoded(data []byte) (*State, error) {
	d, snapshot := &decoder{}, &logv1.Snapshot{}
	if err := decode(d, data, snapshot, (*decoder).snapshot); err != nil {
		return nil, err
	}
	s, err := Restore(snapshot)
	if err == nil {
		s.decoder = d // so that later facts share what these workloads do
	}
	return s, err
}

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
	s.Policy, s.Aging, s.leaders = snapshot.Policy, agingOf(snapshot.Policy.GetFairSharing()), snapshot.Leaders
	for _, saved := range snapshot.Tombstones {
		s.tombstones.push(tombstone{saved.Uid, edition{saved.Version, saved.Turn}, fromNanos(saved.ExpiresUnixNano)})
	}

	for _, o := range snapshot.Objects {
		s.objects[o.Uid] = o
		s.named.set(o)
	}
	s.podDefault = s.findPodDefault()
	for _, o := range snapshot.Objects {
		switch name := nameOf(o); name.Kind {
		case KindCohort, KindClusterQueue, KindLocalQueue, KindArmadaQueue:
			s.redefine(name, nil, o)
		}
	}
	for _, saved := range snapshot.ArmadaQueues {
		s.changeArmadaQueue(saved.Standing.Name, func(q *ArmadaQueue) { q.Standing, q.Recent = saved.Standing, saved.Recent })
	}
	s.replant()
	s.workloads = make(map[string]*Workload, len(snapshot.Workloads))
	for _, saved := range snapshot.Workloads {
		s.restoreWorkload(saved)
		s.effects.Workloads = s.effects.Workloads[:0]
	}

	// These come last, because deriving the rest has marked every queue as changed.
	for _, saved := range snapshot.ClusterQueues {
		cq := s.ensureClusterQueue(saved.Name)
		cq.revision, cq.Changed, cq.stirred, cq.freed, cq.parked = saved.Revision, saved.Changed, saved.Stirred, saved.Freed, saved.Parked
		cq.Runtimes = convert[time.Duration](saved.RuntimeNanos)
		restoreAccount(&cq.Account, saved.Account)
	}
	for _, tree := range s.trees {
		tree.revision = slices.MaxFunc(tree.Queues, func(a, b *ClusterQueue) int { return cmp.Compare(a.revision, b.revision) }).revision
	}
	for _, saved := range snapshot.LocalQueues {
		lq := s.ensureLocalQueue(saved.Namespace, saved.Name)
		lq.revision, lq.Changed, lq.inherited = saved.Revision, saved.Changed, saved.Inherited
		lq.Runtimes = convert[time.Duration](saved.RuntimeNanos)
		restoreAccount(&lq.Account, saved.Account)
	}
	s.effects = Effects{}
	return s, nil
}

func (s *State) restoreWorkload(saved *logv1.WorkloadState) {
	w := &Workload{
		Object: saved.Object, Fact: saved.Object.GetWorkload(), Gone: saved.Gone, Epoch: saved.Epoch, KueueEpoch: saved.KueueEpoch, arrival: saved.Arrival,
		ClassPriority: saved.ClassPriority, Evictions: maps.Clone(saved.Evictions),
		Claim: saved.Claim, Claimed: saved.Claimed, Ran: time.Duration(saved.RanNanos), Timeouts: saved.Timeouts,
	}
	w.setClass(Name{Kind: Kind(saved.ClassKind), Name: saved.ClassName})
	s.addWorkload(w)
	if saved.Claims != 0 || saved.CoolsUnixNano != 0 {
		w.streak = &streak{saved.Claims, fromNanos(saved.CoolsUnixNano)}
	}
	if stop := saved.Stop; stop != nil {
		w.Stop = &Stop{
			Cause: Cause{stop.Reason, stop.Message}, Time: fromNanos(stop.TimeUnixNano), Done: stop.Done,
			RequeueAt: fromNanos(stop.RequeueUnixNano), Deactivating: stop.Deactivating, PreemptionReason: stop.PreemptionReason, Preemptor: stop.Preemptor,
		}
	}
	if r := saved.Refusal; r != nil {
		w.Refusal = &Refusal{Message: r.Message, Count: int(r.Count), RetryAt: fromNanos(r.RetryUnixNano)}
	}
	if held := saved.Reservation; held != nil {
		r := s.reserve(w, held.Admission, false)
		r.Since, r.outdated, r.Admitted, r.Updates = fromNanos(held.SinceUnixNano), held.Outdated, fromNanos(held.AdmittedUnixNano), held.Updates
		r.Started, r.Ready, r.ReadyChanged = fromNanos(held.StartedUnixNano), held.Ready, fromNanos(held.ReadyChangedUnixNano)
		for i, pods := range held.Pods {
			s.hold(r, i, pods)
		}
	}
	s.update(w, func() { w.revision = saved.Revision })
}

func restoreAccount(account *fairshare.Account, saved *logv1.Account) {
	consumed := map[string]float64{}
	for _, e := range saved.GetEntries() {
		consumed[e.Resource] = e.Consumed
	}
	account.Restore(fromNanos(saved.GetSettledUnixNano()), consumed)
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
	for _, q := range snapshot.ArmadaQueues {
		if err := checkStanding(q.Standing); err != nil {
			return err
		}
	}
	return checkPolicy(snapshot.Policy)
}
