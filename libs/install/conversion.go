package install

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apiextensions "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/deploy/crds"
	"usher.dev/usher/libs/kube"
)

const oldVersion = "v1beta1"

// ConversionPort is that of the chart's Service. Kueue's CRDs name no port, so applying
// them again leaves this one in place, and it must be the default that they count on.
const ConversionPort = 443

// A Converter says where the API server finds ingest's conversion webhook.
type Converter struct {
	// URL has no path, as in https://127.0.0.1:9444.
	URL string
	// Namespace and Port, in place of a URL, are where the Helm chart's Service is.
	Namespace string
	Port      int32
	// CABundle verifies the serving certificate, in PEM.
	CABundle []byte
}

func (c Converter) conversionFor(kind string) *apiextensionsv1.CustomResourceConversion {
	if !crds.NeedsConversion(kind) {
		return &apiextensionsv1.CustomResourceConversion{Strategy: apiextensionsv1.NoneConverter}
	}
	client := &apiextensionsv1.WebhookClientConfig{CABundle: c.CABundle}
	if c.URL != "" {
		client.URL = new(c.URL + crds.ConversionPath)
	} else {
		client.Service = &apiextensionsv1.ServiceReference{
			Namespace: c.Namespace, Name: conversionService, Port: &c.Port, Path: new(crds.ConversionPath),
		}
	}
	return &apiextensionsv1.CustomResourceConversion{
		Strategy: apiextensionsv1.WebhookConverter,
		Webhook:  &apiextensionsv1.WebhookConversion{ClientConfig: client, ConversionReviewVersions: []string{"v1"}},
	}
}

// conversionWebhook returns nil if the CRD has none.
func conversionWebhook(crd *apiextensionsv1.CustomResourceDefinition) *apiextensionsv1.WebhookClientConfig {
	if conversion := crd.Spec.Conversion; conversion != nil && conversion.Webhook != nil {
		return conversion.Webhook.ClientConfig
	}
	return nil
}

func convertedByUsher(crd *apiextensionsv1.CustomResourceDefinition) bool {
	switch webhook := conversionWebhook(crd); {
	case webhook == nil:
		return false
	case webhook.Service != nil:
		return ptr.Deref(webhook.Service.Path, "") == crds.ConversionPath
	default:
		return strings.HasSuffix(ptr.Deref(webhook.URL, ""), crds.ConversionPath)
	}
}

// storesOldVersion reports whether some objects may be stored as v1beta1, so that even reading them as v1beta2 converts.
func storesOldVersion(crd *apiextensionsv1.CustomResourceDefinition) bool {
	return slices.Contains(crd.Status.StoredVersions, oldVersion)
}

// lacksConverter reports whether Usher is to convert for someone else's CRD: it did before, or nobody else can.
// A Service that exists is respected even with no pods behind it, since Kueue may only be scaled down.
func lacksConverter(ctx context.Context, core kubernetes.Interface, crd *apiextensionsv1.CustomResourceDefinition) (bool, error) {
	switch webhook := conversionWebhook(crd); {
	case webhook == nil: // The API server would drop the renamed fields without a word.
		return crds.NeedsConversion(crd.Spec.Names.Kind) && (apihelpers.HasServedCRDVersion(crd, oldVersion) || storesOldVersion(crd)), nil
	case webhook.Service == nil || convertedByUsher(crd):
		return convertedByUsher(crd), nil
	default:
		_, err := core.CoreV1().Services(webhook.Service.Namespace).Get(ctx, webhook.Service.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return true, nil
		}
		return false, err
	}
}

// replaceConversion does not apply, which would merge Usher's URL with another's Service.
func replaceConversion(ctx context.Context, client apiextensions.Interface, crdName string, conversion *apiextensionsv1.CustomResourceConversion) error {
	definitions := client.ApiextensionsV1().CustomResourceDefinitions()
	crd, err := definitions.Get(ctx, crdName, metav1.GetOptions{})
	if err != nil {
		return err
	}
	var patch kube.Patch
	patch.Set("/spec/conversion", conversion)
	// cert-manager would go on replacing the bundle with that of the webhook before.
	kept := maps.Clone(crd.Annotations)
	maps.DeleteFunc(kept, func(key, _ string) bool { return strings.HasPrefix(key, "cert-manager.io/inject-") })
	patch.Diff("/metadata/annotations", crd.Annotations, kept)
	body, err := patch.JSON()
	if err == nil {
		_, err = definitions.Patch(ctx, crdName, types.JSONPatchType, body, metav1.PatchOptions{FieldManager: name})
	}
	return err
}

var oldQueues = schema.GroupVersionResource{Group: kueue.SchemeGroupVersion.Group, Version: oldVersion, Resource: "clusterqueues"}

// ProbeConversion succeeds if the API server gets answers from Usher's conversion webhook now, or is not meant to call it.
// It tries once and stores nothing.
func ProbeConversion(ctx context.Context, cluster *rest.Config) error {
	definitions, err := apiextensions.NewForConfig(cluster)
	if err != nil {
		return err
	}
	crd, err := definitions.ApiextensionsV1().CustomResourceDefinitions().Get(ctx, oldQueues.GroupResource().String(), metav1.GetOptions{})
	if err != nil || !convertedByUsher(crd) || !apihelpers.HasServedCRDVersion(crd, oldVersion) {
		return err
	}
	return TryConversion(ctx, cluster)
}

// TryConversion creates a ClusterQueue as v1beta1 in a dry run, whoever is to convert it.
func TryConversion(ctx context.Context, cluster *rest.Config) error {
	cluster = rest.CopyConfig(cluster)
	cluster.WarningHandler = rest.NoWarnings{} // The version is deprecated.
	client, err := dynamic.NewForConfig(cluster)
	if err != nil {
		return err
	}
	queue := &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{"cohort": "probe"}}}
	queue.SetGroupVersionKind(oldQueues.GroupVersion().WithKind("ClusterQueue"))
	queue.SetName("usher-probe-" + rand.String(8))
	queue, err = client.Resource(oldQueues).Apply(ctx, queue.GetName(), queue, metav1.ApplyOptions{FieldManager: name, DryRun: []string{metav1.DryRunAll}})
	if err != nil {
		return fmt.Errorf("probing the conversion webhook: %w", err)
	}
	if cohort, _, _ := unstructured.NestedString(queue.Object, "spec", "cohort"); cohort == "" {
		return fmt.Errorf("the API server does not call the conversion webhook: it drops spec.cohort from %s", oldVersion)
	}
	return nil
}
