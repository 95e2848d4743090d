package webhook

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/config"
	"usher.dev/usher/libs/frameworks"
)

var (
	workloadRules = rules[kueue.Workload]{faults: workloadFaults, change: workloadChangeFaults, warnings: workloadWarnings}

	podSetsPath     = specPath.Child("podSets")
	admissionPath   = field.NewPath("status", "admission")
	reclaimablePath = field.NewPath("status", "reclaimablePods")
)

func workloadFaults(workload *kueue.Workload) field.ErrorList {
	var faults field.ErrorList
	variable := 0
	for i := range workload.Spec.PodSets {
		podSet := &workload.Spec.PodSets[i]
		faults = append(faults, templateFaults(&podSet.Template, podSetsPath.Index(i).Child("template"))...)
		if podSet.MinCount != nil {
			variable++
		}
	}
	return slices.Concat(faults,
		atMost(1, variable, "pod set with a minCount", podSetsPath),
		admissionFaults(workload),
		reclaimableFaults(workload),
	)
}

func templateFaults(template *corev1.PodTemplateSpec, path *field.Path) field.ErrorList {
	pod, podPath := &template.Spec, path.Child("spec")
	faults := slices.Concat(
		metavalidation.ValidateLabels(template.Labels, path.Child("metadata", "labels")),
		apivalidation.ValidateAnnotations(template.Annotations, path.Child("metadata", "annotations")),
		resourceFaults(pod.Overhead, podPath.Child("overhead")),
	)
	check := func(resources *corev1.ResourceRequirements, owner *field.Path) {
		faults = append(faults, resourceFaults(resources.Requests, owner.Child("resources", "requests"))...)
		faults = append(faults, resourceFaults(resources.Limits, owner.Child("resources", "limits"))...)
	}
	for i := range pod.InitContainers {
		check(&pod.InitContainers[i].Resources, podPath.Child("initContainers").Index(i))
	}
	for i := range pod.Containers {
		check(&pod.Containers[i].Resources, podPath.Child("containers").Index(i))
	}
	if pod.Resources != nil {
		check(pod.Resources, podPath)
	}
	return faults
}

func resourceFaults(resources corev1.ResourceList, listPath *field.Path) field.ErrorList {
	var faults field.ErrorList
	for _, name := range slices.Sorted(maps.Keys(resources)) {
		path := listPath.Key(string(name))
		if name == corev1.ResourcePods {
			faults = append(faults, field.Forbidden(path, "this name is reserved for quota on the number of pods"))
		}
		faults = append(faults, notNegative(new(resources[name]), path)...)
	}
	return faults
}

func admissionFaults(workload *kueue.Workload) field.ErrorList {
	admission := workload.Status.Admission
	if admission == nil {
		if hasQuota(workload) {
			return field.ErrorList{field.Required(admissionPath, "the QuotaReserved condition is true")}
		}
		return nil
	}
	var faults field.ErrorList
	for i, assignment := range admission.PodSetAssignments {
		path := admissionPath.Child("podSetAssignments").Index(i)
		if podSetNamed(workload, assignment.Name) == nil {
			faults = append(faults, unknownPodSet(path, assignment.Name))
		}
		for _, name := range slices.Sorted(maps.Keys(assignment.ResourceUsage)) {
			usage, usagePath := assignment.ResourceUsage[name], path.Child("resourceUsage").Key(string(name))
			faults = append(faults, notNegative(&usage, usagePath)...)
			units := usage.Value()
			if name == corev1.ResourceCPU {
				units = usage.MilliValue()
			}
			if count := assignment.Count; count != nil && *count > 0 && units%int64(*count) != 0 {
				faults = append(faults, field.Invalid(usagePath, usage.String(), fmt.Sprintf("must divide evenly among %d pods", *count)))
			}
		}
	}
	return faults
}

func reclaimableFaults(workload *kueue.Workload) field.ErrorList {
	var faults field.ErrorList
	for _, pods := range workload.Status.ReclaimablePods {
		path := reclaimablePath.Key(string(pods.Name))
		if podSet := podSetNamed(workload, pods.Name); podSet == nil {
			faults = append(faults, unknownPodSet(path, pods.Name))
		} else if pods.Count > podSet.Count {
			faults = append(faults, field.Invalid(path.Child("count"), pods.Count, fmt.Sprintf("must not be more than the pod set's count, %d", podSet.Count)))
		}
	}
	return faults
}

// workloadChangeFaults keeps a Workload from claiming quota, and from changing under the quota that it holds.
func workloadChangeFaults(old, workload *kueue.Workload) field.ErrorList {
	var faults field.ErrorList
	// Whoever replaces all conditions may drop it, and Usher puts it back.
	if stamp := frameworks.StampInStatus(workload); stamp != "" && stamp != frameworks.StampInStatus(old) {
		faults = append(faults, field.Forbidden(field.NewPath("status", "conditions").Key(frameworks.StampCondition), "only Usher may write it"))
	}
	if old.Status.Admission != nil && !passesForMirror(old) && passesForMirror(workload) {
		faults = append(faults, field.Forbidden(field.NewPath("metadata"), "a Workload that was admitted by itself cannot become a job's"))
	}
	if hasQuota(old) && !equality.Semantic.DeepEqual(old.Spec.PodSets, workload.Spec.PodSets) {
		faults = append(faults, field.Forbidden(podSetsPath, "cannot change while the Workload holds quota"))
	}
	if was, is := old.Status.Admission, workload.Status.Admission; was != nil && is != nil &&
		!equality.Semantic.DeepEqual(withoutTopology(was), withoutTopology(is)) {
		faults = append(faults, field.Forbidden(admissionPath, "can be set or cleared, but not edited"))
	}
	if !hasQuota(old) || !hasQuota(workload) {
		return faults
	}
	reclaimable := map[kueue.PodSetReference]int32{}
	for _, pods := range workload.Status.ReclaimablePods {
		reclaimable[pods.Name] = pods.Count
	}
	for _, was := range old.Status.ReclaimablePods {
		// A count that was out of range has to be free to fall.
		podSet := podSetNamed(old, was.Name)
		if podSet != nil && reclaimable[was.Name] < min(was.Count, podSet.Count) {
			faults = append(faults, field.Invalid(reclaimablePath.Key(string(was.Name)).Child("count"), reclaimable[was.Name],
				fmt.Sprintf("cannot fall from %d while the Workload holds quota", was.Count)))
		}
	}
	return faults
}

func workloadWarnings(workload *kueue.Workload) []string {
	warnings := misplacedAnnotations(workloadKind.Kind, workload.Annotations)
	_, projected := workload.Annotations[frameworks.ProjectedAnnotation]
	if _, mirrorsJob := frameworks.ProjectionOf(workload); mirrorsJob && !projected {
		warnings = append(warnings, "metadata.ownerReferences: a Workload that a job controls is not scheduled by itself; give the job the label "+frameworks.QueueLabel)
	}
	if len(workload.Spec.PreemptionGates) > 0 {
		warnings = append(warnings, "spec.preemptionGates: Usher has no such gates; this Workload preempts whenever its ClusterQueue allows it")
	}
	for i := range workload.Spec.PodSets {
		if frameworks.WantsTopology(workload.Spec.PodSets[i].TopologyRequest) {
			warnings = append(warnings, podSetsPath.Index(i).String()+".topologyRequest: Usher does not place pods by topology yet; this Workload "+
				"waits unless Usher runs with --topology-on-quota-alone")
		}
	}
	return warnings
}

// passesForMirror reports whether it would count as a job's, and so hold no quota itself, if its status lost its stamp.
func passesForMirror(workload *kueue.Workload) bool {
	_, mirrorsJob := frameworks.ProjectionOf(&kueue.Workload{ObjectMeta: workload.ObjectMeta}, config.Pods)
	return mirrorsJob
}

func hasQuota(workload *kueue.Workload) bool {
	return meta.IsStatusConditionTrue(workload.Status.Conditions, kueue.WorkloadQuotaReserved)
}

func podSetNamed(workload *kueue.Workload, name kueue.PodSetReference) *kueue.PodSet {
	for i := range workload.Spec.PodSets {
		if workload.Spec.PodSets[i].Name == name {
			return &workload.Spec.PodSets[i]
		}
	}
	return nil
}

func unknownPodSet(entry *field.Path, name kueue.PodSetReference) *field.Error {
	return field.Invalid(entry.Child("name"), name, "must be the name of one of spec.podSets")
}

// withoutTopology drops the parts of an admission that Kueue's API allows to be filled in later.
func withoutTopology(admission *kueue.Admission) *kueue.Admission {
	admission = admission.DeepCopy()
	for i := range admission.PodSetAssignments {
		admission.PodSetAssignments[i].TopologyAssignment = nil
		admission.PodSetAssignments[i].DelayedTopologyRequest = nil
	}
	return admission
}
