package install

import (
	"context"
	"fmt"
	"log/slog"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apiextensions "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"usher.dev/usher/deploy/crds"
	"usher.dev/usher/libs/armada/queues"
)

var armada = queues.Resource

// ArmadaCRD installs the Queue kind, and waits until clients can find it. It leaves alone the
// armada-operator's CRD of that name, which the operator would only put back.
func ArmadaCRD(ctx context.Context, cluster *rest.Config) error {
	if err := installArmadaCRD(ctx, cluster); err != nil {
		return fmt.Errorf("installing CRD %s: %w", armada.GroupResource(), err)
	}
	return nil
}

func installArmadaCRD(ctx context.Context, cluster *rest.Config) error {
	client, err := apiextensions.NewForConfig(unthrottled(cluster))
	if err != nil {
		return err
	}
	wanted, err := parseCRD(crds.ArmadaQueues)
	if err != nil {
		return err
	}
	switch crd, err := client.ApiextensionsV1().CustomResourceDefinitions().Get(ctx, wanted.Name, metav1.GetOptions{}); {
	case apierrors.IsNotFound(err):
	case err != nil:
		return err
	case crd.DeletionTimestamp != nil:
		return nil // its resources may be waiting for us to let them go
	case !slices.ContainsFunc(crd.Spec.Versions, hasDriftPolicy):
		slog.Warn("leaving alone a CRD that is not Usher's", "crd", crd.Name)
		return nil
	}
	if err := (plan{definition: true}).carryOut(ctx, client, wanted); err != nil {
		return err
	}
	return eventually(ctx, func(ctx context.Context) error { return usable(ctx, client, wanted.Name, armada.GroupVersion()) })
}

// hasDriftPolicy tells Usher's schema. A label could not, as it outlasts a CRD applied on top.
func hasDriftPolicy(version apiextensionsv1.CustomResourceDefinitionVersion) (has bool) {
	if version.Schema != nil && version.Schema.OpenAPIV3Schema != nil {
		_, has = version.Schema.OpenAPIV3Schema.Properties["spec"].Properties["driftPolicy"]
	}
	return has
}
