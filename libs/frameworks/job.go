package frameworks

import (
	"crypto/sha1"
	"encoding/hex"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Job is a job of any framework: a Batch or a *Custom.
type Job interface {
	metav1.Object
	GroupVersionKind() schema.GroupVersionKind
	// Describe returns the fact about it. Starting and stopping it leave its demand as it was.
	Describe() *logv1.Workload
	// Templates returns the pods of each pod set as its owner wrote them. They may share memory with it.
	Templates() []corev1.PodTemplateSpec
	// Suspended reports whether it may not create pods.
	Suspended() bool

	// Suspend changes it in place, so it is not for a cached job. Nor is Restore.
	Suspend()
	// Restore undoes what the start in its stamp did to its pods.
	Restore()
}

// NameOf returns the name of a kind's framework.
func NameOf(kind schema.GroupKind) string { return kind.Group + "/" + strings.ToLower(kind.Kind) }

// OwnerOf returns the object's controller, or nil, and the framework that one would belong to.
func OwnerOf(object metav1.Object) (owner *metav1.OwnerReference, framework string) {
	if owner = metav1.GetControllerOfNoCopy(object); owner == nil {
		return nil, ""
	}
	return owner, NameOf(kindOf(owner))
}

func kindOf(owner *metav1.OwnerReference) schema.GroupKind {
	return schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind()
}

// WorkloadName returns the name that Kueue gives the job's Workload.
func WorkloadName(job Job) string {
	kind := job.GroupVersionKind()
	hash := sha1.Sum([]byte(strings.Join([]string{kind.Kind, kind.Group, job.GetName(), string(job.GetUID())}, "\n")))
	name, suffix := strings.ToLower(kind.Kind)+"-"+job.GetName(), "-"+hex.EncodeToString(hash[:])[:5]
	if room := validation.DNS1123SubdomainMaxLength - len(suffix); len(name) > room {
		name = strings.TrimRight(name[:room], ".")
	}
	return name + suffix
}

// PodSpecs returns the spec of each of the job's pod sets.
func PodSpecs(job Job) []*corev1.PodSpec {
	templates := job.Templates()
	specs := make([]*corev1.PodSpec, len(templates))
	for i := range templates {
		specs[i] = &templates[i].Spec
	}
	return specs
}

// newFact returns what is read alike from a job of any kind, before its pod sets.
func newFact(job Job, stamp Stamp, podPriorityClass string) *logv1.Workload {
	labels := job.GetLabels()
	fact := &logv1.Workload{
		Framework:    NameOf(job.GroupVersionKind().GroupKind()),
		WorkloadName: WorkloadName(job),
		CreatedUnix:  job.GetCreationTimestamp().Unix(),
		Demand:       &logv1.Demand{Queue: labels[QueueLabel]},
		StampEpoch:   stamp.Epoch,
		Running:      !job.Suspended(),

		MaxExecutionSeconds: positive(labels[MaxExecTimeLabel]),
	}
	if class := labels[PriorityClassLabel]; class != "" {
		fact.Priority = &logv1.Workload_WorkloadPriorityClass{WorkloadPriorityClass: class}
	} else if podPriorityClass != "" {
		fact.Priority = &logv1.Workload_PodPriorityClass{PodPriorityClass: Shorten(podPriorityClass)}
	}
	return fact
}

// readJobMetadata blocks a job whose labels or annotations call for that.
func readJobMetadata(fact *logv1.Workload, job Job) {
	annotations := job.GetAnnotations()
	if job.GetLabels()[PrebuiltWorkloadLabel] != "" || annotations[PrebuiltWorkloadLabel] != "" {
		block(fact, "%s: remove %s", Prebuilt, PrebuiltWorkloadLabel)
	}
	readAnnotations(fact, annotations)
}
