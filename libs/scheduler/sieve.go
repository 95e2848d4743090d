package scheduler

import (
	"slices"

	"usher.dev/usher/libs/state"
)

// sieve rules out shapes by their size alone, with no order and no flavors. In a busy tree that is
// nearly all of them. It holds only while nobody may preempt, so that what is free can only shrink.
type sieve struct {
	pass *pass
	// free is freeIn by queue, until the next admission.
	free map[*state.ClusterQueue][]state.Need
	// queues and then shapes are yet to be ruled out. The shapes are the first queue's.
	queues []*state.ClusterQueue
	shapes []*state.Shape
	listed bool
}

// sift gives the pass a sieve, if it can have one.
func (p *pass) sift() {
	if len(p.claims)+len(p.spoilt) == 0 && !slices.ContainsFunc(p.tree.Queues, preempts) {
		p.sieve = &sieve{pass: p, free: map[*state.ClusterQueue][]state.Need{}, queues: p.tree.Queues}
	}
}

// full reports whether the tree is sure to have nothing more to decide.
func (s *sieve) full() bool {
	if s == nil {
		return false
	}
	for ; len(s.queues) > 0; s.queues, s.listed = s.queues[1:], false {
		cq := s.queues[0]
		if !s.listed {
			for lq := range cq.LocalQueues() {
				s.shapes = slices.AppendSeq(s.shapes, lq.Shapes())
			}
			s.listed = true
		}
		for ; len(s.shapes) > 0; s.shapes = s.shapes[:len(s.shapes)-1] {
			if !s.excludes(cq, s.shapes[len(s.shapes)-1]) {
				return false
			}
		}
	}
	return true
}

// excludes reports whether a shape is too large for what is free.
func (s *sieve) excludes(cq *state.ClusterQueue, shape *state.Shape) bool {
	if s == nil {
		return false
	}
	free, known := s.free[cq]
	if !known {
		free = s.pass.freeIn(cq)
		s.free[cq] = free
	}
	return exceeds(shape, free)
}

// shrink notes that quota was taken.
func (s *sieve) shrink() {
	if s != nil {
		clear(s.free)
	}
}

// freeIn returns the most of each resource that any one flavor has free for a queue.
func (p *pass) freeIn(cq *state.ClusterQueue) (free []state.Need) {
	for key := range cq.Nominal {
		free = state.AtLeast(free, key.Resource, p.held.Available(cq.Node, key))
	}
	return free
}

func exceeds(shape *state.Shape, free []state.Need) bool {
	for _, most := range free {
		for _, need := range shape.Floor {
			if need.Amount > most.Amount && need.Resource == most.Resource {
				return true
			}
		}
	}
	return false
}
