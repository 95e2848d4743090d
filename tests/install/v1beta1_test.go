package install_test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"usher.dev/usher/libs/expect"
	"usher.dev/usher/tests/rig"
	"usher.dev/usher/tools/controlplane"
)

const oldManifests = "testdata/v1beta1.yaml"

// kubectl is the real one, because what it sends depends on what it reads back.
type kubectl struct {
	t     *testing.T
	flags []string
}

// try runs a command, whose words are split at spaces, and returns its output and its warnings.
func (k kubectl) try(command, input string) (output, warnings string, err error) {
	var stderr strings.Builder
	cmd := exec.CommandContext(k.t.Context(), "kubectl", append(strings.Fields(command), k.flags...)...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &stderr
	stdout, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("kubectl %s: %w: %s", command, err, &stderr)
	}
	return string(stdout), stderr.String(), err
}

func (k kubectl) run(command string, input ...string) string {
	k.t.Helper()
	output, _, err := k.try(command, strings.Join(input, "\n"))
	must(k.t, err)
	return output
}

func (k kubectl) refused(command, input, reason string) {
	k.t.Helper()
	_, _, err := k.try(command, input)
	expect.Error(k.t, err, reason)
}

// await waits until a JSONPath template gives want for an object, which is written as "RESOURCE.VERSION NAME".
func (k kubectl) await(object, template, want string) {
	k.t.Helper()
	rig.Eventually(k.t, object, func() error {
		got, _, err := k.try("get -n team -o jsonpath="+template+" "+strings.Replace(object+" ", " ", ".kueue.x-k8s.io ", 1), "")
		if err == nil && got != want {
			err = fmt.Errorf("%s is %q, want %q", template, got, want)
		}
		return err
	})
}

func clusterQueue(version, name, spec string) string {
	return fmt.Sprintf("apiVersion: kueue.x-k8s.io/%s\nkind: ClusterQueue\nmetadata: {name: %s}\nspec: {%s}", version, name, spec)
}

// TestV1beta1 follows one cluster from an old Kueue to Usher, and on to Usher's removal.
func TestV1beta1(t *testing.T) {
	t.Parallel()
	cluster := rig.Cluster(t, controlplane.Options{})
	k := kubectl{t, []string{"--kubeconfig", cluster.Kubeconfig, "--cache-dir", t.TempDir()}}
	crds := filepath.Join(rig.Root(t), "deploy", "crds")

	// Applied by hand, the CRDs have no conversion webhook.
	k.run("apply -f " + crds)
	k.await("clusterqueues.v1beta2", "{.items}", "[]")
	k.refused("apply -f -", clusterQueue("v1beta1", "old", "cohort: c"), `no matches for kind "ClusterQueue" in version "kueue.x-k8s.io/v1beta1"`)

	// A Kueue that stored v1beta1 has left its CRD behind, and nothing can be listed as v1beta2 until Usher converts.
	k.run("patch crd clusterqueues.kueue.x-k8s.io --type json --patch-file /dev/stdin", `[
		{op: replace, path: /spec/versions/0/served, value: true}, {op: remove, path: /spec/versions/0/deprecationWarning},
		{op: replace, path: /spec/versions/0/storage, value: true}, {op: replace, path: /spec/versions/1/storage, value: false},
		{op: replace, path: /spec/conversion, value: {strategy: Webhook,
			webhook: {conversionReviewVersions: [v1], clientConfig: {service: {namespace: kueue-system, name: gone}}}}}]`)
	rig.Eventually(t, "v1beta1 to be served", func() error {
		_, _, err := k.try("create -f -", clusterQueue("v1beta1", "old", "cohort: c"))
		return err
	})
	k.refused("get clusterqueues.v1beta2.kueue.x-k8s.io old", "", "conversion webhook")
	dev := rig.StartDev(t, cluster.Kubeconfig, t.TempDir())
	k.await("clusterqueues.v1beta2 old", "{.spec.cohortName}", "c")
	must(t, dev.Stop())

	// Another directory means another port and certificate. The object is still stored as v1beta1.
	k.run("apply -f " + filepath.Join(crds, "clusterqueues.yaml"))
	dev = rig.StartDev(t, cluster.Kubeconfig, t.TempDir())
	k.await("clusterqueues.v1beta1 old", "{.spec.cohort}", "c")
	k.run("replace -f -", k.run("get clusterqueues -o json")) // The migration in docs/running.md.
	k.run(`patch crd clusterqueues.kueue.x-k8s.io --subresource status --type merge -p {"status":{"storedVersions":["v1beta2"]}}`)

	k.run("create namespace team")
	checkManifests(k)
	checkEdits(k)
	must(t, dev.Stop())
	checkOutage(k)
}

func checkManifests(k kubectl) {
	_, warnings, err := k.try("apply -f "+oldManifests, "")
	must(k.t, err)
	if !strings.Contains(warnings, "v1beta1 is deprecated") || strings.Contains(warnings, "annotations") {
		k.t.Errorf("the warnings are %q", warnings)
	}
	const generations = "get -o jsonpath={..metadata.generation} -f " + oldManifests
	before := k.run(generations)
	k.run("apply -f " + oldManifests)
	k.run("apply --server-side -f " + oldManifests)
	if after := k.run(generations); after != before {
		k.t.Errorf("applying again took the generations from %s to %s", before, after)
	}
	k.await("clusterqueues.v1beta2 team", "{.spec.cohortName},{.spec.admissionChecksStrategy..name},{..whenCanBorrow},{..whenCanPreempt},{.metadata.finalizers[0]}",
		"research,budget,MayStopSearch,MayStopSearch,kueue.x-k8s.io/resource-in-use")
	k.await("clusterqueues.v1beta1", "{.items[*].spec.cohort},{.items[*].spec.admissionChecks[*]}", "c research,budget")
	k.await("workloads.v1beta2 train", "{.spec.priorityClassRef.kind},{.spec.priorityClassRef.name}", "WorkloadPriorityClass,high")
	k.await("localqueues.v1beta1 main", "{.status.flavorUsage[*].name}", "spot")
	k.await("cohorts.v1beta2 research", "{.spec.parentName}", "company")
	k.await("admissionchecks.v1beta2 budget", "{.spec}", `{"controllerName":"example.com/budget"}`)

	// The answer has been through storage. A later read would race queue-sync, whose field this is.
	const misspelt = "accumulatedPastExexcutionTimeSeconds"
	if got := k.run(`patch workloads.v1beta1.kueue.x-k8s.io train -n team --subresource status --type merge -p {"status":{"` + misspelt + `":7}}` +
		" -o jsonpath={.status." + misspelt + "}"); got != "7" {
		k.t.Errorf("%s was stored as %q, want 7", misspelt, got)
	}
	k.run(`patch clusterqueues.v1beta1.kueue.x-k8s.io team --type merge -p {"spec":{"cohort":"other"}}`)
	k.await("clusterqueues.v1beta2 team", "{.spec.cohortName}", "other")

	k.refused("apply -f -", clusterQueue("v1beta1", "bad", "fairSharing: {weight: -1}"), "must not be negative")
	k.refused("apply -f -", clusterQueue("v1beta2", "bad", "concurrentAdmissionPolicy: {}"), `unknown field "spec.concurrentAdmissionPolicy"`)
}

// checkEdits applies one manifest after another. Each must replace what the last one said, in whichever form.
func checkEdits(k kubectl) {
	for name, apply := range map[string]string{"client": "apply -f -", "server": "apply --server-side -f -"} {
		for _, step := range []struct{ version, spec, want string }{
			{"v1beta1", "cohort: a, admissionChecks: [one, two]", "a:one two"},
			{"v1beta1", "cohort: b, admissionChecks: [two]", "b:two"},
			{"v1beta1", "admissionChecksStrategy: {admissionChecks: [{name: three}]}", ":three"},
			{"v1beta1", "admissionChecks: [four]", ":four"},
			{"v1beta1", "cohort: c", "c:"},
			{"v1beta2", "cohortName: d", "d:"},
		} {
			got := k.run(apply+" -o jsonpath={.metadata.name}", clusterQueue(step.version, name, step.spec))
			got = k.run("get clusterqueue " + got + " -o jsonpath={.spec.cohortName}:{.spec.admissionChecksStrategy..name}")
			if got != step.want {
				k.t.Errorf("%s-side, after {%s}: got %q, want %q", name, step.spec, got, step.want)
			}
		}
	}
}

// checkOutage works on objects whose managedFields are in v1beta1, which the API server converts on each write.
func checkOutage(k kubectl) {
	k.refused("get clusterqueues.v1beta1.kueue.x-k8s.io team", "", "conversion webhook")
	k.await("clusterqueues.v1beta2", "{.items[*].spec.cohortName}", "d c d other")
	k.await("resourceflavors.v1beta1 spot", "{.spec.nodeLabels.instance-type}", "spot")

	// These fail closed, and would hide what conversion does.
	k.run("delete mutatingwebhookconfiguration,validatingwebhookconfiguration usher")
	rig.Eventually(k.t, "a write without the webhooks", func() error {
		_, _, err := k.try(`patch workload train -n team --type merge -p {"metadata":{"finalizers":null},"spec":{"active":false}}`, "")
		return err
	})
	const serverSide = "apply --server-side --force-conflicts -f -"
	k.refused(serverSide, clusterQueue("v1beta2", "team", "cohortName: last"), "conversion webhook")

	owner := k.run("get localqueue main -n team -o jsonpath={.metadata.uid}")
	k.run("create -f -", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: owned, namespace: team, ownerReferences: "+
		"[{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, name: main, uid: "+owner+"}]}")
	k.run("delete localqueue main -n team --wait=false")
	k.run("wait --for delete configmap/owned -n team --timeout " + rig.Patience.String())
	k.run("delete namespace team --timeout " + rig.Patience.String())

	// The last steps of the removal in docs/running.md.
	k.run(`patch -f - --type merge -p {"metadata":{"finalizers":null,"managedFields":[{}]}}`, k.run("get workloads,clusterqueues,localqueues -A -o json"))
	k.run("patch crd clusterqueues.kueue.x-k8s.io localqueues.kueue.x-k8s.io workloads.kueue.x-k8s.io --type json --patch-file /dev/stdin",
		"[{op: replace, path: /spec/conversion, value: {strategy: None}}, {op: replace, path: /spec/versions/0/served, value: false}]")
	rig.Eventually(k.t, "server-side apply to need no webhook", func() error {
		_, _, err := k.try(serverSide, clusterQueue("v1beta2", "team", "cohortName: last"))
		return err
	})
	k.await("clusterqueues.v1beta2", "{.items[*].spec.cohortName}", "d c d last")
}
