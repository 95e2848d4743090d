package state

import (
	"bytes"
	"maps"
	"slices"
	"strings"
	"time"

	"usher.dev/usher/libs/fairshare"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// SnapshotFormat is the newest snapshot format that this code can restore, and the one it writes.
const SnapshotFormat = 1

// Snapshot returns all that Restore needs. It shares only messages that never
// change, so it can be encoded while the fold moves on.
func (s *State) Snapshot() *logv1.Snapshot {
	snapshot := s.saveHead()
	snapshot.Objects = slices.SortedFunc(s.named.all(), func(a, b *logv1.Object) int { return strings.Compare(a.Uid, b.Uid) })
	for _, stone := range s.tombstones.oldest {
		snapshot.Tombstones = append(snapshot.Tombstones, &logv1.Tombstone{
			Uid: stone.uid, Version: stone.at.version, Turn: stone.at.turn, ExpiresUnixNano: toNanos(stone.expires),
		})
	}
	for cq := range values(&s.clusterQueues) {
		snapshot.ClusterQueues = append(snapshot.ClusterQueues, cq.save())
	}
	for lq := range s.LocalQueues() {
		snapshot.LocalQueues = append(snapshot.LocalQueues, lq.save())
	}
	for q := range s.ArmadaQueues() {
		if q.Standing != nil {
			snapshot.ArmadaQueues = append(snapshot.ArmadaQueues, &logv1.ArmadaQueueState{Standing: q.Standing, Recent: q.Recent})
		}
	}
	snapshot.Workloads = slices.Grow(snapshot.Workloads, len(s.workloads))
	for _, w := range s.find(func(*Workload) bool { return true }) {
		snapshot.Workloads = append(snapshot.Workloads, w.save())
	}
	return snapshot
}

func (s *State) saveHead() *logv1.Snapshot {
	snapshot := &logv1.Snapshot{
		Format: SnapshotFormat, Sequence: s.Sequence, TimeUnixNano: toNanos(s.Time), Policy: s.Policy, Arrivals: s.arrivals,
		Synced: s.Synced, Vouched: s.Vouched, VouchedUnixNano: toNanos(s.VouchedAt), Leaders: s.leaders,
	}
	for _, digest := range s.recent {
		snapshot.Digests = append(snapshot.Digests, bytes.Clone(digest[:]))
	}
	return snapshot
}

func (cq *ClusterQueue) save() *logv1.ClusterQueueState {
	return &logv1.ClusterQueueState{
		Name: cq.Name, Revision: cq.revision, Changed: cq.Changed, Stirred: cq.stirred, Freed: cq.freed, Parked: cq.parked,
		Account: saveAccount(&cq.Account), RuntimeNanos: convert[int64](cq.Runtimes),
	}
}

func (lq *LocalQueue) save() *logv1.LocalQueueState {
	return &logv1.LocalQueueState{
		Namespace: lq.Namespace, Name: lq.Name, Revision: lq.revision, Changed: lq.Changed, Inherited: lq.inherited,
		Account: saveAccount(&lq.Account), RuntimeNanos: convert[int64](lq.Runtimes),
	}
}

func saveAccount(account *fairshare.Account) *logv1.Account {
	saved := &logv1.Account{SettledUnixNano: toNanos(account.Settled())}
	for resource, consumed := range account.Consumed() {
		saved.Entries = append(saved.Entries, &logv1.AccountEntry{Resource: resource, Consumed: consumed})
	}
	return saved
}

func (w *Workload) save() *logv1.WorkloadState {
	saved := &logv1.WorkloadState{
		Object: w.Object, Arrival: w.arrival, Revision: w.revision, Epoch: w.Epoch, KueueEpoch: w.KueueEpoch, Gone: w.Gone,
		ClassKind: string(w.Class().Kind), ClassName: w.Class().Name, ClassPriority: w.ClassPriority, Evictions: maps.Clone(w.Evictions),
		Claim: w.Claim, Claimed: w.Claimed, RanNanos: int64(w.Ran), Timeouts: w.Timeouts,
	}
	if streak := w.streak; streak != nil {
		saved.Claims, saved.CoolsUnixNano = streak.claims, toNanos(streak.cools)
	}
	if r := w.Reservation; r != nil {
		saved.Reservation = &logv1.ReservationState{
			Admission: r.Admission, SinceUnixNano: toNanos(r.Since), Pods: slices.Clone(r.Pods), Outdated: r.outdated,
			AdmittedUnixNano: toNanos(r.Admitted), Updates: r.Updates, StartedUnixNano: toNanos(r.Started), Ready: r.Ready, ReadyChangedUnixNano: toNanos(r.ReadyChanged),
		}
	}
	if stop := w.Stop; stop != nil {
		saved.Stop = &logv1.StopState{
			Reason: stop.Reason, Message: stop.Message, TimeUnixNano: toNanos(stop.Time), Done: stop.Done,
			RequeueUnixNano: toNanos(stop.RequeueAt), Deactivating: stop.Deactivating, PreemptionReason: stop.PreemptionReason, Preemptor: stop.Preemptor,
		}
	}
	if r := w.Refusal; r != nil {
		saved.Refusal = &logv1.RefusalState{Message: r.Message, Count: int64(r.Count), RetryUnixNano: toNanos(r.RetryAt)}
	}
	return saved
}

func convert[To, From ~int64](from []From) (to []To) {
	for _, n := range from {
		to = append(to, To(n))
	}
	return to
}

func toNanos(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixNano()
}

func fromNanos(nanos int64) time.Time {
	if nanos == 0 {
		return time.Time{}
	}
	return time.Unix(0, nanos).UTC()
}
