package trainjob

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"usher.dev/usher/libs/kinds"
)

const (
	// manager is Kueue's too, so that Usher takes over the entry of a job that Kueue started.
	manager = "kueue.x-k8s.io/manager"

	// These paths lead from an entry, and pass through lists without naming an index.
	jobsPath = "trainingRuntimeSpec.template.spec.replicatedJobs"
	podPath  = jobsPath + ".template.spec.template"
)

// placementFields are all that NewPlacement writes.
var placementFields = []string{
	"manager", jobsPath + ".name",
	podPath + ".metadata.labels", podPath + ".metadata.annotations", podPath + ".spec.nodeSelector", podPath + ".spec.tolerations",
}

// Placement returns Usher's entry in spec.runtimePatches, or nil. It leaves out the time that
// the Trainer's webhook stamps on it, so that it equals what was written. The rest is shared with job.
func Placement(job map[string]any) map[string]any {
	patches, _ := child(job, "spec")["runtimePatches"].([]any)
	for _, patch := range patches {
		if entry, ok := patch.(map[string]any); ok && isOurs(entry) {
			entry = maps.Clone(entry)
			delete(entry, "time")
			return entry
		}
	}
	return nil
}

// SetPlacement puts entry last in spec.runtimePatches, where no other overrides it,
// in place of any earlier placement. A nil entry only removes that.
func SetPlacement(job map[string]any, entry map[string]any) {
	spec := child(job, "spec")
	old, _ := spec["runtimePatches"].([]any)
	patches := slices.DeleteFunc(slices.Clone(old), isOurs)
	switch {
	case entry != nil && spec != nil:
		spec["runtimePatches"] = append(patches, entry)
	case entry != nil && job != nil:
		job["spec"] = map[string]any{"runtimePatches": []any{entry}}
	case len(patches) == len(old):
	case len(patches) == 0:
		delete(spec, "runtimePatches")
	default:
		spec["runtimePatches"] = patches
	}
}

func isOurs(patch any) bool {
	entry, _ := patch.(map[string]any)
	return entry["manager"] == manager
}

// NewPlacement returns the entry that turns the template of each own[i] into that of placed[i].
// They may differ in labels, annotations, node selector and tolerations; a patch cannot remove a key.
func NewPlacement(own, placed []kinds.PodSet) map[string]any {
	var jobs []any
	for i := range min(len(own), len(placed)) {
		if pod := podPatch(&own[i].Template, &placed[i].Template); len(pod) > 0 {
			job := map[string]any{"name": own[i].Name}
			put(job, "template.spec.template", pod)
			jobs = append(jobs, job)
		}
	}
	entry := map[string]any{"manager": manager}
	if len(jobs) > 0 {
		put(entry, jobsPath, jobs)
	}
	return entry
}

func podPatch(own, placed *corev1.PodTemplateSpec) map[string]any {
	patch := map[string]any{}
	putChanges(patch, "metadata.labels", own.Labels, placed.Labels)
	putChanges(patch, "metadata.annotations", own.Annotations, placed.Annotations)
	putChanges(patch, "spec.nodeSelector", own.Spec.NodeSelector, placed.Spec.NodeSelector)
	if len(placed.Spec.Tolerations) > 0 && !equality.Semantic.DeepEqual(own.Spec.Tolerations, placed.Spec.Tolerations) {
		// The list is atomic, so it must repeat the owner's.
		var tolerations []any
		_ = decode(placed.Spec.Tolerations, &tolerations) // Strings and integers always encode.
		put(patch, "spec.tolerations", tolerations)
	}
	return patch
}

func putChanges(patch map[string]any, path string, own, placed map[string]string) {
	changes := map[string]any{}
	for key, value := range placed {
		if old, found := own[key]; !found || old != value {
			changes[key] = value
		}
	}
	if len(changes) > 0 {
		put(patch, path, changes)
	}
}

func put(object map[string]any, path string, value any) {
	field, rest, nested := strings.Cut(path, ".")
	if !nested {
		object[field] = value
		return
	}
	if child(object, field) == nil {
		object[field] = map[string]any{}
	}
	put(child(object, field), rest, value)
}

// checkPlacement refuses an entry that does more than place pods. Anyone may write under our
// manager's name, and PodSets would not count what such an entry changes.
func checkPlacement(entry map[string]any) error {
	if field := strayField(entry, ""); field != "" {
		return fmt.Errorf("the runtime patch of %s is reserved for the job's placement and may not set %s; use a manager of your own", manager, field)
	}
	return nil
}

// strayField returns the first path under value that has content and is no part of a placement.
func strayField(value any, path string) string {
	// Kueue's placements may have scheduling gates, which can only hold pods back.
	if value == nil || slices.Contains(placementFields, path) || path == podPath+".spec.schedulingGates" {
		return ""
	}
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			if field := strayField(item, path); field != "" {
				return field
			}
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			if field := strayField(value[key], strings.TrimPrefix(path+"."+key, ".")); field != "" {
				return field
			}
		}
	default:
		return path
	}
	return ""
}
