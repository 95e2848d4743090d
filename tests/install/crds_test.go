package install_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"usher.dev/usher/libs/expect"
	"usher.dev/usher/libs/install"
	"usher.dev/usher/tests/rig"
	"usher.dev/usher/tools/controlplane"
)

// perPodSet writes a list with an entry for each of n pod sets.
func perPodSet(n int, fields string) string {
	list := "["
	for i := range n {
		list += fmt.Sprintf("{name: set%d, %s},", i, fields)
	}
	return list + "]"
}

func TestCRDs(t *testing.T) {
	t.Parallel()
	cluster, converter := rig.Cluster(t, controlplane.Options{}).Config(), serveConversion(t)
	must(t, install.CRDs(t.Context(), cluster, converter))

	t.Run("a ClusterQueue gets its defaults", func(t *testing.T) {
		got := newUser(t, cluster).mustApply(manifest(t, kueueAPI, "ClusterQueue", "q", "spec: {fairSharing: {}}"))
		want := manifest(t, kueueAPI, "ClusterQueue", "q", `spec:
  queueingStrategy: BestEffortFIFO
  stopPolicy: None
  fairSharing: {weight: 1}
  flavorFungibility: {whenCanBorrow: MayStopSearch, whenCanPreempt: TryNextFlavor}
  preemption: {withinClusterQueue: Never, reclaimWithinCohort: Never, borrowWithinCohort: {policy: Never}}`)
		if diff := cmp.Diff(want.Object["spec"], got.Object["spec"]); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	})

	t.Run("a Workload keeps 18 pod sets whole", func(t *testing.T) {
		admin := newUser(t, cluster)
		const podSet = "count: 1, template: {metadata: {labels: {a: b}, annotations: {c: d}}, spec: {containers: [{name: c}]}}"
		want := manifest(t, kueueAPI, "Workload", "default/w", "spec: {active: true, podSets: "+perPodSet(18, podSet)+"}")
		if diff := cmp.Diff(want.Object["spec"], admin.mustApply(want).Object["spec"]); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
		admin.mustApply(manifest(t, kueueAPI, "Workload", "default/w", `status:
  admission: {clusterQueue: q, podSetAssignments: `+perPodSet(18, "count: 1")+`}
  reclaimablePods: `+perPodSet(18, "count: 1")+`
  resourceRequests: `+perPodSet(18, "")+`
  admissionChecks: [{name: c, state: Ready, message: m, lastTransitionTime: "2026-01-01T00:00:00Z", podSetUpdates: `+perPodSet(18, "")+"}]"), "status")

		_, err := admin.apply(manifest(t, kueueAPI, "Workload", "default/wide", "spec: {podSets: "+perPodSet(19, podSet)+"}"))
		expect.Error(t, err, "at most 18 items")
	})

	t.Run("a field selector finds Workloads by ClusterQueue", func(t *testing.T) {
		admin := newUser(t, cluster)
		for _, queue := range []string{"left", "right"} {
			admin.mustApply(manifest(t, kueueAPI, "Workload", "default/"+queue, "spec: {podSets: [{name: main, template: {spec: {containers: [{name: c}]}}}]}"))
			admin.mustApply(manifest(t, kueueAPI, "Workload", "default/"+queue, "status: {admission: {clusterQueue: "+queue+", podSetAssignments: [{name: main}]}}"), "status")
		}
		workloads := admin.resource(manifest(t, kueueAPI, "Workload", "default/any", ""))
		list, err := workloads.List(t.Context(), metav1.ListOptions{FieldSelector: "status.admission.clusterQueue=left"})
		must(t, err)
		if len(list.Items) != 1 || list.Items[0].GetName() != "left" {
			t.Errorf("found %v", list.Items)
		}
	})

	t.Run("a quantity has a modest exponent", func(t *testing.T) {
		admin := newUser(t, cluster)
		for weight, valid := range map[string]bool{"1.5": true, "2Gi": true, "1E": true, "1e-9": true, "1E+18": true, "1e1.5": false, "1e100": false} {
			_, err := admin.apply(manifest(t, kueueAPI, "LocalQueue", "default/q", "spec: {clusterQueue: q, fairSharing: {weight: '"+weight+"'}}"))
			if (err == nil) != valid {
				t.Errorf("%s: got error %v", weight, err)
			}
		}
	})

	t.Run("each has Kueue's short name", func(t *testing.T) {
		for plural, want := range map[string]string{
			"clusterqueues": "cq", "localqueues": "lq", "resourceflavors": "rf", "workloadpriorityclasses": "wpc", "workloads": "kwl",
			"admissionchecks": "ac", "cohorts": "co",
		} {
			crd, err := newUser(t, cluster).get(manifest(t, "apiextensions.k8s.io/v1", "CustomResourceDefinition", plural+".kueue.x-k8s.io", ""))
			must(t, err)
			if got, _, _ := unstructured.NestedStringSlice(crd.Object, "status", "acceptedNames", "shortNames"); !slices.Contains(got, want) {
				t.Errorf("%s has %v, and not %s", plural, got, want)
			}
		}
	})

	t.Run("installing again restores them", func(t *testing.T) {
		admin := newUser(t, cluster)
		crd := manifest(t, "apiextensions.k8s.io/v1", "CustomResourceDefinition", "localqueues.kueue.x-k8s.io", "spec: {names: {shortNames: [other]}}")
		before, err := admin.get(crd)
		must(t, err)
		admin.mustApply(crd)
		must(t, install.CRDs(t.Context(), cluster, converter))
		after, err := admin.get(crd)
		must(t, err)
		if diff := cmp.Diff(before.Object["spec"], after.Object["spec"]); diff != "" {
			t.Errorf("(-before +after):\n%s", diff)
		}
	})
}

func TestCRDsOfAnotherInstaller(t *testing.T) {
	t.Parallel()
	cluster, converter := rig.Cluster(t, controlplane.Options{}).Config(), serveConversion(t)
	admin := newUser(t, cluster)
	flavors := func(serveV1beta2 bool) *unstructured.Unstructured {
		return manifest(t, "apiextensions.k8s.io/v1", "CustomResourceDefinition", "resourceflavors.kueue.x-k8s.io", fmt.Sprintf(`spec:
  group: kueue.x-k8s.io
  scope: Cluster
  names: {kind: ResourceFlavor, plural: resourceflavors}
  versions:
    - {name: v1beta1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
    - {name: v1beta2, served: %t, storage: false, schema: {openAPIV3Schema: {type: object}}}`, serveV1beta2))
	}

	admin.mustApply(flavors(false))
	expect.Error(t, install.CRDs(t.Context(), cluster, converter), "resourceflavors.kueue.x-k8s.io: it is already installed and does not serve v1beta2")
	queues := manifest(t, "apiextensions.k8s.io/v1", "CustomResourceDefinition", "clusterqueues.kueue.x-k8s.io", "")
	if _, err := admin.get(queues); !apierrors.IsNotFound(err) {
		t.Errorf("a refused installation went ahead with other CRDs: %v", err)
	}

	theirs := admin.mustApply(flavors(true))
	must(t, install.CRDs(t.Context(), cluster, converter))
	after, err := admin.get(theirs)
	must(t, err)
	if after.GetGeneration() != theirs.GetGeneration() || after.GetLabels() != nil {
		t.Errorf("their CRD was changed: %v", after)
	}
	_, err = admin.resource(manifest(t, kueueAPI, "ClusterQueue", "", "")).List(t.Context(), metav1.ListOptions{})
	must(t, err)

	// Kueue on top of Usher keeps the label. Its versions are never touched, and its conversion only if that cannot work.
	admin.mustApply(manifest(t, "v1", "Service", "default/kueue", "spec: {clusterIP: None}"))
	for conversion, replaced := range map[string]bool{
		`{"strategy": "None"}`: true,
		`{"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": {"service": {"namespace": "default", "name": "kueue"}}}}`: false,
	} {
		before, err := admin.resource(queues).Patch(t.Context(), queues.GetName(), types.JSONPatchType, []byte(`[
			{"op": "replace", "path": "/spec/versions/0/deprecationWarning", "value": "theirs"},
			{"op": "replace", "path": "/spec/conversion", "value": `+conversion+"}]"), metav1.PatchOptions{})
		must(t, err)
		must(t, install.CRDs(t.Context(), cluster, converter))
		after, err := admin.get(queues)
		must(t, err)
		url, _, _ := unstructured.NestedString(after.Object, "spec", "conversion", "webhook", "clientConfig", "url")
		if strings.HasPrefix(url, converter.URL) != replaced {
			t.Errorf("after %s, the conversion webhook is at %q", conversion, url)
		}
		was, _, _ := unstructured.NestedSlice(before.Object, "spec", "versions")
		is, _, _ := unstructured.NestedSlice(after.Object, "spec", "versions")
		if diff := cmp.Diff(was, is); diff != "" {
			t.Errorf("their versions (-before +after):\n%s", diff)
		}
	}
}
