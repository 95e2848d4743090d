package webhook

import (
	"context"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/frameworks"
)

var (
	admissionCheckKind = kueue.SchemeGroupVersion.WithKind("AdmissionCheck")
	clusterQueueKind   = kueue.SchemeGroupVersion.WithKind("ClusterQueue")
	cohortKind         = kueue.SchemeGroupVersion.WithKind("Cohort")
	localQueueKind     = kueue.SchemeGroupVersion.WithKind("LocalQueue")
	resourceFlavorKind = kueue.SchemeGroupVersion.WithKind("ResourceFlavor")
	workloadKind       = kueue.SchemeGroupVersion.WithKind("Workload")
)

// mutate edits the metadata of Kueue's kinds. It reads nothing else: the API server has yet to check
// the object against its schema, and explains a malformed one better than a decoder would.
func mutate(_ context.Context, request *admissionv1.AdmissionRequest) (verdict, error) {
	old, object, err := decode[metav1.PartialObjectMetadata](request)
	if err != nil {
		return verdict{}, err
	}
	var warnings []string
	edited := object.DeepCopy()
	switch schema.GroupVersionKind(request.Kind) {
	case clusterQueueKind, resourceFlavorKind:
		if old == nil && !slices.Contains(edited.Finalizers, kueue.ResourceInUseFinalizerName) {
			edited.Finalizers = append(edited.Finalizers, kueue.ResourceInUseFinalizerName)
		}
	case workloadKind:
		warnings = guardAnnotations(old, edited)
	default:
		return verdict{}, unexpectedKind(request)
	}
	patch, err := patchFor(request.Object.Raw, object, edited)
	return verdict{patch: patch, warnings: warnings}, err
}

// guardAnnotations undoes changes to the annotations that only Usher may write.
// Denying them instead would break kubectl replace, and creating a Workload from a saved copy.
func guardAnnotations(old, workload *metav1.PartialObjectMetadata) (warnings []string) {
	var stored map[string]string
	if old != nil {
		stored = old.Annotations
	}
	for _, key := range []string{frameworks.StampAnnotation, frameworks.ProjectedAnnotation} {
		was, existed := stored[key]
		is, exists := workload.Annotations[key]
		switch {
		case existed && (!exists || is != was):
			metav1.SetMetaDataAnnotation(&workload.ObjectMeta, key, was)
			warnings = append(warnings, fmt.Sprintf("only Usher may write the annotation %s; its value was put back", key))
		case exists && !existed:
			delete(workload.Annotations, key)
			warnings = append(warnings, fmt.Sprintf("only Usher may write the annotation %s; it was removed", key))
		}
	}
	return warnings
}
