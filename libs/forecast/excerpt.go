package forecast

import (
	"cmp"
	"slices"

	"usher.dev/usher/libs/scheduler"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// MaxWaiting is how many waiting workloads an excerpt takes from a tree's lines together.
const MaxWaiting = 2000

// Excerpt is a copy of one tree: those that hold its quota, and the front of each of its lines.
type Excerpt struct {
	snapshot *logv1.Snapshot
	// shortened has, for each ClusterQueue whose line was cut short, the UID of the last taken.
	shortened map[string]string
}

// TreeOf returns the tree whose quota w asks for, or nil.
func TreeOf(s *state.State, w *state.Workload) *state.Tree { return treeFedBy(s.QueueNamedBy(w)) }

func treeFedBy(lq *state.LocalQueue) *state.Tree {
	if lq == nil {
		return nil
	}
	return treeOf(lq.ClusterQueue)
}

func treeOf(cq *state.ClusterQueue) *state.Tree {
	if cq == nil {
		return nil
	}
	return cq.Tree
}

// Cut copies the tree of a ClusterQueue. If there is no such queue, the excerpt has no quota.
func Cut(s *state.State, clusterQueue string) *Excerpt {
	return cut(s, treeOf(s.ClusterQueue(clusterQueue)), nil)
}

// CutFor copies a LocalQueue, if it exists, and the tree that it feeds.
func CutFor(s *state.State, namespace, localQueue string) *Excerpt {
	lq := s.LocalQueue(namespace, localQueue)
	return cut(s, treeFedBy(lq), lq)
}

func cut(s *state.State, tree *state.Tree, lq *state.LocalQueue) *Excerpt {
	e := &Excerpt{shortened: map[string]string{}}
	if tree == nil {
		e.snapshot = s.Excerpt(nil, nil, lq)
		return e
	}
	var workloads []*state.Workload
	for _, cq := range tree.Queues {
		workloads = slices.AppendSeq(workloads, cq.Holders())
	}
	if w := s.Blocker(); w != nil && w.Reservation.ClusterQueue.Tree != tree {
		workloads = append(workloads, w)
	}
	for w := range s.Claimants() {
		if TreeOf(s, w) == tree {
			workloads = append(workloads, w)
		}
	}
	returning := 0
	for w := range s.AllReturning() {
		if TreeOf(s, w) != tree {
			continue
		}
		if returning++; returning > MaxWaiting {
			break
		}
		workloads = append(workloads, w)
	}
	e.snapshot = s.Excerpt(tree.Queues, append(workloads, e.fronts(s, tree)...), lq)
	return e
}

// fronts shares the room among the lines. The short go first, and leave the long what they do not need.
func (e *Excerpt) fronts(s *state.State, tree *state.Tree) (workloads []*state.Workload) {
	var queues []*state.ClusterQueue
	lengths := map[*state.ClusterQueue]int{}
	for _, cq := range tree.Queues {
		if cq.Inactive == nil {
			queues, lengths[cq] = append(queues, cq), cq.Pending()
		}
	}
	slices.SortStableFunc(queues, func(a, b *state.ClusterQueue) int { return cmp.Compare(lengths[a], lengths[b]) })
	room := MaxWaiting
	for i, cq := range queues {
		share := min(lengths[cq], max(1, room/(len(queues)-i)))
		room -= share
		taken := 0
		for w := range scheduler.Line(s, cq, s.Time) {
			if w.Claim == nil { // a claimant is taken wherever it stands
				workloads = append(workloads, w)
			}
			if taken++; taken == share && share < lengths[cq] {
				e.shortened[cq.Name] = w.Object.Uid
				break
			}
		}
	}
	return workloads
}
