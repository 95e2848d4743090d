package frameworks

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/config"
	"usher.dev/usher/libs/kinds"
	"usher.dev/usher/libs/quota"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Projected is what Usher last wrote into the editable fields of a job's Workload,
// as JSON in ProjectedAnnotation. Only a field that differs from it is an edit.
type Projected struct {
	JobUID   string `json:"jobUID"`
	Priority int32  `json:"priority"`
	// Epoch is the reservation that the states of the admission checks speak of. It is
	// kept up only while a check applies.
	Epoch uint64 `json:"epoch,omitempty"`
	// DeactivatedEpoch is the last stop that called for active to be set to false, and
	// DeactivatedGeneration the generation at which Usher left it so, if it did.
	DeactivatedEpoch      uint64 `json:"deactivatedEpoch,omitempty"`
	DeactivatedGeneration int64  `json:"deactivatedGeneration,omitempty"`
}

// String returns the annotation's value.
func (p Projected) String() string {
	text, _ := json.Marshal(p) // strings and integers cannot fail
	return string(text)
}

// ProjectionOf reports whether the Workload mirrors a job rather than stands alone. One that
// Kueue made for a job of a built-in kind, or of one of those frameworks, counts as having no edits.
func ProjectionOf(w *kueue.Workload, frameworks ...string) (projected Projected, ok bool) {
	if text, found := w.Annotations[ProjectedAnnotation]; found && json.Unmarshal([]byte(text), &projected) == nil {
		return projected, true
	}
	// Once stamped it stands alone for good, so that naming an owner sheds no quota.
	_, stamped := w.Annotations[StampAnnotation]
	stamped = stamped || StampInStatus(w) != ""
	if !stamped && w.Annotations[GroupWorkloadAnnotation] == "true" && slices.Contains(frameworks, config.Pods) {
		return Projected{JobUID: DeriveUID(string(w.UID)), Priority: ptr.Deref(w.Spec.Priority, 0)}, true
	}
	owner, framework := OwnerOf(w)
	if stamped || owner == nil || framework != BatchJob && !kinds.IsBuiltin(kindOf(owner).Group, owner.Kind) && !slices.Contains(frameworks, framework) {
		return Projected{}, false
	}
	return Projected{JobUID: string(owner.UID), Priority: ptr.Deref(w.Spec.Priority, 0)}, true
}

// DeriveUID returns a UID for a group of pods, which is no object and so has none of its own.
func DeriveUID(from string) string {
	sum := sha256.Sum256([]byte(from))
	return fmt.Sprintf("%x-%x-%x-%x-%x", sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:16])
}

// DescribeEdit returns what was changed on a job's Workload, or nil if nothing was.
func DescribeEdit(w *kueue.Workload, projected Projected) *logv1.WorkloadEdit {
	edit := &logv1.WorkloadEdit{
		JobUid: projected.JobUID, Inactive: !ptr.Deref(w.Spec.Active, true), Deleting: w.DeletionTimestamp != nil,
		Verdicts: verdicts(w, projected.Epoch), DeactivatedEpoch: projected.DeactivatedEpoch,
	}
	if priority := ptr.Deref(w.Spec.Priority, 0); priority != projected.Priority {
		edit.Priority = &priority
	}
	if !edit.Inactive && !edit.Deleting && edit.Priority == nil && edit.Verdicts == nil && edit.DeactivatedEpoch == 0 {
		return nil
	}
	return edit
}

// DescribeWorkload returns the fact about a Workload that stands alone.
func DescribeWorkload(w *kueue.Workload) *logv1.Workload {
	stamp := StampOf(w)
	fact := &logv1.Workload{
		WorkloadName: w.Name,
		CreatedUnix:  w.CreationTimestamp.Unix(),
		Demand:       &logv1.Demand{Queue: string(w.Spec.QueueName)},
		Priority:     &logv1.Workload_PriorityValue{PriorityValue: ptr.Deref(w.Spec.Priority, 0)},
		Inactive:     !ptr.Deref(w.Spec.Active, true),
		StampEpoch:   stamp.Epoch,
		Running:      w.Status.Admission != nil,
		OnlyReserved: w.Status.Admission != nil && !meta.IsStatusConditionTrue(w.Status.Conditions, kueue.WorkloadAdmitted),
		// The write that sets an admission also takes back an older PodsReady.
		Ready: w.Status.Admission != nil && meta.IsStatusConditionTrue(w.Status.Conditions, kueue.WorkloadPodsReady),

		MaxExecutionSeconds: max(0, ptr.Deref(w.Spec.MaximumExecutionTimeSeconds, 0)),
	}
	if stamp.Started() {
		fact.Verdicts = verdicts(w, stamp.Epoch)
	}
	for i := range w.Spec.PodSets {
		podSet := &w.Spec.PodSets[i]
		AddPodSet(fact, string(podSet.Name), podSet.Count, fewerThan(podSet.Count, ptr.Deref(podSet.MinCount, 0)), &podSet.Template)
		fact.WantsTopology = fact.WantsTopology || WantsTopology(podSet.TopologyRequest)
		for _, reclaimable := range w.Status.ReclaimablePods {
			if reclaimable.Name == podSet.Name && reclaimable.Count > 0 {
				if fact.Reclaimable == nil {
					fact.Reclaimable = make([]int32, len(w.Spec.PodSets))
				}
				fact.Reclaimable[i] = reclaimable.Count
			}
		}
	}
	readAnnotations(fact, w.Annotations)
	if c := meta.FindStatusCondition(w.Status.Conditions, kueue.WorkloadFinished); c != nil && c.Status == metav1.ConditionTrue {
		fact.Finished = outcome(c.Reason, c.Message)
	}
	return fact
}

// WorkloadPodSpecs is PodSpecs for a Workload.
func WorkloadPodSpecs(w *kueue.Workload) []*corev1.PodSpec {
	specs := make([]*corev1.PodSpec, len(w.Spec.PodSets))
	for i := range w.Spec.PodSets {
		specs[i] = &w.Spec.PodSets[i].Template.Spec
	}
	return specs
}

// WantsTopology reports whether a request, which may be nil, asks for a placement. Its
// other fields only describe the pods.
func WantsTopology(t *kueue.PodSetTopologyRequest) bool {
	return t != nil && (t.Required != nil || t.Preferred != nil || ptr.Deref(t.Unconstrained, false) ||
		t.PodSetSliceRequiredTopology != nil || len(t.PodsetSliceRequiredTopologyConstraints) > 0)
}

// AdmissionInStatus returns the admission in a Workload's status, or nil if there
// is none that the log could hold.
func AdmissionInStatus(w *kueue.Workload) *logv1.Admission {
	if w.Status.Admission == nil {
		return nil
	}
	admission := &logv1.Admission{ClusterQueue: string(w.Status.Admission.ClusterQueue), LocalQueue: string(w.Spec.QueueName)}
	for _, podSet := range w.Spec.PodSets {
		i := slices.IndexFunc(w.Status.Admission.PodSetAssignments, func(a kueue.PodSetAssignment) bool { return a.Name == podSet.Name })
		if i < 0 {
			return nil
		}
		found := w.Status.Admission.PodSetAssignments[i]
		assignment := &logv1.PodSetAssignment{Name: string(podSet.Name), Count: max(0, ptr.Deref(found.Count, podSet.Count))}
		for _, resource := range slices.Sorted(maps.Keys(found.Flavors)) {
			total, _ := quota.FromQuantity(string(resource), found.ResourceUsage[resource])
			assignment.Grants = append(assignment.Grants, &logv1.Grant{
				Resource: string(resource), Flavor: string(found.Flavors[resource]), PerPod: total / int64(max(1, assignment.Count)),
			})
		}
		admission.PodSets = append(admission.PodSets, assignment)
	}
	return admission
}

// InOrderOf sorts an admission's pod sets as a demand has them. Kueue lists some kinds' in another order.
func InOrderOf(demand *logv1.Demand, admission *logv1.Admission) *logv1.Admission {
	place := func(name string) int {
		return slices.IndexFunc(demand.GetPodSets(), func(podSet *logv1.PodSet) bool { return podSet.Name == name })
	}
	slices.SortStableFunc(admission.GetPodSets(), func(a, b *logv1.PodSetAssignment) int { return place(a.Name) - place(b.Name) })
	return admission
}

// SameQuota reports whether two admissions, of which the second may be nil, hold the same.
func SameQuota(a, b *logv1.Admission) bool {
	return b != nil && a.ClusterQueue == b.ClusterQueue && maps.Equal(quota.Granted(a), quota.Granted(b))
}
