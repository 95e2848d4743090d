package install

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apiextensions "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/yaml"

	"usher.dev/usher/deploy/crds"
)

// CRDs installs Kueue's kinds and waits until clients can find and list them.
// A CRD that someone else installed is left as it is, provided that it serves v1beta2.
func CRDs(ctx context.Context, cluster *rest.Config) error {
	client, err := apiextensions.NewForConfig(unthrottled(cluster))
	if err != nil {
		return fmt.Errorf("installing the CRDs: %w", err)
	}
	wanted, err := embeddedCRDs()
	if err != nil {
		return fmt.Errorf("reading the embedded CRDs: %w", err)
	}
	// All are inspected first, so that a refusal leaves the cluster as it was.
	var ours []*unstructured.Unstructured
	for _, crd := range wanted {
		apply, err := mayApply(ctx, client, crd.GetName())
		if err != nil {
			return fmt.Errorf("CRD %s: %w", crd.GetName(), err)
		}
		if apply {
			ours = append(ours, crd)
		}
	}
	for _, crd := range ours {
		if err := applyCRD(ctx, client, crd); err != nil {
			return fmt.Errorf("installing CRD %s: %w", crd.GetName(), err)
		}
	}
	for _, crd := range wanted {
		if err := eventually(ctx, func(ctx context.Context) error { return usable(ctx, client, crd.GetName()) }); err != nil {
			return fmt.Errorf("waiting for CRD %s: %w", crd.GetName(), err)
		}
	}
	return nil
}

func embeddedCRDs() ([]*unstructured.Unstructured, error) {
	files, err := fs.Glob(crds.Files, "*.yaml")
	if err != nil {
		return nil, err
	}
	var all []*unstructured.Unstructured
	for _, file := range files {
		data, err := crds.Files.ReadFile(file)
		if err != nil {
			return nil, err
		}
		crd := &unstructured.Unstructured{}
		if err := yaml.Unmarshal(data, crd); err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		crd.SetLabels(map[string]string{managedByLabel: name})
		all = append(all, crd)
	}
	return all, nil
}

// mayApply reports whether a CRD is absent or Usher's own. It fails if the CRD is there but of no use.
func mayApply(ctx context.Context, client apiextensions.Interface, crdName string) (bool, error) {
	version := kueue.SchemeGroupVersion.Version
	crd, err := client.ApiextensionsV1().CustomResourceDefinitions().Get(ctx, crdName, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return true, nil
	case err != nil:
		return false, err
	case crd.DeletionTimestamp != nil:
		return false, errors.New("it is being deleted; wait for that, or remove the finalizers from the objects that hold it up")
	case !apihelpers.HasServedCRDVersion(crd, version):
		return false, fmt.Errorf("it is already installed and does not serve %s; upgrade the Kueue that installed it to v0.15 or later, or use another cluster", version)
	default:
		// Kueue applied on top of Usher keeps the label, but adds a version that must not be taken away.
		return crd.Labels[managedByLabel] == name && len(crd.Spec.Versions) == 1, nil
	}
}

func applyCRD(ctx context.Context, client apiextensions.Interface, crd *unstructured.Unstructured) error {
	data, err := crd.MarshalJSON()
	if err != nil {
		return err
	}
	_, err = client.ApiextensionsV1().CustomResourceDefinitions().Patch(ctx, crd.GetName(), types.ApplyPatchType, data, applyOptions.ToPatchOptions())
	return err
}

// usable asks more than Established: discovery trails that condition, and a conversion webhook may be down.
func usable(ctx context.Context, client apiextensions.Interface, crdName string) error {
	crd, err := client.ApiextensionsV1().CustomResourceDefinitions().Get(ctx, crdName, metav1.GetOptions{})
	if err != nil {
		return err
	}
	if !apihelpers.IsCRDConditionTrue(crd, apiextensionsv1.Established) {
		if names := apihelpers.FindCRDCondition(crd, apiextensionsv1.NamesAccepted); names != nil && names.Status == apiextensionsv1.ConditionFalse {
			return fmt.Errorf("its names were refused: %s", names.Message)
		}
		return errors.New("it is not established")
	}
	api, group, plural := client.Discovery().RESTClient(), "/apis/"+kueue.SchemeGroupVersion.String(), crd.Spec.Names.Plural
	var discovered metav1.APIResourceList
	if err := api.Get().AbsPath(group).Do(ctx).Into(&discovered); err != nil {
		return fmt.Errorf("discovering %s: %w", kueue.SchemeGroupVersion, err)
	}
	if !slices.ContainsFunc(discovered.APIResources, func(r metav1.APIResource) bool { return r.Name == plural }) {
		return errors.New("discovery does not list it")
	}
	return api.Get().AbsPath(group, plural).Param("limit", "1").Do(ctx).Error()
}
