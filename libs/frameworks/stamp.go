// Package frameworks translates between Kubernetes objects and the log: it reads a
// job or a Workload as a fact, and knows what starting and stopping do to one.
package frameworks

import (
	"encoding/json"
	"maps"
	"slices"

	fastjson "github.com/go-json-experiment/json"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/quota"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Stamp is the record that each start and stop leaves on the object, as JSON in
// StampAnnotation or StampCondition. It fences stale writers, and is enough to rebuild the log from.
// It is a stored format: fields may be added, but never renamed or redefined.
type Stamp struct {
	Epoch uint64 `json:"epoch"`
	// Stopped is the reason if this epoch is a stop, and empty if it is a start.
	Stopped string `json:"stopped,omitempty"`
	// DeactivatedGeneration is the generation at which this stop made a Workload that
	// stands alone inactive, if it did.
	DeactivatedGeneration int64 `json:"deactivatedGeneration,omitempty"`

	// The last start. A stop keeps it until the pod template has been restored.
	ClusterQueue string          `json:"clusterQueue,omitempty"`
	LocalQueue   string          `json:"localQueue,omitempty"`
	PodSets      []StampedPodSet `json:"podSets,omitempty"`

	// Framework and Job name the job, in the stamp that its pods carry.
	Framework string `json:"framework,omitempty"`
	Job       string `json:"job,omitempty"`
	// Group is the UID that the log knows a gated pod's workload by.
	Group string `json:"group,omitempty"`
}

// StampedPodSet is what one pod set was given.
type StampedPodSet struct {
	Name     string                  `json:"name"`
	Count    int32                   `json:"count"`
	Grants   map[string]StampedGrant `json:"grants,omitempty"`
	Injected Injection               `json:"injected,omitzero"`
	// Original is set if the start shrank the job to Count.
	Original *Size `json:"original,omitempty"`
	// Defaulted says that the job had no template for it, so the start wrote the operator's default.
	Defaulted bool `json:"defaulted,omitempty"`
}

// StampedGrant is one resource's flavor and amount.
type StampedGrant struct {
	Flavor string `json:"flavor"`
	PerPod int64  `json:"perPod"`
}

// StampOf returns the object's stamp. One that is missing or unreadable is the
// zero Stamp, which grants nothing. Of a Workload's two, it is the later.
func StampOf(object metav1.Object) Stamp {
	stamp := stampIn(object, StampAnnotation)
	if w, ok := object.(*kueue.Workload); ok {
		if start := parseStamp(StampInStatus(w)); start.Epoch > stamp.Epoch {
			return start
		}
	}
	return stamp
}

// StampInStatus returns the text of a Workload's StampCondition, or "".
func StampInStatus(w *kueue.Workload) string {
	if c := meta.FindStatusCondition(w.Status.Conditions, StampCondition); c != nil {
		return c.Message
	}
	return ""
}

// StartOf returns the start that made a pod, as the pod itself claims.
func StartOf(pod *corev1.Pod) Stamp { return stampIn(pod, PodStampAnnotation) }

func stampIn(object metav1.Object, annotation string) Stamp {
	return parseStamp(object.GetAnnotations()[annotation])
}

func parseStamp(text string) Stamp {
	var stamp Stamp
	if text == "" || fastjson.Unmarshal([]byte(text), &stamp) != nil || !stamp.plausible() {
		return Stamp{}
	}
	return stamp
}

// plausible keeps a stamp that was written by hand from overflowing the fold.
func (s Stamp) plausible() bool {
	for _, podSet := range s.PodSets {
		for _, grant := range podSet.Grants {
			if !withinLimit(grant.PerPod, podSet.Count) {
				return false
			}
		}
	}
	return s.Epoch < 1<<53
}

func withinLimit(perPod int64, count int32) bool {
	return perPod >= 0 && count >= 0 && perPod <= quota.MaxAmount/int64(max(1, count))
}

// NewStartStamp returns the stamp for an admission, with nothing injected yet.
func NewStartStamp(epoch uint64, admission *logv1.Admission) Stamp {
	stamp := Stamp{Epoch: epoch, ClusterQueue: admission.ClusterQueue, LocalQueue: admission.LocalQueue}
	for _, podSet := range admission.PodSets {
		grants := map[string]StampedGrant{}
		for _, grant := range podSet.Grants {
			grants[grant.Resource] = StampedGrant{grant.Flavor, grant.PerPod}
		}
		stamp.PodSets = append(stamp.PodSets, StampedPodSet{Name: podSet.Name, Count: podSet.Count, Grants: grants})
	}
	return stamp
}

// Started reports whether the stamp is a start.
func (s Stamp) Started() bool { return s.Stopped == "" && s.HasAdmission() }

// HasAdmission reports whether it is a start, or a stop that is not yet undone.
func (s Stamp) HasAdmission() bool { return s.ClusterQueue != "" }

// Admission returns the last start as the log holds it, or nil.
func (s Stamp) Admission() *logv1.Admission {
	if !s.HasAdmission() {
		return nil
	}
	admission := &logv1.Admission{ClusterQueue: s.ClusterQueue, LocalQueue: s.LocalQueue}
	for _, podSet := range s.PodSets {
		assignment := &logv1.PodSetAssignment{
			Name: podSet.Name, Count: podSet.Count,
			NodeSelector: podSet.Injected.NodeSelector, Tolerations: Tolerations(podSet.Injected.Tolerations),
		}
		for _, resource := range slices.Sorted(maps.Keys(podSet.Grants)) {
			grant := podSet.Grants[resource]
			assignment.Grants = append(assignment.Grants, &logv1.Grant{Resource: resource, Flavor: grant.Flavor, PerPod: grant.PerPod})
		}
		admission.PodSets = append(admission.PodSets, assignment)
	}
	return admission
}

// podSet returns what was given to the first of those pod sets that it has, or else nothing.
func (s Stamp) podSet(names ...string) *StampedPodSet {
	for _, name := range names {
		if i := slices.IndexFunc(s.PodSets, func(p StampedPodSet) bool { return p.Name == name }); i >= 0 {
			return &s.PodSets[i]
		}
	}
	return &StampedPodSet{}
}

// Restore undoes what the last start did to a Job's spec. A shallow copy will do.
func (s Stamp) Restore(spec *batchv1.JobSpec) {
	s.RestoreTemplate(&spec.Template)
	s.restoreSize(spec)
}

// RestoreTemplate is Restore for the one template that the start wrote to.
func (s Stamp) RestoreTemplate(template *corev1.PodTemplateSpec) {
	for _, podSet := range s.PodSets {
		podSet.Injected.undo(template)
	}
}

// String returns the annotation's value.
func (s Stamp) String() string {
	text, _ := json.Marshal(s) // strings and integers cannot fail
	return string(text)
}
