package quota

import (
	"maps"
	"slices"

	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// maxTotal is where sums of quota stop growing. It leaves room to add a limit or a
// request without overflow.
const maxTotal = 1 << 62

// Tree is a ClusterQueue alone, or a root cohort with all below it. It never changes.
//
// For each flavor and resource, a node has its own quota and what its children lend:
//
//	subtree(n)   = nominal(n) + Σ children (subtree(c) − local(c))
//	local(n)     = max(0, subtree(n) − lendingLimit(n)), which its parent never sees
//	potential(n) = min(local(n) + potential(parent), subtree(n) + borrowingLimit(n))
type Tree struct {
	Root *Node
	// Total is all the nominal quota in it, by resource.
	Total map[string]int64
	cells int
}

// Node is a ClusterQueue or a cohort.
type Node struct {
	Name     string
	Weight   float64
	Parent   *Node
	Children []*Node
	// Height is the distance to its furthest leaf.
	Height int

	cells    []*cell          // sorted by key
	lendable map[string]int64 // to its children, by resource
}

// cell is one node's figures for one key. Its parent's cell always exists.
type cell struct {
	Key
	parent                                             *cell
	index                                              int // into a Usage
	nominal, subtree, local, borrowingLimit, potential int64
}

// NewNode returns a node with that quota of its own, and makes it the children's parent.
func NewNode(name string, weight float64, groups []*logv1.ResourceGroup, children ...*Node) *Node {
	n := &Node{Name: name, Weight: weight, Children: children}
	for _, child := range children {
		child.Parent, n.Height = n, max(n.Height, child.Height+1)
		for _, below := range child.cells {
			below.parent = n.ensure(below.Key)
			below.parent.subtree = sum(below.parent.subtree, below.subtree-below.local)
		}
	}
	for _, group := range groups {
		for _, flavor := range group.Flavors {
			for i, resource := range group.Resources {
				c := n.ensure(Key{flavor.Flavor, resource})
				c.nominal, c.subtree = flavor.Nominal[i], sum(c.subtree, flavor.Nominal[i])
				if limit, limited := flavor.LendingLimits[resource]; limited {
					c.local = max(0, c.subtree-limit)
				}
				if limit, limited := flavor.BorrowingLimits[resource]; limited {
					c.borrowingLimit = limit
				}
			}
		}
	}
	return n
}

func (n *Node) ensure(key Key) *cell {
	i, found := slices.BinarySearchFunc(n.cells, key, (*cell).compare)
	if !found {
		n.cells = slices.Insert(n.cells, i, &cell{Key: key, borrowingLimit: maxTotal})
	}
	return n.cells[i]
}

// fewCells is up to where looking at each is quicker than a search.
const fewCells = 16

// cell returns nil if the node has none for the key.
func (n *Node) cell(key Key) *cell {
	cells := n.cells
	if len(cells) > fewCells {
		i, _ := slices.BinarySearchFunc(cells, key, (*cell).compare)
		cells = cells[i:min(i+1, len(cells))]
	}
	for _, c := range cells {
		if c.Resource == key.Resource && c.Flavor == key.Flavor {
			return c
		}
	}
	return nil
}

// NewTree completes the tree under root.
func NewTree(root *Node) *Tree {
	t := &Tree{Root: root, Total: map[string]int64{}}
	t.complete(root)
	return t
}

func (t *Tree) complete(n *Node) {
	n.lendable = map[string]int64{}
	if n.Parent != nil && len(n.Children) > 0 {
		// What it does not list itself, it can pass on from above.
		n.lendable = maps.Clone(n.Parent.lendable)
	}
	for _, c := range n.cells {
		key := c.Key
		c.index, c.potential = t.cells, c.subtree
		t.cells++
		t.Total[key.Resource] = sum(t.Total[key.Resource], c.nominal)
		var inherited int64
		if c.parent != nil {
			inherited = c.parent.potential
			c.potential = min(sum(c.local, inherited), sum(c.subtree, c.borrowingLimit))
		}
		if len(n.Children) > 0 {
			n.lendable[key.Resource] = sum(max(0, n.lendable[key.Resource]-inherited), c.potential)
		}
	}
	for _, child := range n.Children {
		t.complete(child)
	}
}

// Keys returns those that the node or any below it defines, sorted.
func (n *Node) Keys() (keys []Key) {
	for _, c := range n.cells {
		keys = append(keys, c.Key)
	}
	return keys
}

// Quota is the node's own quota, with what its children lend it.
func (n *Node) Quota(key Key) int64 {
	if c := n.cell(key); c != nil {
		return c.subtree
	}
	return 0
}

// Potential is the most that the node could have if nobody used anything.
func (n *Node) Potential(key Key) int64 {
	if c := n.cell(key); c != nil {
		return c.potential
	}
	return 0
}

// Ceiling is its quota and its borrowing limit.
func (n *Node) Ceiling(key Key) int64 {
	if c := n.cell(key); c != nil {
		return sum(c.subtree, c.borrowingLimit)
	}
	return 0
}

// Within reports whether n is ancestor, or lies below it.
func (n *Node) Within(ancestor *Node) bool {
	for n != nil && n != ancestor {
		n = n.Parent
	}
	return n != nil
}

// Branch returns the highest of n and its ancestors that does not contain other.
func (n *Node) Branch(other *Node) *Node {
	for n.Parent != nil && !other.Within(n.Parent) {
		n = n.Parent
	}
	return n
}

func sum(a, b int64) int64 { return a + min(b, maxTotal-a) }
