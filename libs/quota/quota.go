// Package quota counts resources by flavor, in whole numbers: millicores for cpu,
// and bytes or devices for the rest.
package quota

import (
	"cmp"
	"maps"
	"slices"

	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// MaxAmount bounds one quota and one pod set's request. It is 64 PiB, and low
// enough that the sum over a group's 64 flavors cannot overflow.
const MaxAmount = 1 << 56

const (
	// CPU is the one resource that is counted in thousandths.
	CPU = "cpu"
	// Pods is charged once per pod by a ClusterQueue that covers it.
	Pods = "pods"
)

// Key is the unit that quota is given in: one resource of one flavor.
type Key struct{ Flavor, Resource string }

// Amounts holds a quota or a usage. A missing key is zero.
type Amounts map[Key]int64

// Nominal returns the quota that a ClusterQueue defines.
func Nominal(cq *logv1.ClusterQueue) Amounts {
	nominal := Amounts{}
	for _, group := range cq.GetResourceGroups() {
		for _, flavor := range group.Flavors {
			for i, resource := range group.Resources {
				nominal[Key{flavor.Flavor, resource}] = flavor.Nominal[i]
			}
		}
	}
	return nominal
}

// Add counts the grants of that many pods. Negative pods give them back.
func (a Amounts) Add(grants []*logv1.Grant, pods int32) {
	for _, grant := range grants {
		key := Key{grant.Flavor, grant.Resource}
		if a[key] += grant.PerPod * int64(pods); a[key] == 0 {
			delete(a, key)
		}
	}
}

// Granted returns all that an admission grants.
func Granted(admission *logv1.Admission) Amounts {
	amounts := Amounts{}
	for _, podSet := range admission.PodSets {
		amounts.Add(podSet.Grants, podSet.Count)
	}
	return amounts
}

// Keys returns the keys sorted by flavor, then resource.
func (a Amounts) Keys() []Key { return slices.SortedFunc(maps.Keys(a), Key.compare) }

func (k Key) compare(other Key) int {
	return cmp.Or(cmp.Compare(k.Flavor, other.Flavor), cmp.Compare(k.Resource, other.Resource))
}
