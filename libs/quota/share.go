package quota

import (
	"cmp"
	"math"
)

// Share is how much a node borrows at present: the largest fraction, in thousandths,
// that it takes of any resource that its parent could lend. It is computed by
// division alone, and so is the same on every processor.
type Share struct{ fraction, weight float64 }

// Share returns the node's share. A root has none.
func (u *Usage) Share(n *Node) Share {
	share := Share{weight: n.Weight}
	if n.Parent == nil {
		return share
	}
	borrowed := map[string]int64{}
	for _, c := range n.cells {
		if excess := u.used[c.index] - c.subtree; excess > 0 {
			borrowed[c.Resource] = sum(borrowed[c.Resource], excess)
		}
	}
	for resource, amount := range borrowed {
		if lendable := n.Parent.lendable[resource]; lendable > 0 {
			share.fraction = max(share.fraction, float64(amount)*1000/float64(lendable))
		}
	}
	return share
}

// Zero reports whether the node borrows nothing.
func (s Share) Zero() bool { return s.fraction == 0 }

// Weighted is the fraction over the weight, and infinite for a borrower of weight zero.
func (s Share) Weighted() float64 {
	if s.Zero() {
		return 0
	}
	return s.fraction / s.weight
}

// Rounded is Weighted as a queue's status shows it.
func (s Share) Rounded() int64 {
	if weighted := math.Ceil(s.Weighted()); weighted < math.MaxInt64 {
		return int64(weighted)
	}
	return math.MaxInt64
}

// Compare orders shares. Two borrowers of weight zero compare by what they borrow.
func (s Share) Compare(other Share) int {
	a, b := s.Weighted(), other.Weighted()
	if math.IsInf(a, 1) && math.IsInf(b, 1) {
		a, b = s.fraction, other.fraction
	}
	return cmp.Compare(a, b)
}
