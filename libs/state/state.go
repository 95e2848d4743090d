// Package state folds the log into queues, quota and usage. Every service holds
// one State, and those that have applied the same records hold the same one.
//
// # Invariants
//
//   - Apply does no I/O, reads no clock and never runs the scheduler. No result
//     depends on the order of a Go map.
//   - Objects may arrive in any order: a queue that is named before it is defined
//     exists as a placeholder. A repeated or older fact changes nothing.
//   - Only a decision or an adoption makes a reservation. A fact can shrink or end
//     one, but never grows it, and the fold never asks whether one fits.
//   - Whatever a decision depends on has a revision, the sequence of the record
//     that last changed it. A decision based on an earlier sequence is void.
//   - An evicted workload keeps its quota until a fact shows the stop's epoch and
//     no pods. A deleted one keeps it until its pods are gone.
//   - A deadline passes only on a heartbeat, so an outage evicts nobody.
//   - While a framework is not available nothing is decided about its jobs, and
//     nothing waits for them to stop or be ready. They keep the quota that they have.
//   - While the cluster is Kueue's to schedule, every decision is void.
//   - A restored snapshot is the state that it was taken of. Whatever the fold
//     remembers must be in the snapshot, or be derived from what is.
//
// Exported fields are for reading. Only Apply writes them, and a State is not safe
// to read while Apply runs.
package state

import (
	"iter"
	"maps"
	"time"

	"github.com/tidwall/btree"

	"usher.dev/usher/libs/fairshare"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// State is the fold of the log up to Sequence.
type State struct {
	Sequence uint64
	Digest   Digest
	// Time is log time: the latest that any record has carried.
	Time time.Time
	// Synced is the sequence of ingest's latest sync mark, or zero before the first.
	Synced uint64
	// Vouched is the sequence of its latest sync mark or heartbeat, and VouchedAt
	// the latest time that one has carried: the log has all that the cluster showed then.
	Vouched   uint64
	VouchedAt time.Time
	// Policy is that of admission's latest term, or nil before the first.
	Policy *logv1.Policy
	// Aging is Policy's fair sharing. Usage is kept even while that is off, with
	// the defaults, so that turning it on does not start from nothing.
	Aging fairshare.Policy

	recent  [basisWindow]Digest // by sequence, modulo its length
	leaders []*logv1.Leader

	objects    map[string]*logv1.Object // the last fact of each live object but workloads, by UID
	named      registry                 // the same
	tombstones tombstones

	clusterQueues btree.Map[string, *ClusterQueue]
	localQueues   btree.Map[string, *LocalQueue] // by namespace/name
	queuesByName  map[place]*LocalQueue          // the same
	shapes        map[needs]*Shape               // see shapeFor
	workloads     map[string]*Workload           // by UID
	arrivals      uint64
	podDefault    string // the PriorityClass of pods that name none

	armadaQueues btree.Map[string, ArmadaQueue]

	trees    []*Tree
	cohorts  map[string]cohortPlace
	uprooted bool // the trees are out of date; never so between records

	directory   *directory
	podGroups   *workloadSet // the groups of pods, by namespace and Workload name
	held        roster       // those that are Held
	unjustified roster       // those that must be stopped
	checked     roster       // those whose checks let them start
	unready     roster       // the holders whose pods are not ready, if they block admission
	claimants   *workloadSet // those that have a Claim, oldest first
	timed       *workloadSet // those that have a deadline, earliest first

	decoder *decoder

	// Of the record being applied.
	effects Effects
	voided  bool // one of its events was not a decision that took effect
}

// New returns the state of an empty log.
func New() *State { return After(0) }

// After returns the state of a log that has lost every record up to sequence, and
// begins a new history with the next.
func After(sequence uint64) *State {
	return &State{
		Sequence:     sequence,
		Aging:        agingOf(nil),
		objects:      map[string]*logv1.Object{},
		named:        registry{},
		tombstones:   tombstones{byUID: map[string]tombstone{}},
		workloads:    map[string]*Workload{},
		directory:    &directory{},
		decoder:      &decoder{},
		queuesByName: map[place]*LocalQueue{},
		shapes:       map[needs]*Shape{},
		podGroups:    newWorkloadSet(groupedBefore),
		claimants:    newWorkloadSet(claimedBefore),
		timed:        newWorkloadSet(dueBefore),
	}
}

// Object returns the last fact about a live object, or nil.
func (s *State) Object(uid string) *logv1.Object {
	if w := s.workloads[uid]; w != nil {
		return w.Object
	}
	return s.objects[uid]
}

// Objects yields the last fact about every live object, in no particular order.
func (s *State) Objects() iter.Seq[*logv1.Object] {
	return func(yield func(*logv1.Object) bool) {
		for _, o := range s.objects {
			if !yield(o) {
				return
			}
		}
		for w := range s.Workloads() {
			if !yield(w.Object) {
				return
			}
		}
	}
}

// Workloads yields them all, in no particular order.
func (s *State) Workloads() iter.Seq[*Workload] { return maps.Values(s.workloads) }

// Workload returns the workload with that UID, or nil.
func (s *State) Workload(uid string) *Workload { return s.workloads[uid] }

// Unjustified yields, by arrival, the workloads that have a StopCause.
func (s *State) Unjustified() iter.Seq[*Workload] { return s.unjustified.all }

// Checked yields, by arrival, the workloads that await checks which are all ready.
func (s *State) Checked() iter.Seq[*Workload] { return s.checked.all }

// Claimants yields the workloads that have a Claim, the oldest claim first.
func (s *State) Claimants() iter.Seq[*Workload] { return s.claimants.Scan }

// Blocker returns a holder whose pods are not ready, and which holds up every admission, or nil.
func (s *State) Blocker() *Workload {
	return s.unready.first()
}

// AdmissionCheck returns the check of that name, or nil.
func (s *State) AdmissionCheck(name string) *logv1.AdmissionCheck {
	return s.named.get(Name{Kind: KindAdmissionCheck, Name: name}).GetAdmissionCheck()
}

// Flavor returns the ResourceFlavor of that name, or nil.
func (s *State) Flavor(name string) *logv1.Flavor {
	return s.named.get(Name{Kind: KindFlavor, Name: name}).GetFlavor()
}

// ClusterQueue returns the ClusterQueue of that name, or nil if none is defined.
func (s *State) ClusterQueue(name string) *ClusterQueue {
	if cq, found := s.clusterQueues.Get(name); found && cq.Spec != nil {
		return cq
	}
	return nil
}

// ClusterQueues yields the defined ClusterQueues by name.
func (s *State) ClusterQueues() iter.Seq[*ClusterQueue] {
	return func(yield func(*ClusterQueue) bool) {
		s.clusterQueues.Scan(func(_ string, cq *ClusterQueue) bool { return cq.Spec == nil || yield(cq) })
	}
}

// LocalQueue returns the LocalQueue of that name, or nil. It is a placeholder,
// with no Spec, if workloads or past usage refer to a queue that is not defined.
func (s *State) LocalQueue(namespace, name string) *LocalQueue {
	return s.queuesByName[place{namespace, name}]
}

// LocalQueues yields all LocalQueues, placeholders too, by namespace/name.
func (s *State) LocalQueues() iter.Seq[*LocalQueue] { return values(&s.localQueues) }

func values[V any](m *btree.Map[string, V]) iter.Seq[V] {
	return func(yield func(V) bool) {
		m.Scan(func(_ string, v V) bool { return yield(v) })
	}
}
