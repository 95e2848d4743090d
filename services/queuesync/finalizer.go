package queuesync

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/kube"
)

// setFinalizer adds or removes Kueue's resource-in-use finalizer if need be, and
// returns the object as it then is.
func setFinalizer[T kube.Object](ctx context.Context, client patcher[T], object T, wanted bool) (T, error) {
	finalizers := object.GetFinalizers()
	if slices.Contains(finalizers, kueue.ResourceInUseFinalizerName) == wanted || wanted && object.GetDeletionTimestamp() != nil {
		return object, nil
	}
	finalizers = slices.DeleteFunc(slices.Clone(finalizers), func(f string) bool { return f == kueue.ResourceInUseFinalizerName })
	if wanted {
		finalizers = append(finalizers, kueue.ResourceInUseFinalizerName)
	}
	var patch kube.Patch
	patch.Set("/metadata/resourceVersion", object.GetResourceVersion()) // a conflict, if it is stale
	patch.Set("/metadata/finalizers", finalizers)
	body, err := patch.JSON()
	if err != nil {
		return object, err
	}
	return client.Patch(ctx, object.GetName(), types.JSONPatchType, body, metav1.PatchOptions{})
}
