package kinds

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/google/cel-go/common/types"
	"k8s.io/apimachinery/pkg/util/validation"
)

// MaxPodSets is the most that a Workload may have.
const MaxPodSets = 18

// A match is one place that a rule's template leads to.
type match struct {
	scope
	// rule is the rule's place in the definition, and key is what a wildcard over a map matched.
	rule, key string
	at        Path
}

// failed names the expression, and the template that it was evaluated for.
func (m match) failed(name string, err error) error {
	return fmt.Errorf("%s.%s, for %s: %w", m.rule, name, m.at, err)
}

func (r *reader) readPodSets(rules []PodSetRule, in scope) error {
	for i, rule := range rules {
		if err := r.readMatches(rule, match{scope: in, rule: fmt.Sprintf("podSets[%d]", i)}); err != nil {
			return err
		}
	}
	if len(r.PodSets) == 0 {
		return fmt.Errorf("it has no pod sets: none is at %s", rules[0].Template)
	}
	return nil
}

func (r *reader) readMatches(rule PodSetRule, base match) error {
	wildcard := slices.IndexFunc(rule.Template, isWildcard)
	if wildcard < 0 {
		base.at = Path(slices.Clone(rule.Template))
		return r.readPodSet(rule, base)
	}
	before, after := Path(rule.Template[:wildcard]), Path(rule.Template[wildcard+1:])
	parent := before.Lookup(r.object)
	items, isList := parent.([]any)
	entries, isMap := parent.(map[string]any)
	switch overList := rule.Template.Wildcard() == EachItem; {
	case parent == nil:
	case overList && !isList:
		return fmt.Errorf("%s must be a list", before)
	case !overList && !isMap:
		return fmt.Errorf("%s must be a map", before)
	}
	for i, item := range items {
		at := slices.Concat(before, Path{strconv.Itoa(i)}, after)
		if err := r.readPodSet(rule, match{base.with(types.Int(i), item), base.rule, "", at}); err != nil {
			return err
		}
	}
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		at := slices.Concat(before, Path{key}, after)
		if err := r.readPodSet(rule, match{base.with(types.String(key), entries[key]), base.rule, key, at}); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) readPodSet(rule PodSetRule, m match) error {
	if exists, err := rule.When.eval(m.scope, true); err != nil {
		return m.failed("when", err)
	} else if !exists {
		return nil
	}
	name, err := rule.NameFrom.eval(m.scope, cmp.Or(rule.Name, m.key))
	if err != nil {
		return m.failed("nameFrom", err)
	}
	set := PodSet{Name: strings.ToLower(name), At: m.at}
	if err := r.checkRoomFor(set); err != nil {
		return err
	}
	count, err := rule.Count.eval(m.scope, 1)
	if err != nil {
		return m.failed("count", err)
	}
	if count < 0 || count > math.MaxInt32 {
		return m.failed("count", fmt.Errorf("%d is not from 0 to %d", count, math.MaxInt32))
	}
	reclaimable := orZero(r, m.rule+".reclaimable", rule.Reclaimable, m.scope)
	set.Count, set.Reclaimable = int32(count), int32(max(0, min(reclaimable, count)))
	if err := r.readPod(rule, m, &set); err != nil {
		return err
	}
	r.PodSets = append(r.PodSets, set)
	return nil
}

func (r *reader) checkRoomFor(set PodSet) error {
	if len(r.PodSets) == MaxPodSets {
		return fmt.Errorf("it has more than %d pod sets", MaxPodSets)
	}
	if len(validation.IsDNS1123Label(set.Name)) > 0 {
		return fmt.Errorf("%s: a pod set's name must be up to 63 letters, digits and inner dashes, but is %q", set.At, set.Name)
	}
	for _, earlier := range r.PodSets {
		if earlier.Name == set.Name {
			return fmt.Errorf("%s and %s are both named %q", earlier.At, set.At, set.Name)
		}
		// One template cannot carry the node selectors of two flavors.
		if slices.Equal(earlier.At, set.At) {
			return fmt.Errorf("the pod sets %s and %s share the template at %s", earlier.Name, set.Name, set.At)
		}
	}
	return nil
}

// readPod fills in what each pod of the set is made of.
func (r *reader) readPod(rule PodSetRule, m match, set *PodSet) (err error) {
	found := m.at.Lookup(r.object)
	raw, isObject := found.(map[string]any)
	switch {
	case found == nil && rule.Default != nil:
		set.Defaulted = true
		if raw, err = rule.Default.eval(m.scope, nil); err != nil {
			return m.failed("default", err)
		}
	case found == nil:
		return fmt.Errorf("%s is missing", m.at)
	case !isObject:
		return fmt.Errorf("%s must be a pod template", m.at)
	}
	if set.Template, err = Template(raw); err == nil && len(set.Template.Spec.Containers) == 0 {
		err = errors.New("it has no containers")
	}
	if err != nil && set.Defaulted {
		return m.failed("default", err)
	} else if err != nil {
		return fmt.Errorf("%s: %w", m.at, err)
	}
	sidecars, err := rule.Sidecars.eval(m.scope, nil)
	if err == nil && len(sidecars) > 0 {
		err = Convert(sidecars, &set.Sidecars)
	}
	if err != nil {
		return m.failed("sidecars", err)
	}
	return nil
}
