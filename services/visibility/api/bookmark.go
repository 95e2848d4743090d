package api

import (
	"hash/fnv"
	"maps"
	"slices"
	"strings"

	"usher.dev/usher/libs/state"
	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
)

// bookmark is how far a listing has come. Scores move LocalQueues past one another, but
// the order within each one holds, so the last rank listed of each says who is done.
// Only a preemptor stands out of that order, and gets an entry to itself.
type bookmark struct {
	clusterQueue string
	ranks        map[uint64]state.Rank // within that ClusterQueue, by the hash of a LocalQueue's path or a UID
	aside        uint64                // once past the lines, the last arrival listed
}

func newBookmark(token *visibilityv1.PageToken) *bookmark {
	b := &bookmark{clusterQueue: strings.Join(token.GetNames(), ""), ranks: map[uint64]state.Rank{}, aside: token.GetNumber()}
	for _, mark := range token.GetMarks() {
		b.ranks[mark.Queue] = state.Rank{Priority: mark.Priority, QueuedUnix: mark.QueuedUnix, Arrival: mark.Arrival}
	}
	return b
}

func (b *bookmark) token() *visibilityv1.PageToken {
	if b.aside > 0 {
		return &visibilityv1.PageToken{Number: b.aside}
	}
	token := &visibilityv1.PageToken{Names: []string{b.clusterQueue}}
	for _, queue := range slices.Sorted(maps.Keys(b.ranks)) {
		rank := b.ranks[queue]
		token.Marks = append(token.Marks, &visibilityv1.PageMark{Queue: queue, Priority: rank.Priority, QueuedUnix: rank.QueuedUnix, Arrival: rank.Arrival})
	}
	return token
}

func (b *bookmark) clone() *bookmark { return &bookmark{b.clusterQueue, maps.Clone(b.ranks), b.aside} }

// pass takes the workloads of one line in any order.
func (b *bookmark) pass(w *state.Workload) {
	if !inLine(w) {
		b.aside = w.Rank().Arrival
		return
	}
	if name := w.Queue().ClusterQueue.Name; name != b.clusterQueue {
		b.clusterQueue = name
		clear(b.ranks)
	}
	if w.Claim != nil {
		b.ranks[hashOf(w.Object.Uid)] = w.Rank()
	} else if last, found := b.lastOf(w.Queue()); !found || last.Before(w.Rank()) {
		b.ranks[hashOf(pathOf(w.Queue()))] = w.Rank()
	}
}

func (b *bookmark) passedInLine(w *state.Workload) bool {
	_, listed := b.ranks[hashOf(w.Object.Uid)]
	last, found := b.lastOf(w.Queue())
	return listed || found && !last.Before(w.Rank())
}

func (b *bookmark) lastOf(lq *state.LocalQueue) (last state.Rank, found bool) {
	last, found = b.ranks[hashOf(pathOf(lq))]
	return last, found
}

func hashOf(text string) uint64 {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(text))
	return hash.Sum64()
}
