// Package kinds reads a job of any kind by its Definition: paths for what Usher writes, and CEL for what it only reads.
//
// Objects come from tenants, and the API server checks little of a custom resource. So reading is bounded,
// and where it cannot be sure how many pods an object asks for, it gives no pod sets rather than too few.
package kinds

import (
	"slices"
	"strings"
)

// Definition describes one kind of job. It is safe for concurrent use.
type Definition struct {
	Group, Version, Kind, Plural string
	// Controllers are the users whose objects count as parts of the job that owns them.
	Controllers []string
	// Suspend has the fields that are set together. The CRD must have the first, and may lack the rest.
	Suspend []Path
	PodSets []PodSetRule

	// Without Ready, a job is ready while it is active. Any other that is nil reads as false or empty.
	Active, Ready, Finished, Failed, Ignore *Expression[bool]
	Message, PriorityClass                  *Expression[string]
	Refuse                                  []RefusalRule
}

// PodSetRule finds one pod set, or one for each match of its template's wildcard.
type PodSetRule struct {
	Template Pattern
	// With neither Name nor NameFrom, the name is the key that the wildcard matched.
	Name     string
	NameFrom *Expression[string]
	// Each of these may be nil. Then the pod set always exists, and has one pod.
	When               *Expression[bool]
	Count, Reclaimable *Expression[int64]
	Default            *Expression[map[string]any]
	Sidecars           *Expression[[]any]
}

// RefusalRule describes objects that Usher cannot hold to their quota.
type RefusalRule struct {
	When    *Expression[bool]
	Message string
}

// Name is the framework's, as Kueue's configuration spells it.
func (d *Definition) Name() string { return d.Group + "/" + strings.ToLower(d.Kind) }

// Suspends reports whether any of the object's fields for that is true.
func (d *Definition) Suspends(object map[string]any) bool {
	return slices.ContainsFunc(d.Suspend, func(path Path) bool { return path.Lookup(object) == true })
}

// HasPodSets is false for a kind whose pods only Go code can find.
func (d *Definition) HasPodSets() bool { return len(d.PodSets) > 0 }
