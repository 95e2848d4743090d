package scheduler

import "usher.dev/usher/libs/state"

// setPrecedent remembers a nominee that fits in the first flavors that suit it. For as long as
// those have room, the rest of its shape would be given exactly the same.
func (p *pass) setPrecedent(n *nominee) {
	if n.grade != fits || n.fellBack {
		return
	}
	if p.precedents == nil {
		p.precedents = map[*state.Shape]*nominee{}
	}
	p.precedents[n.Shape()] = n
}

// byPrecedent nominates w for its precedent's admission, or returns nil if that might not be its best.
func (p *pass) byPrecedent(w *state.Workload) *nominee {
	like := p.precedents[w.Shape()]
	if like == nil || len(p.reserves) > 0 {
		return nil
	}
	cq, level := like.queue, 0
	for key, need := range like.amounts {
		if need > cq.Node.Potential(key) || need > p.room(w, key, need) {
			return nil
		}
		level = max(level, p.level(p.planned.SourceOf(cq.Node, key, need)))
	}
	if level > 0 && cq.Spec.Fungibility.GetAvoidBorrowing() {
		return nil
	}
	return &nominee{Workload: w, queue: cq, prospect: prospect{fits, level}, admission: like.admission, amounts: like.amounts}
}
