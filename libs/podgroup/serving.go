package podgroup

import (
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"usher.dev/usher/libs/config"
	"usher.dev/usher/libs/frameworks"
)

// A Deployment, a StatefulSet and a LeaderWorkerSet are not queued themselves. The webhook marks their
// templates as Kueue's does, so that changing from one to the other rolls no pods.

func frameworkOf(object *unstructured.Unstructured) string {
	return frameworks.NameOf(object.GroupVersionKind().GroupKind())
}

// IsPart reports whether a StatefulSet is one of those that a queued LeaderWorkerSet is made of.
func IsPart(object *unstructured.Unstructured, settings *config.Config) bool {
	parent, _, _ := unstructured.NestedString(object.Object, "spec", "template", "metadata", "annotations", ParentAnnotation)
	return frameworkOf(object) == config.StatefulSets && settings.Gates(config.LeaderWorkerSets) &&
		(parent == config.LeaderWorkerSets || object.GetLabels()[setLabel] != "")
}

// MarkTemplates has the pods that an object makes from now on sent to the webhook, and gated there.
func MarkTemplates(object *unstructured.Unstructured) {
	framework, spec := frameworkOf(object), child(object.Object, "spec")
	holder, keys := spec, []string{"template"}
	if framework == config.LeaderWorkerSets {
		holder, keys = child(spec, "leaderWorkerTemplate"), []string{"leaderTemplate", "workerTemplate"}
	}
	if strategy, _ := spec["updateStrategy"].(map[string]any); strategy["type"] == "RollingUpdate" && strategy["rollingUpdate"] == nil {
		// It means the same, but without it a StatefulSet makes a deleted pod again from the old template.
		strategy["rollingUpdate"] = map[string]any{"partition": int64(0)}
	}
	for _, key := range keys {
		template, found := holder[key].(map[string]any)
		if !found {
			continue
		}
		metadata := child(template, "metadata")
		child(metadata, "annotations")[ParentAnnotation] = framework
		if framework != config.Deployments {
			continue // the others' labels are read from the object, so that they can change without a rollout
		}
		labels := child(metadata, "labels")
		labels[ManagedLabel] = "true"
		for _, label := range []string{frameworks.QueueLabel, frameworks.PriorityClassLabel} {
			if value := object.GetLabels()[label]; value != "" {
				labels[label] = value
			}
		}
	}
}

// child returns the map at a key, which it makes if need be.
func child(parent map[string]any, key string) map[string]any {
	found, ok := parent[key].(map[string]any)
	if !ok {
		found = map[string]any{}
		parent[key] = found
	}
	return found
}

// ServingFaults judges such an object, and warns of a change that will restart its pods. On create, old is nil.
func ServingFaults(old, object *unstructured.Unstructured) (warnings []string, faults field.ErrorList) {
	if old == nil {
		return nil, frameworks.LabelFaults(nil, object.GetLabels())
	}
	number := func(o *unstructured.Unstructured, path ...string) int64 {
		n, _, _ := unstructured.NestedInt64(o.Object, path...)
		return n
	}
	faults = frameworks.LabelFaults(old.GetLabels(), object.GetLabels())
	was, is := old.GetLabels()[frameworks.QueueLabel], object.GetLabels()[frameworks.QueueLabel]
	serves := was != "" && number(old, "status", "readyReplicas") > 0
	switch path := labelsPath.Key(frameworks.QueueLabel); {
	case was != "" && is == "":
		faults = append(faults, field.Forbidden(path, "cannot be removed; create the "+object.GetKind()+" again without it"))
	case was != is && serves && frameworkOf(object) != config.Deployments:
		faults = append(faults, field.Forbidden(path, "can change only while none of its pods is ready"))
	}
	if class := frameworks.PriorityClassLabel; was != "" && old.GetLabels()[class] != "" && object.GetLabels()[class] == "" {
		faults = append(faults, field.Forbidden(labelsPath.Key(class), "cannot be removed"))
	}
	if size := number(object, "spec", "replicas"); serves && frameworkOf(object) == config.StatefulSets && size > number(old, "spec", "replicas") {
		warnings = []string{fmt.Sprintf("spec.replicas: a StatefulSet is admitted whole, so its pods are deleted and it queues again for all %d", size)}
	}
	return warnings, faults
}
