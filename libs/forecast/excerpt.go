package forecast

import (
	"cmp"
	"slices"

	"usher.dev/usher/libs/scheduler"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

const (
	// MaxWaiting is how many waiting workloads an excerpt takes from a tree's lines together.
	MaxWaiting = 2000
	// maxShapes is how many of those may differ. Every pass tries each shape, so with more a
	// run would spend its work before it got far.
	maxShapes = 500
)

// Excerpt is a copy of one tree: those that hold its quota, and the front of each of its lines.
type Excerpt struct {
	snapshot *logv1.Snapshot
	// shortened has, for each ClusterQueue whose line was cut short, the UID of the last taken.
	shortened map[string]string
}

// TreeOf returns the tree whose quota w asks for, or nil.
func TreeOf(s *state.State, w *state.Workload) *state.Tree {
	if lq := s.QueueNamedBy(w); lq != nil && lq.ClusterQueue != nil {
		return lq.ClusterQueue.Tree
	}
	return nil
}

// Cut copies the tree of a ClusterQueue. If there is no such queue, the excerpt has no quota.
func Cut(s *state.State, clusterQueue string) *Excerpt { return cut(s, s.ClusterQueue(clusterQueue)) }

// CutFor copies a LocalQueue, those that its score is compared with, and the tree that they feed.
func CutFor(s *state.State, namespace, localQueue string) *Excerpt {
	if lq := s.LocalQueue(namespace, localQueue); lq != nil && lq.ClusterQueue != nil {
		return cut(s, lq.ClusterQueue, slices.Collect(lq.ClusterQueue.LocalQueues())...)
	}
	return cut(s, nil)
}

func cut(s *state.State, cq *state.ClusterQueue, localQueues ...*state.LocalQueue) *Excerpt {
	var queues []*state.ClusterQueue
	var workloads []*state.Workload
	if cq != nil && cq.Tree != nil {
		queues, workloads = cq.Tree.Queues, besideTheLines(s, cq.Tree)
	} else if cq != nil {
		queues = append(queues, cq) // one that is not defined still has a line
	}
	e := &Excerpt{shortened: map[string]string{}}
	e.snapshot = s.Excerpt(queues, append(workloads, e.fronts(s, queues)...), localQueues)
	return e
}

// besideTheLines returns those that bear on a tree whatever their place in line, or without one.
func besideTheLines(s *state.State, tree *state.Tree) (workloads []*state.Workload) {
	for w := range s.AllReturning() {
		if TreeOf(s, w) == tree {
			if workloads = append(workloads, w); len(workloads) == MaxWaiting {
				break
			}
		}
	}
	for w := range s.Claimants() {
		if TreeOf(s, w) == tree {
			workloads = append(workloads, w)
		}
	}
	for _, cq := range tree.Queues {
		workloads = slices.AppendSeq(workloads, cq.Holders())
	}
	if w := s.Blocker(); w != nil && w.Reservation.ClusterQueue.Tree != tree {
		workloads = append(workloads, w)
	}
	return workloads
}

// fronts shares the room among the lines. The short go first, and leave the long what they do not need.
func (e *Excerpt) fronts(s *state.State, queues []*state.ClusterQueue) (workloads []*state.Workload) {
	lengths := map[*state.ClusterQueue]int{}
	for _, cq := range queues {
		lengths[cq] = cq.Pending()
	}
	queues = slices.SortedStableFunc(slices.Values(queues), func(a, b *state.ClusterQueue) int { return cmp.Compare(lengths[a], lengths[b]) })
	room, roomForShapes := MaxWaiting, maxShapes
	for i, cq := range queues {
		sharing, taken, shapes := len(queues)-i, 0, map[*state.Shape]bool{}
		for w := range scheduler.Line(s, cq, s.Time) {
			if w.Claim == nil { // a claimant has been taken already
				workloads = append(workloads, w)
			}
			taken, shapes[w.Shape()] = taken+1, true
			if taken < lengths[cq] && (taken >= room/sharing || len(shapes) >= roomForShapes/sharing) {
				e.shortened[cq.Name] = w.Object.Uid
				break
			}
		}
		room, roomForShapes = room-taken, roomForShapes-len(shapes)
	}
	return workloads
}
