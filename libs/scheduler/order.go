package scheduler

import (
	"cmp"
	"math"
	"slices"

	"usher.dev/usher/libs/quota"
	"usher.dev/usher/libs/state"
)

// first returns the head that the tree serves next.
func (p *pass) first(heads []*nominee) *nominee {
	if p.tree.Root.Height == 0 || !p.byShare() && !p.tree.UsageBased {
		return slices.MinFunc(heads, func(a, b *nominee) int { return cmp.Or(cmp.Compare(a.level, b.level), inBaseOrder(a, b)) })
	}
	n := p.winner(p.tree.Root, heads)
	if at := p.standing(n, n.queue.Node); p.tree.UsageBased {
		n.cohortScore = &at.score
	} else {
		n.cohortScore = new(at.share.Weighted())
	}
	return n
}

func inBaseOrder(a, b *nominee) int {
	if state.Precedes(a.Workload, b.Workload) {
		return -1
	}
	return 1
}

// winner plays off the heads under a node: each child sends up its own winner, and
// those are compared as their children stand.
func (p *pass) winner(node *quota.Node, heads []*nominee) (best *nominee) {
	if len(heads) == 1 {
		return heads[0]
	}
	under := map[*quota.Node][]*nominee{}
	for _, n := range heads {
		child := n.queue.Node.Branch(node)
		under[child] = append(under[child], n)
	}
	var bestAt standing
	for _, child := range node.Children {
		if len(under[child]) > 0 {
			n := p.winner(child, under[child])
			if at := p.standing(n, child); best == nil || cmp.Or(at.compare(bestAt), inBaseOrder(n, best)) < 0 {
				best, bestAt = n, at
			}
		}
	}
	return best
}

// standing is how a node compares with its siblings if it puts up one head. A tree
// goes by share or by score, and leaves the other zero.
type standing struct {
	queueBorrows, borrows bool
	share                 quota.Share
	score                 float64
}

func (a standing) compare(b standing) int {
	return cmp.Or(falseFirst(a.queueBorrows, b.queueBorrows), falseFirst(a.borrows, b.borrows), a.share.Compare(b.share), cmp.Compare(a.score, b.score))
}

func (p *pass) standing(n *nominee, node *quota.Node) (at standing) {
	p.planned.Add(n.queue.Node, n.amounts)
	defer p.planned.Remove(n.queue.Node, n.amounts)
	for key := range n.amounts {
		at.borrows = at.borrows || p.planned.Borrows(node, key, 0)
	}
	if p.tree.UsageBased {
		at.queueBorrows, at.score = n.level > 0, p.score(node)
	} else {
		at.share = p.planned.Share(node)
	}
	return at
}

func (p *pass) score(node *quota.Node) float64 {
	if node.Weight == 0 {
		return math.Inf(1)
	}
	return p.cost(node) / node.Weight
}

// cost is the past usage of the ClusterQueues under a node.
func (p *pass) cost(node *quota.Node) (total float64) {
	if node.Height == 0 {
		if cq := p.state.ClusterQueue(node.Name); cq != nil && cq.Node == node {
			return cq.Scale.Score(p.account(cq), 1)
		}
	}
	for _, child := range node.Children {
		total += p.cost(child)
	}
	return total
}

func falseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}
