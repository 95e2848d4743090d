package install

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// Webhooks registers the two configurations. The API server takes a moment to act on them: see ProbeWebhooks.
func Webhooks(ctx context.Context, cluster *rest.Config,
	mutating *registrationv1.MutatingWebhookConfiguration, validating *registrationv1.ValidatingWebhookConfiguration,
) error {
	client, err := dynamic.NewForConfig(cluster)
	if err != nil {
		return fmt.Errorf("installing the webhooks: %w", err)
	}
	if err := applyConfiguration(ctx, client, "MutatingWebhookConfiguration", mutating); err != nil {
		return fmt.Errorf("installing MutatingWebhookConfiguration %s: %w", mutating.Name, err)
	}
	if err := applyConfiguration(ctx, client, "ValidatingWebhookConfiguration", validating); err != nil {
		return fmt.Errorf("installing ValidatingWebhookConfiguration %s: %w", validating.Name, err)
	}
	return nil
}

func applyConfiguration(ctx context.Context, client dynamic.Interface, kind string, configuration runtime.Object) error {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(configuration)
	if err != nil {
		return err
	}
	object := &unstructured.Unstructured{Object: fields}
	object.SetGroupVersionKind(registrationv1.SchemeGroupVersion.WithKind(kind))
	if err := unstructured.SetNestedField(fields, name, "metadata", "labels", managedByLabel); err != nil {
		return err
	}
	resource := registrationv1.SchemeGroupVersion.WithResource(strings.ToLower(kind) + "s")
	_, err = client.Resource(resource).Apply(ctx, object.GetName(), object, applyOptions)
	return err
}

// ProbeWebhooks succeeds if the API server calls both Usher's mutating and its validating webhooks now, and gets their answers.
// It tries once and stores nothing. The credentials must not be Usher's own, whose writes skip the webhooks.
func ProbeWebhooks(ctx context.Context, cluster *rest.Config) error {
	client, err := dynamic.NewForConfig(cluster)
	if err != nil {
		return fmt.Errorf("probing the webhooks: %w", err)
	}
	flavor, err := tryFlavor(ctx, client, "valid")
	if err != nil {
		return fmt.Errorf("probing the webhooks: %w", err)
	}
	if !slices.Contains(flavor.GetFinalizers(), kueue.ResourceInUseFinalizerName) {
		return errors.New("the API server does not call Usher's mutating webhook")
	}
	// The schema lets this label through; only the webhook refuses it.
	switch _, err := tryFlavor(ctx, client, "not valid"); {
	case err == nil:
		return errors.New("the API server does not call Usher's validating webhook")
	case !strings.Contains(err.Error(), `.usher.dev" denied the request`):
		return fmt.Errorf("probing the validating webhook: %w", err)
	}
	return nil
}

// tryFlavor creates a ResourceFlavor in a dry run. It uses apply, because
// the API server holds a plain create for two seconds while the CRD is new.
func tryFlavor(ctx context.Context, client dynamic.Interface, labelValue string) (*unstructured.Unstructured, error) {
	flavor := &unstructured.Unstructured{Object: map[string]any{
		"spec": map[string]any{"nodeLabels": map[string]any{"usher.dev/probe": labelValue}},
	}}
	flavor.SetGroupVersionKind(kueue.SchemeGroupVersion.WithKind("ResourceFlavor"))
	flavor.SetName("usher-probe-" + rand.String(8))
	return client.Resource(kueue.SchemeGroupVersion.WithResource("resourceflavors")).
		Apply(ctx, flavor.GetName(), flavor, metav1.ApplyOptions{FieldManager: name, DryRun: []string{metav1.DryRunAll}})
}
