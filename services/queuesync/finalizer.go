package queuesync

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/kube"
	"usher.dev/usher/libs/state"
)

type patcher[T kube.Object] interface {
	Patch(context.Context, string, types.PatchType, []byte, metav1.PatchOptions, ...string) (T, error)
}

// guard keeps a flavor or an admission check, which may be nil, while a ClusterQueue names it.
func guard[T kube.Object](ctx context.Context, t *Term, client patcher[T], object T, names func(*state.ClusterQueue, string) bool) error {
	if object == *new(T) {
		return nil
	}
	needed := object.GetDeletionTimestamp() == nil
	t.log.Read(func(s *state.State) {
		// Until the log shows the deletion it may also lack a queue that was made just before.
		logged := s.Object(string(object.GetUID()))
		needed = needed || logged != nil && !logged.GetFlavor().GetDeleting() && !logged.GetAdmissionCheck().GetDeleting()
		for cq := range s.ClusterQueues() {
			needed = needed || names(cq, object.GetName())
		}
	})
	_, err := setFinalizer(ctx, client, object, needed)
	return err
}

// sweepDeletions looks again at the objects that guard is keeping.
func sweepDeletions[T kube.Object](t *Term, kind state.Kind, cache kube.View[T]) {
	for _, object := range cache.List() {
		if object.GetDeletionTimestamp() != nil {
			t.work.Queues.Add(state.Name{Kind: kind, Name: object.GetName()})
		}
	}
}

// setFinalizer adds or removes Kueue's resource-in-use finalizer if need be, and
// returns the object as it then is.
func setFinalizer[T kube.Object](ctx context.Context, client patcher[T], object T, wanted bool) (T, error) {
	return patchFinalizers(ctx, client, object, kube.FinalizerPatch(object, kueue.ResourceInUseFinalizerName, wanted))
}

func patchFinalizers[T kube.Object](ctx context.Context, client patcher[T], object T, patch kube.Patch) (T, error) {
	if patch == nil {
		return object, nil
	}
	patch.Set("/metadata/resourceVersion", object.GetResourceVersion()) // a conflict, if it is stale
	body, err := patch.JSON()
	if err != nil {
		return object, err
	}
	return client.Patch(ctx, object.GetName(), types.JSONPatchType, body, metav1.PatchOptions{})
}
