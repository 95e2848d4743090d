package quota

import (
	"maps"
	"slices"
)

// Usage is what is held of one tree's quota. A cohort uses what its children use
// beyond their local quota.
type Usage struct {
	used []int64
	// stray is held of a key that the node does not define, or no longer does.
	stray map[strayKey]int64
}

type strayKey struct {
	node *Node
	Key
}

// NewUsage returns a usage of nothing.
func (t *Tree) NewUsage() *Usage { return &Usage{used: make([]int64, t.cells)} }

// Clone returns a copy.
func (u *Usage) Clone() *Usage { return &Usage{slices.Clone(u.used), maps.Clone(u.stray)} }

// Add counts amounts against a ClusterQueue, whether or not they fit.
func (u *Usage) Add(n *Node, amounts Amounts) {
	for key, amount := range amounts {
		u.change(n, key, amount)
	}
}

// Remove undoes Add.
func (u *Usage) Remove(n *Node, amounts Amounts) {
	for key, amount := range amounts {
		u.change(n, key, -amount)
	}
}

func (u *Usage) change(n *Node, key Key, by int64) {
	var c *cell
	for ; n != nil; n = n.Parent {
		if c = n.cell(key); c != nil {
			break
		}
		if u.stray == nil {
			u.stray = map[strayKey]int64{}
		}
		u.stray[strayKey{n, key}] += by
	}
	for ; c != nil && by != 0; c = c.parent {
		before := u.used[c.index]
		u.used[c.index] += by
		by = max(0, before+by-c.local) - max(0, before-c.local)
	}
}

// Of returns what counts against the node's Quota.
func (u *Usage) Of(n *Node, key Key) int64 {
	if c := n.cell(key); c != nil {
		return u.used[c.index]
	}
	return u.stray[strayKey{n, key}]
}

// Available is how much more the node can take now, borrowing included.
func (u *Usage) Available(n *Node, key Key) int64 {
	if c := n.cell(key); c != nil {
		return max(0, u.available(c))
	}
	return 0
}

// available is negative where quota was lowered below usage.
func (u *Usage) available(c *cell) int64 {
	used := u.used[c.index]
	if c.parent == nil {
		return c.subtree - used
	}
	allowed := sum(c.subtree, c.borrowingLimit) - max(used, c.local)
	return max(0, c.local-used) + min(allowed, u.available(c.parent))
}

// Fits reports whether all the amounts are Available.
func (u *Usage) Fits(n *Node, amounts Amounts) bool {
	for key, amount := range amounts {
		if amount > u.Available(n, key) {
			return false
		}
	}
	return true
}

// Borrows reports whether the node would be above its Quota with amount more.
func (u *Usage) Borrows(n *Node, key Key, amount int64) bool {
	return u.Of(n, key)+amount > n.Quota(key)
}

// Source returns the lowest of n and its ancestors whose Quota has room for all the
// amounts, or nil if not even the root's has.
func (u *Usage) Source(n *Node, amounts Amounts) *Node {
	source := n
	for ; source != nil; source = source.Parent {
		holds := true
		for key, amount := range amounts {
			holds = holds && !u.Borrows(source, key, u.reaching(source, n, key, amount))
		}
		if holds {
			break
		}
	}
	return source
}

// SourceOf is Source for one amount.
func (u *Usage) SourceOf(n *Node, key Key, amount int64) *Node {
	source := n
	for source != nil && u.Borrows(source, key, u.reaching(source, n, key, amount)) {
		source = source.Parent
	}
	return source
}

// reaching is the part of an amount that the local quota from n up to ancestor leaves over.
func (u *Usage) reaching(ancestor, n *Node, key Key, amount int64) int64 {
	for ; n != ancestor; n = n.Parent {
		if c := n.cell(key); c != nil {
			amount = max(0, amount-max(0, c.local-u.used[c.index]))
		}
	}
	return amount
}
