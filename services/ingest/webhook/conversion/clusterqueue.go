package conversion

import (
	"errors"
	"slices"
	"strings"
)

// SpellingAnnotation lists, in v1beta2, the fields of a ClusterQueue that were written in a form that only v1beta1 has,
// so that they read back as written. Otherwise kubectl apply could not remove an entry of spec.admissionChecks.
// It changes nothing in what the ClusterQueue means.
const SpellingAnnotation = "usher.dev/v1beta1-spelling"

const (
	checksField   = "admissionChecks"
	strategyField = "admissionChecksStrategy"
	mayStopSearch = "MayStopSearch"
)

// oldPolicies are v1beta1's other names for MayStopSearch.
var oldPolicies = []struct{ field, name string }{{"whenCanBorrow", "Borrow"}, {"whenCanPreempt", "Preempt"}}

func clusterQueueUp(queue object) error {
	spec := queue.child("spec")
	spec.rename("cohort", "cohortName")
	var spelt []string
	if listed, err := checksUp(spec); err != nil {
		return err
	} else if listed {
		spelt = append(spelt, checksField)
	}
	for _, policy := range oldPolicies {
		if fungibility := spec.child("flavorFungibility"); fungibility.text(policy.field) == policy.name {
			fungibility[policy.field] = mayStopSearch
			spelt = append(spelt, policy.field)
		}
	}
	takeSpelling(queue)
	if spelt != nil {
		queue.ensure("metadata").ensure("annotations")[SpellingAnnotation] = strings.Join(spelt, ",")
	}
	return nil
}

func clusterQueueDown(queue object) error {
	spec, spelt := queue.child("spec"), takeSpelling(queue)
	spec.rename("cohortName", "cohort")
	if slices.Contains(spelt, checksField) {
		checksDown(spec)
	}
	for _, policy := range oldPolicies {
		if fungibility := spec.child("flavorFungibility"); fungibility.text(policy.field) == mayStopSearch && slices.Contains(spelt, policy.field) {
			fungibility[policy.field] = policy.name
		}
	}
	return nil
}

// takeSpelling removes the annotation, and returns the fields that it listed.
func takeSpelling(queue object) []string {
	annotations := queue.child("metadata").child("annotations")
	if _, set := annotations[SpellingAnnotation]; !set {
		return nil
	}
	fields := strings.Split(annotations.text(SpellingAnnotation), ",")
	if delete(annotations, SpellingAnnotation); len(annotations) == 0 {
		delete(queue.child("metadata"), "annotations")
	}
	return fields
}

// checksUp moves the plain list of checks into the strategy, and reports whether there were any.
// An object has both while server-side apply changes one into the other, so they are joined.
func checksUp(spec object) (listed bool, err error) {
	malformed := errors.New("spec.admissionChecks must be a list of names")
	names := spec.list(checksField)
	if names == nil && spec[checksField] != nil {
		return false, malformed
	}
	delete(spec, checksField)
	rules := spec.child(strategyField).list(checksField)
	for _, entry := range names {
		name, isName := entry.(string)
		if !isName {
			return false, malformed
		}
		rules = slices.DeleteFunc(rules, func(rule any) bool { return asObject(rule).text("name") == name })
		rules = append(rules, map[string]any{"name": name})
	}
	if len(names) > 0 {
		spec.ensure(strategyField)[checksField] = rules
	} else if strategy := spec.child(strategyField); strategy != nil && (strategy[checksField] == nil || rules != nil && len(rules) == 0) {
		delete(spec, strategyField) // v1beta2 allows no empty one
	}
	return len(names) > 0, nil
}

// checksDown turns the strategy back into a plain list, unless that cannot say what it now holds.
func checksDown(spec object) {
	var names []any
	for _, rule := range spec.child(strategyField).list(checksField) {
		if len(asObject(rule).list("onFlavors")) > 0 {
			return
		}
		names = append(names, asObject(rule).text("name"))
	}
	if names != nil {
		delete(spec, strategyField)
		spec[checksField] = names
	}
}
