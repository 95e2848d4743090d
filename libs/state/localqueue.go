package state

import (
	"iter"
	"maps"
	"slices"

	"github.com/tidwall/btree"

	"usher.dev/usher/libs/fairshare"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// LocalQueue is one tenant's line of workloads and its past usage. Both belong to
// the name, so deleting and re-creating the object clears neither.
type LocalQueue struct {
	Namespace, Name string
	// Spec and ClusterQueue are nil in a placeholder.
	Spec         *logv1.LocalQueue
	ClusterQueue *ClusterQueue
	// Selected says that the ClusterQueue's namespaceSelector matches its namespace.
	Selected bool
	Ledger
	// Changed is the last record that could alter what it reports.
	Changed uint64

	revision  uint64
	shapes    btree.Map[string, *Shape]
	waiting   int
	inherited bool // its usage was adopted once, and must not be again
}

// Stopped reports whether its stop policy holds its workloads back.
func (lq *LocalQueue) Stopped() bool {
	return lq.Spec.GetStopPolicy() != logv1.StopPolicy_STOP_POLICY_UNSPECIFIED
}

// Pending counts the workloads in line. As in Kueue, a stopped queue has none.
func (lq *LocalQueue) Pending() int {
	if lq.Stopped() {
		return 0
	}
	return lq.waiting
}

// Shapes yields its waiting workloads, grouped. No shape is empty.
func (lq *LocalQueue) Shapes() iter.Seq[*Shape] { return values(&lq.shapes) }

// Variety counts its Shapes.
func (lq *LocalQueue) Variety() int { return lq.shapes.Len() }

// Waiting yields its waiting workloads, shape by shape, even if it is stopped.
func (lq *LocalQueue) Waiting() iter.Seq[*Workload] {
	return func(yield func(*Workload) bool) {
		for shape := range lq.Shapes() {
			for w := range shape.workloads.Scan {
				if !yield(w) {
					return
				}
			}
		}
	}
}

func queueKey(namespace, name string) string { return namespace + "/" + name }

func (s *State) ensureLocalQueue(namespace, name string) *LocalQueue {
	lq := s.LocalQueue(namespace, name)
	if lq == nil {
		lq = &LocalQueue{Namespace: namespace, Name: name, Ledger: newLedger(), revision: s.Sequence}
		s.localQueues.Set(queueKey(namespace, name), lq)
		s.queuesByName[place{namespace, name}] = lq
	}
	return lq
}

func (s *State) pruneLocalQueue(lq *LocalQueue) {
	if lq.Spec == nil && lq.waiting == 0 && lq.Reserving() == 0 && lq.Account.Unused() {
		s.localQueues.Delete(queueKey(lq.Namespace, lq.Name))
		delete(s.queuesByName, place{lq.Namespace, lq.Name})
	}
}

// forgetFadedQueues drops deleted queues once their usage has decayed to nothing,
// so that the state does not grow with every queue that there ever was.
func (s *State) forgetFadedQueues() {
	for _, lq := range s.localQueues.Values() {
		if account := lq.Account.At(s.Time, s.Aging); lq.Spec == nil && lq.Reserving() == 0 && account.Faded() {
			lq.Account = fairshare.Account{}
			s.pruneLocalQueue(lq)
		}
	}
}

func (s *State) defineLocalQueue(namespace, name string, spec *logv1.LocalQueue) {
	lq, key := s.ensureLocalQueue(namespace, name), queueKey(namespace, name)
	if old := lq.ClusterQueue; old != nil {
		old.localQueues.Delete(key)
		old.Changed = s.Sequence
		s.pruneClusterQueue(old)
	}
	lq.Spec, lq.ClusterQueue = spec, nil
	if spec != nil {
		lq.ClusterQueue = s.ensureClusterQueue(spec.ClusterQueue)
		lq.ClusterQueue.localQueues.Set(key, lq)
	}
	s.reviseLocalQueue(lq)
	s.reviewHolders(&lq.Ledger)
	s.pruneLocalQueue(lq)
}

func (s *State) reviseLocalQueue(lq *LocalQueue) {
	lq.revision, lq.Selected = s.Sequence, false
	s.touch(lq)
	if lq.ClusterQueue == nil {
		return
	}
	lq.ClusterQueue.freed = s.Sequence // its workloads may be new to the line
	// Until a namespace's labels are known, only the empty selector is sure to match.
	selector := lq.ClusterQueue.Spec.GetNamespaceSelector()
	namespace := s.named.get(Name{Kind: KindNamespace, Name: lq.Namespace}).GetCoreNamespace()
	if selector != nil && (namespace != nil || len(selector.Requirements) == 0) {
		lq.Selected = !slices.ContainsFunc(selector.Requirements, func(r *logv1.Requirement) bool {
			return !Meets(namespace.Labels, r)
		})
	}
}

func (s *State) touch(lq *LocalQueue) {
	lq.Changed = s.Sequence
	if lq.ClusterQueue != nil {
		lq.ClusterQueue.Changed = s.Sequence
	}
}

// adoptUsage takes the figures as they stand: nothing tells what ran since.
func (s *State) adoptUsage(e *logv1.UsageAdopted) {
	if s.Synced != 0 {
		return
	}
	lq := s.ensureLocalQueue(e.Namespace, e.Name)
	if lq.inherited {
		return
	}
	lq.inherited = true
	accounts := []*fairshare.Account{&lq.Account}
	if lq.ClusterQueue != nil {
		accounts = append(accounts, &lq.ClusterQueue.Account)
	}
	for _, account := range accounts {
		account.Settle(s.Time, s.Aging)
		for _, resource := range slices.Sorted(maps.Keys(e.Consumed)) {
			account.Inherit(resource, e.Consumed[resource])
		}
	}
	s.touch(lq)
	s.pruneLocalQueue(lq)
}
