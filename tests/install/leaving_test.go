package install_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"usher.dev/usher/libs/expect"
	"usher.dev/usher/libs/install"
	"usher.dev/usher/tests/rig"
	"usher.dev/usher/tools/controlplane"
)

// As in Kueue's manifests, the Service has no port. It does not exist, so Usher takes its place.
const kueuesClusterQueues = `metadata: {annotations: {cert-manager.io/inject-ca-from: kueue-system/serving, other: kept}}
spec:
  group: kueue.x-k8s.io
  scope: Cluster
  names: {kind: ClusterQueue, plural: clusterqueues}
  conversion:
    strategy: Webhook
    webhook:
      conversionReviewVersions: [v1]
      clientConfig: {service: {namespace: kueue-system, name: kueue-webhook-service, path: /convert}}
  versions:
    - {name: v1beta1, served: true, storage: false, schema: {openAPIV3Schema: {type: object}}}
    - {name: v1beta2, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}`

func TestLeavingACluster(t *testing.T) {
	t.Parallel()
	cluster := rig.Cluster(t, controlplane.Options{}).Config()
	admin := newUser(t, cluster)
	crd := func(plural, fields string) *unstructured.Unstructured {
		return manifest(t, "apiextensions.k8s.io/v1", "CustomResourceDefinition", plural+".kueue.x-k8s.io", fields)
	}
	theirs := admin.mustApply(crd("clusterqueues", kueuesClusterQueues))
	must(t, install.CRDs(t.Context(), cluster, install.Converter{Namespace: "usher-system", Port: install.ConversionPort}))

	t.Log("Kueue's manifests undo all that Usher did to its CRD")
	taken, err := admin.get(theirs)
	must(t, err)
	if diff := cmp.Diff(map[string]string{"other": "kept"}, taken.GetAnnotations()); diff != "" {
		t.Errorf("annotations once Usher converts (-want +got):\n%s", diff)
	}
	if diff := cmp.Diff(theirs.Object["spec"], admin.mustApply(crd("clusterqueues", kueuesClusterQueues)).Object["spec"]); diff != "" {
		t.Errorf("their CRD (-at first +applied again):\n%s", diff)
	}

	t.Log("objects that only Usher can read are noticed beforehand")
	store := func(plural, versions string) {
		object := crd(plural, "")
		_, err := admin.resource(object).Patch(t.Context(), object.GetName(), types.MergePatchType,
			[]byte(`{"status": {"storedVersions": `+versions+"}}"), metav1.PatchOptions{}, "status")
		must(t, err)
	}
	store("clusterqueues", `["v1beta1", "v1beta2"]`)
	must(t, install.CheckUninstall(t.Context(), cluster))
	store("workloads", `["v1beta1", "v1beta2"]`)
	expect.Error(t, install.CheckUninstall(t.Context(), cluster), "some workloads may be stored as v1beta1")
	store("workloads", `["v1beta2"]`)

	t.Log("finalizers are left to Kueue's own Lease, and not to a tenant's")
	admin.mustApply(manifest(t, "coordination.k8s.io/v1", "Lease", "default/leader",
		fmt.Sprintf("spec: {holderIdentity: a, leaseDurationSeconds: 3600, renewTime: %q}", time.Now().Format(metav1.RFC3339Micro))))
	for left, home := range []string{"kueue-system", "default"} {
		flavor := admin.mustApply(manifest(t, kueueAPI, "ResourceFlavor", "spot", "metadata: {finalizers: [kueue.x-k8s.io/resource-in-use]}"))
		must(t, install.Uninstall(t.Context(), cluster, "usher-system", types.NamespacedName{Namespace: home, Name: "leader"}))
		after, err := admin.get(flavor)
		must(t, err)
		if len(after.GetFinalizers()) != left {
			t.Errorf("with Kueue in %s, the finalizers are %q", home, after.GetFinalizers())
		}
	}
}
