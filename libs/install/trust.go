package install

import (
	"context"
	"fmt"
	"strconv"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"usher.dev/usher/libs/kube"
)

var webhookResources = []schema.GroupVersionResource{
	registrationv1.SchemeGroupVersion.WithResource("mutatingwebhookconfigurations"),
	registrationv1.SchemeGroupVersion.WithResource("validatingwebhookconfigurations"),
}

func trustWebhooks(ctx context.Context, client dynamic.Interface, bundle []byte) error {
	for _, resource := range webhookResources {
		if err := amend(ctx, client, resource, name, func(object *unstructured.Unstructured, patch *kube.Patch) {
			hooks, _, _ := unstructured.NestedSlice(object.Object, "webhooks")
			for i := range hooks {
				patch.Set("/webhooks/"+strconv.Itoa(i)+"/clientConfig/caBundle", bundle)
			}
		}); err != nil {
			return err
		}
	}
	return nil
}

func trustKueueAPI(ctx context.Context, client dynamic.Interface, namespace string, bundle []byte) error {
	for _, version := range visibilityVersions {
		if err := amend(ctx, client, apiServiceResource, apiServiceName(version), func(object *unstructured.Unstructured, patch *kube.Patch) {
			// Kueue's has the same name.
			if backendOf(object) == (types.NamespacedName{Namespace: namespace, Name: visibilityService}) {
				patch.Set("/spec/caBundle", bundle)
			}
		}); err != nil {
			return err
		}
	}
	return nil
}

// amend waits for the object, since Helm makes it after the Job that runs this.
func amend(ctx context.Context, client dynamic.Interface, resource schema.GroupVersionResource, objectName string,
	edit func(*unstructured.Unstructured, *kube.Patch),
) error {
	if err := eventually(ctx, func(ctx context.Context) error { return patchLive(ctx, client.Resource(resource), objectName, edit) }); err != nil {
		return fmt.Errorf("giving %s %s its caBundle: %w", resource.Resource, objectName, err)
	}
	return nil
}

// patchLive applies what edit adds to a patch, if anything. It gets a conflict if the object has changed meanwhile.
func patchLive(ctx context.Context, client dynamic.ResourceInterface, objectName string, edit func(*unstructured.Unstructured, *kube.Patch)) error {
	object, err := client.Get(ctx, objectName, metav1.GetOptions{})
	if err != nil {
		return err
	}
	var patch kube.Patch
	if edit(object, &patch); len(patch) == 0 {
		return nil
	}
	patch.Set("/metadata/resourceVersion", object.GetResourceVersion())
	body, err := patch.JSON()
	if err == nil {
		_, err = client.Patch(ctx, objectName, types.JSONPatchType, body, metav1.PatchOptions{FieldManager: name})
	}
	return err
}
