package scheduler

import (
	"slices"

	"usher.dev/usher/libs/state"
)

// full reports whether a tree is sure to have nothing to decide, because nobody may preempt and
// no shape fits what is free. Most passes over a busy tree are so, and this needs no order and no flavors.
func (p *pass) full() bool {
	if len(p.claims)+len(p.spoilt) > 0 || slices.ContainsFunc(p.tree.Queues, preempts) {
		return false
	}
	free := map[string]int64{}
	for _, cq := range p.tree.Queues {
		clear(free)
		for key := range cq.Nominal {
			free[key.Resource] = max(free[key.Resource], p.held.Available(cq.Node, key))
		}
		for lq := range cq.LocalQueues() {
			for shape := range lq.Shapes() {
				if !exceeds(shape.First(), free) {
					return false
				}
			}
		}
	}
	return true
}

// exceeds reports whether one of w's pod sets, at its least, needs more of a resource than any flavor has free.
func exceeds(w *state.Workload, free map[string]int64) bool {
	shrinks, least := shrinkable(w)
	for i := range w.Fact.Demand.GetPodSets() {
		pods := w.Pods(i)
		if i == shrinks {
			pods = least
		}
		for _, request := range w.Requests(i) {
			if most, covered := free[request.Resource]; covered && request.Amount*int64(pods) > most {
				return true
			}
		}
	}
	return false
}
