package install

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"slices"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apiextensions "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utilversion "k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/yaml"

	"usher.dev/usher/deploy/crds"
)

// CRDs installs Kueue's kinds, with converter for v1beta1, and waits until clients can find them.
// A CRD that someone else installed must serve v1beta2. It is left as it is, but for a conversion that cannot work.
// The converter need not be running yet.
func CRDs(ctx context.Context, cluster *rest.Config, converter Converter) error {
	client, err := apiextensions.NewForConfig(unthrottled(cluster))
	if err != nil {
		return fmt.Errorf("installing the CRDs: %w", err)
	}
	core, err := kubernetes.NewForConfig(unthrottled(cluster))
	if err != nil {
		return fmt.Errorf("installing the CRDs: %w", err)
	}
	wanted, err := embeddedCRDs(converter)
	if err != nil {
		return fmt.Errorf("reading the embedded CRDs: %w", err)
	}
	server, err := client.Discovery().ServerVersionWithContext(ctx)
	if err != nil {
		return fmt.Errorf("asking for the cluster's version: %w", err)
	}
	fitTo(server.GitVersion, wanted)
	// All are inspected first, so that a refusal leaves the cluster as it was.
	plans := make([]plan, len(wanted))
	for i, crd := range wanted {
		if plans[i], err = planFor(ctx, client, core, crd); err != nil {
			return fmt.Errorf("CRD %s: %w", crd.Name, err)
		}
	}
	for i, crd := range wanted {
		if err := plans[i].carryOut(ctx, client, crd); err != nil {
			return fmt.Errorf("installing CRD %s: %w", crd.Name, err)
		}
	}
	for _, crd := range wanted {
		if err := eventually(ctx, func(ctx context.Context) error { return usable(ctx, client, crd.Name, kueue.SchemeGroupVersion) }); err != nil {
			return fmt.Errorf("waiting for CRD %s: %w", crd.Name, err)
		}
	}
	return nil
}

// embeddedCRDs serves v1beta1, which the files do not, in the same write that says how to convert it.
func embeddedCRDs(converter Converter) ([]*apiextensionsv1.CustomResourceDefinition, error) {
	files, err := fs.Glob(crds.Files, "*.yaml")
	if err != nil {
		return nil, err
	}
	var all []*apiextensionsv1.CustomResourceDefinition
	for _, file := range files {
		data, err := crds.Files.ReadFile(file)
		if err != nil {
			return nil, err
		}
		crd, err := parseCRD(data)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		crd.Spec.Conversion = converter.conversionFor(crd.Spec.Names.Kind)
		for i := range crd.Spec.Versions {
			crd.Spec.Versions[i].Served = true
		}
		all = append(all, crd)
	}
	return all, nil
}

// fitTo takes out what an API server of that version would refuse as an unknown field.
func fitTo(server string, all []*apiextensionsv1.CustomResourceDefinition) {
	if parsed, err := utilversion.ParseGeneric(server); err != nil || parsed.AtLeast(utilversion.MajorMinor(1, 30)) {
		return
	}
	for _, crd := range all {
		for i := range crd.Spec.Versions {
			crd.Spec.Versions[i].SelectableFields = nil
		}
	}
}

func parseCRD(data []byte) (*apiextensionsv1.CustomResourceDefinition, error) {
	crd := &apiextensionsv1.CustomResourceDefinition{}
	err := yaml.Unmarshal(data, crd)
	crd.Labels = map[string]string{managedByLabel: name}
	return crd, err
}

// A plan says what to write of one CRD.
type plan struct{ conversion, definition bool }

// planFor fails if the CRD is there but of no use.
func planFor(ctx context.Context, client apiextensions.Interface, core kubernetes.Interface, wanted *apiextensionsv1.CustomResourceDefinition) (plan, error) {
	version := kueue.SchemeGroupVersion.Version
	crd, err := client.ApiextensionsV1().CustomResourceDefinitions().Get(ctx, wanted.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return plan{definition: true}, nil
	case err != nil:
		return plan{}, err
	case crd.DeletionTimestamp != nil:
		return plan{}, errors.New("it is being deleted; wait for that, or remove the finalizers from the objects that hold it up")
	case !apihelpers.HasServedCRDVersion(crd, version):
		return plan{}, fmt.Errorf("it is already installed and does not serve %s; upgrade the Kueue that installed it to v0.15 or later, or use another cluster", version)
	}
	if storesOldVersion(crd) && crds.NeedsConversion(crd.Spec.Names.Kind) {
		slog.Warn("objects stored as v1beta1 can be neither read nor deleted while their conversion webhook is down; docs/running.md says how to migrate them", "crd", crd.Name)
	}
	if ushers(crd) {
		return plan{conversion: conversionWebhook(crd) != nil && !equality.Semantic.DeepEqual(crd.Spec.Conversion, wanted.Spec.Conversion), definition: true}, nil
	}
	lacks, err := lacksConverter(ctx, core, crd)
	if lacks && !convertedByUsher(crd) {
		slog.Warn("taking over the conversion of v1beta1, because the CRD names no webhook that exists", "crd", crd.Name)
	}
	return plan{conversion: lacks}, err
}

// ushers reports whether a CRD's versions came from deploy/crds, by an installer or by hand. The label cannot say,
// as it outlasts a Kueue applied on top. The list of versions is replaced whole, so the mark is in there.
func ushers(crd *apiextensionsv1.CustomResourceDefinition) bool {
	if len(crd.Spec.Versions) == 1 { // from before Usher had v1beta1
		return crd.Labels[managedByLabel] == name
	}
	return slices.ContainsFunc(crd.Spec.Versions, func(version apiextensionsv1.CustomResourceDefinitionVersion) bool {
		return version.DeprecationWarning != nil && strings.Contains(*version.DeprecationWarning, "Usher")
	})
}

func (p plan) carryOut(ctx context.Context, client apiextensions.Interface, crd *apiextensionsv1.CustomResourceDefinition) error {
	if p.conversion {
		if err := replaceConversion(ctx, client, crd.Name, crd.Spec.Conversion); err != nil {
			return err
		}
	}
	if !p.definition {
		return nil
	}
	data, err := json.Marshal(crd)
	if err != nil {
		return err
	}
	_, err = client.ApiextensionsV1().CustomResourceDefinitions().Patch(ctx, crd.Name, types.ApplyPatchType, data, applyOptions.ToPatchOptions())
	return err
}

// usable asks more than Established: discovery trails that condition, and a conversion webhook may be down.
func usable(ctx context.Context, client apiextensions.Interface, crdName string, version schema.GroupVersion) error {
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
	api, group, plural := client.Discovery().RESTClient(), "/apis/"+version.String(), crd.Spec.Names.Plural
	var discovered metav1.APIResourceList
	if err := api.Get().AbsPath(group).Do(ctx).Into(&discovered); err != nil {
		return fmt.Errorf("discovering %s: %w", version, err)
	}
	if !slices.ContainsFunc(discovered.APIResources, func(r metav1.APIResource) bool { return r.Name == plural }) {
		return errors.New("discovery does not list it")
	}
	if convertedByUsher(crd) && storesOldVersion(crd) {
		return nil // A list would wait for Usher, which is waiting here.
	}
	err = api.Get().AbsPath(group, plural).Param("limit", "1").Do(ctx).Error()
	if webhook := conversionWebhook(crd); err != nil && webhook != nil && webhook.Service != nil && !convertedByUsher(crd) {
		return fmt.Errorf("%w; if Service %s/%s is left over from Kueue, delete it, and Usher converts in its place", err, webhook.Service.Namespace, webhook.Service.Name)
	}
	return err
}
