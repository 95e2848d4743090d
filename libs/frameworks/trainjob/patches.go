package trainjob

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"usher.dev/usher/libs/kinds"
)

// maxPatches is the CRD's limit on spec.runtimePatches, and a placement takes one of them.
const maxPatches = 16

// applyPatches merges every patch but the placement, in order.
func applyPatches(drafts []*draft, patches []runtimePatch) error {
	patches = slices.DeleteFunc(slices.Clone(patches), func(p runtimePatch) bool { return p.Manager == manager })
	if len(patches) >= maxPatches {
		return fmt.Errorf("spec.runtimePatches has %d entries of at most %d, which leaves none for the job's placement", len(patches), maxPatches)
	}
	for _, patch := range patches {
		for _, job := range patch.Spec.Template.Spec.ReplicatedJobs {
			// The Trainer's webhook means to refuse this, but looks for the name after merging the patch.
			d := named(drafts, job.Name)
			if d == nil {
				return fmt.Errorf("the runtime patch of %q names replicated job %q, which the runtime lacks", patch.Manager, job.Name)
			}
			if err := d.merge(job); err != nil {
				return fmt.Errorf("the runtime patch of %q for replicated job %s: %w", patch.Manager, job.Name, err)
			}
		}
	}
	return nil
}

// merge does what a strategic merge would to the fields that bear on admission. The library's
// takes quadratic time on lists, whose length a tenant chooses.
func (d *draft) merge(job replicatedJob) error {
	patch, err := kinds.Template(job.Template.Spec.Template)
	if err != nil {
		return err
	}
	jobLabels, spec := job.Template.Metadata.Labels, &d.template.Spec
	if slices.ContainsFunc([]map[string]string{jobLabels, patch.Labels, patch.Annotations, patch.Spec.NodeSelector}, hasDirective) {
		return errors.New("merge directives such as $patch are not supported")
	}
	if err := cmp.Or(checkNames(spec.InitContainers, patch.Spec.InitContainers), checkNames(spec.Containers, patch.Spec.Containers)); err != nil {
		return err
	}
	if step, found := jobLabels[stepLabel]; found {
		d.step = step
	}
	d.template.Labels = overlay(d.template.Labels, patch.Labels)
	d.template.Annotations = overlay(d.template.Annotations, patch.Annotations)
	spec.NodeSelector = overlay(spec.NodeSelector, patch.Spec.NodeSelector)
	replace(&spec.Tolerations, patch.Spec.Tolerations)
	if patch.Spec.Affinity != nil {
		mergeAffinity(ensure(&spec.Affinity), patch.Spec.Affinity)
	}
	return nil
}

// hasDirective finds keys that the controller's merge would obey rather than copy.
func hasDirective(entries map[string]string) bool {
	for key := range entries {
		if strings.HasPrefix(key, "$") {
			return true
		}
	}
	return false
}

// checkNames refuses a patch that would add a container. It cannot resize one that exists.
func checkNames(containers, patches []corev1.Container) error {
	names := make(map[string]bool, len(containers))
	for _, container := range containers {
		names[container.Name] = true
	}
	for _, patch := range patches {
		if !names[patch.Name] {
			return fmt.Errorf("the runtime has no container %q there", patch.Name)
		}
	}
	return nil
}

func mergeAffinity(affinity, patch *corev1.Affinity) {
	if from := patch.NodeAffinity; from != nil {
		to := ensure(&affinity.NodeAffinity)
		to.RequiredDuringSchedulingIgnoredDuringExecution = cmp.Or(
			from.RequiredDuringSchedulingIgnoredDuringExecution, to.RequiredDuringSchedulingIgnoredDuringExecution)
		replace(&to.PreferredDuringSchedulingIgnoredDuringExecution, from.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	if from := patch.PodAffinity; from != nil {
		to := ensure(&affinity.PodAffinity)
		replace(&to.RequiredDuringSchedulingIgnoredDuringExecution, from.RequiredDuringSchedulingIgnoredDuringExecution)
		replace(&to.PreferredDuringSchedulingIgnoredDuringExecution, from.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	if from := patch.PodAntiAffinity; from != nil {
		to := ensure(&affinity.PodAntiAffinity)
		replace(&to.RequiredDuringSchedulingIgnoredDuringExecution, from.RequiredDuringSchedulingIgnoredDuringExecution)
		replace(&to.PreferredDuringSchedulingIgnoredDuringExecution, from.PreferredDuringSchedulingIgnoredDuringExecution)
	}
}

// overlay may write to base, and may return added itself.
func overlay[M ~map[K]V, K comparable, V any](base, added M) M {
	if base == nil && len(added) > 0 {
		return added
	}
	maps.Copy(base, added)
	return base
}

// replace merges an atomic list. An empty one clears nothing, because the controller drops it first.
func replace[T any](list *[]T, patch []T) {
	if len(patch) > 0 {
		*list = patch
	}
}

func ensure[T any](field **T) *T {
	if *field == nil {
		*field = new(T)
	}
	return *field
}
