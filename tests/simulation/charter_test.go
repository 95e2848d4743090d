package simulation

import (
	"maps"
	"math"

	"k8s.io/apimachinery/pkg/api/resource"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// pool is one flavor, at a ClusterQueue or a cohort. No two of those share a name.
type pool struct{ name, flavor string }

// usage is the CPUs in use in each ClusterQueue's pools.
type usage map[pool]int

const unlimited = math.MaxInt32

// charter is the quota that a set of definitions grants. It works by balances, and
// shares neither code nor formulas with libs/quota.
type charter struct {
	parents map[string]string
	grants  map[pool]grant
}

type grant struct{ nominal, mayBorrow, mayLend int }

func newCharter(definitions []object) charter {
	c := charter{map[string]string{}, map[pool]grant{}}
	limit := func(q *resource.Quantity) int {
		if q == nil {
			return unlimited
		}
		return int(q.Value())
	}
	for _, o := range definitions {
		var groups []kueue.ResourceGroup
		switch o := o.(type) {
		case *kueue.ClusterQueue:
			c.parents[o.Name], groups = string(o.Spec.CohortName), o.Spec.ResourceGroups
		case *kueue.Cohort:
			c.parents[o.Name], groups = string(o.Spec.ParentName), o.Spec.ResourceGroups
		}
		for _, group := range groups {
			for _, flavor := range group.Flavors {
				q := flavor.Resources[0]
				c.grants[pool{o.GetName(), string(flavor.Name)}] = grant{limit(&q.NominalQuota), limit(q.BorrowingLimit), limit(q.LendingLimit)}
			}
		}
	}
	return c
}

func (c charter) grant(p pool) grant {
	g, found := c.grants[p]
	if !found {
		g = grant{0, unlimited, unlimited}
	}
	if c.parents[p.name] == "" {
		g.mayBorrow = 0
	}
	return g
}

// balance is what a pool has to spare, or owes to those above it.
func (c charter) balance(p pool, used usage) int {
	balance := c.grant(p).nominal - used[p]
	for name, parent := range c.parents {
		if child := (pool{name, p.flavor}); parent == p.name {
			balance += min(c.balance(child, used), c.grant(child).mayLend)
		}
	}
	return balance
}

// overdrawn names who would be taken past its limit, or further past it, by more CPUs in a pool.
func (c charter) overdrawn(used usage, in pool, more int) (name string) {
	for p := in; p.name != ""; p.name = c.parents[p.name] {
		before := c.balance(p, used)
		used[in] += more
		after := c.balance(p, used)
		if used[in] -= more; after < before && after < -c.grant(p).mayBorrow {
			return p.name
		}
	}
	return ""
}

// hasRoom is stricter than overdrawn. As in Kueue, a debt higher up, left by an edit,
// counts even against quota that is not lent.
func (c charter) hasRoom(used usage, in pool, more int) bool {
	used[in] += more
	defer func() { used[in] -= more }()
	for p := in; p.name != ""; p.name = c.parents[p.name] {
		if c.balance(p, used) < -c.grant(p).mayBorrow {
			return false
		}
	}
	return true
}

func (c charter) root(name string) string {
	for c.parents[name] != "" {
		name = c.parents[name]
	}
	return name
}

func (c charter) equal(other charter) bool {
	return maps.Equal(c.parents, other.parents) && maps.Equal(c.grants, other.grants)
}
