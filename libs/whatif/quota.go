package whatif

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"maps"
	"math"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"usher.dev/usher/libs/quota"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// quotaRule sets one nominal quota to an amount, or scales several.
type quotaRule struct {
	key string
	// An empty one matches any. A queue is a ClusterQueue or a Cohort.
	queue, resource, flavor string
	// factor is nil for an amount.
	factor *float64
	amount int64
}

func parseQuotaRule(key, value string) (quotaRule, error) {
	names := append(strings.SplitN(key, ":", 4), "", "", "")
	rule := quotaRule{key: key, queue: names[1], resource: names[2], flavor: names[3]}
	if number, relative := strings.CutSuffix(value, "%"); relative {
		percent, err := parseFactor(number)
		rule.factor = new(percent / 100)
		return rule, err
	}
	rule.resource = cmp.Or(rule.resource, quota.CPU)
	quantity, err := resource.ParseQuantity(value)
	var inRange bool
	if rule.amount, inRange = quota.FromQuantity(rule.resource, quantity); err != nil || !inRange {
		return rule, errors.New("must be an amount such as 1200 or 512Gi, or a percentage such as 120%")
	}
	return rule, nil
}

func resourceGroups(o *logv1.Object) []*logv1.ResourceGroup {
	return slices.Concat(o.GetClusterQueue().GetResourceGroups(), o.GetCohort().GetResourceGroups())
}

// cell is one nominal quota of a definition.
type cell struct {
	queue, resource string
	*logv1.FlavorQuota
	index int
}

func (c cell) String() string { return c.queue + ":" + c.resource + ":" + c.Flavor }

// cells yields the quotas of o that the rule is about.
func (r quotaRule) cells(o *logv1.Object) iter.Seq[cell] {
	matches := func(pattern, name string) bool { return pattern == "" || pattern == name }
	return func(yield func(cell) bool) {
		for _, group := range resourceGroups(o) {
			for _, flavor := range group.Flavors {
				for i, resource := range group.Resources {
					if matches(r.queue, o.Name) && matches(r.resource, resource) && matches(r.flavor, flavor.Flavor) && !yield(cell{o.Name, resource, flavor, i}) {
						return
					}
				}
			}
		}
	}
}

// apply changes o. Its limits stay as they are, except that it cannot lend more than it has.
func (r quotaRule) apply(o *logv1.Object) {
	for c := range r.cells(o) {
		amount := r.amount
		if r.factor != nil {
			amount = int64(min(math.Round(float64(c.Nominal[c.index])**r.factor), quota.MaxAmount))
		}
		if c.Nominal[c.index] = amount; c.LendingLimits[c.resource] > amount {
			c.LendingLimits[c.resource] = amount
		}
	}
}

func (r quotaRule) check(d *Demand) error {
	switch matched := r.names(d); {
	case len(matched) == 0:
		return fmt.Errorf("%s: there is no such quota: as QUEUE:RESOURCE:FLAVOR there are %s", r.key, someOf(quotaRule{}.names(d)))
	case len(matched) > 1 && r.factor == nil:
		return fmt.Errorf("%s: an amount must be for one quota: write quota: and one of %s", r.key, someOf(matched))
	}
	return nil
}

func (r quotaRule) names(d *Demand) []string {
	names := map[string]bool{}
	for o := range d.definitions {
		for c := range r.cells(o) {
			names[c.String()] = true
		}
	}
	return slices.Sorted(maps.Keys(names))
}
