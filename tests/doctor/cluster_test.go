package doctor_test

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"usher.dev/usher/tests/rig"
	"usher.dev/usher/tools/controlplane"
)

type admin struct {
	t          *testing.T
	kubeconfig string
}

func (a admin) kubectl(input string, args ...string) {
	a.t.Helper()
	cmd := exec.CommandContext(a.t.Context(), "kubectl", append([]string{"--kubeconfig", a.kubeconfig, "--cache-dir", a.kubeconfig + ".cache"}, args...)...)
	cmd.Stdin = strings.NewReader(input)
	output, err := cmd.CombinedOutput()
	if err != nil {
		a.t.Fatalf("kubectl %s: %v\n%s", args, err, output)
	}
}

func (a admin) create(manifests string) {
	a.t.Helper()
	a.kubectl(manifests, "create", "--validate=false", "-f", "-")
}

func (a admin) examine(args ...string) report {
	a.t.Helper()
	return examine(a.t, append(args, "--kubeconfig", a.kubeconfig)...)
}

// One cluster goes from empty, through healthy, to all that can be wrong with it.
func TestACluster(t *testing.T) {
	t.Parallel()
	cluster := rig.Cluster(t, controlplane.Options{})
	a := admin{t, cluster.Kubeconfig}

	a.examine().lacks("problem").has("ok version").has("ok CRDs", "none").has("unknown rights", "not installed").has("ok front proxy")
	a.examine("--observe").has("problem CRDs", "workloads.kueue.x-k8s.io").has("warning Kueue", "nobody admits")

	dev := rig.StartDev(t, a.kubeconfig, t.TempDir())
	examineWith(t, dev.Env(), "--kubeconfig", a.kubeconfig).lacks("problem").lacks("unknown rights").lacks("warning log").
		has("ok rights", "ServiceAccount usher").has("ok webhooks", "answers").has("ok visibility API", "answers").has("ok conversion").has("ok features").
		has("ok log", "safe").has("ok schema", "visibility is at version")
	// As Usher's own account, like a run in one of its pods.
	examineWith(t, dev.Env()).lacks("problem").has("ok rights", "ServiceAccount usher").has("ok CRDs").has("unknown webhooks", "administrator's")
	a.examine("--observe").has("problem webhooks", "only to observe").has("warning rights", "patch jobs.batch").has("warning visibility API")
	a.examine("--config", file(t, configurationHeader+"integrations: {frameworks: [batch/job, ray.io/rayjob]}\n")).
		has("problem rights", "watch rayjobs.ray.io").has("problem webhooks", "[ray.io/rayjob]")

	a.kubectl("", "create", "-f", "testdata/features.yaml")
	a.examine().
		has("problem features", "topology", "[ResourceFlavor racks, Job team/close-together, Workload team/close-together]").
		has("problem features", "MultiKueue", "[AdmissionCheck elsewhere, Job team/elsewhere]").
		has("problem features", "ProvisioningRequests", "[AdmissionCheck provision]").
		has("problem features", "DRA", "[Job team/claims]").
		has("problem features", "elastic", "[Job team/elastic]").
		has("problem features", "plain Pods", "[pod group team/pair, Pod team/plain, Workload team/pair, of Pod pair-1]").
		has("problem features", "kinds that the Configuration does not enable", "[Deployment team/server, Workload team/ray, of RayJob tune]").
		has("warning features", "their owners", "[Workload team/flow, of Flow nightly]")
	a.examine("--config", file(t, configurationHeader+"integrations: {frameworks: [batch/job, pod, deployment]}\n")).
		has("problem rights", "delete pods").has("problem webhooks", "[deployment, pod]").has("problem features", "does not enable", "[Workload team/ray, of RayJob tune]")
	a.examine("--observe", "--topology-on-quota-alone").lacks("problem features").has("warning features", "DRA").has("warning features", "on quota alone", "racks")

	dev.Kill()
	a.examine().has("problem webhooks", "Start ingest").has("problem visibility API", "usher-system/usher-visibility").
		has("problem conversion", "workloads.kueue.x-k8s.io")

	a.kubectl("", "delete", "mutatingwebhookconfiguration/usher", "validatingwebhookconfiguration/usher", "serviceaccount/usher", "-n", "usher-system",
		"apiservice/v1beta1.visibility.kueue.x-k8s.io", "apiservice/v1beta2.visibility.kueue.x-k8s.io")
	a.kubectl("", "patch", "crd", "clusterqueues.kueue.x-k8s.io", "--type=json", "-p",
		`[{"op": "replace", "path": "/spec/conversion/webhook/clientConfig/url", "value": "https://`+rig.Address(t)+`/convert"}]`)
	// Someone else's webhook, and no object whose listing would call it.
	rig.Eventually(t, "the new webhook", func() error {
		return a.examine().find("problem conversion", "clusterqueues.kueue.x-k8s.io: probing")
	})

	a.kubectl("", "create", "-f", "testdata/kueue.yaml")
	holdLease := func(namespace string) {
		a.create(fmt.Sprintf(`---
{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {namespace: %s, name: c1f6bfd2.kueue.x-k8s.io},
		spec: {holderIdentity: kueue-0, leaseDurationSeconds: 600, renewTime: %q}}`, namespace, time.Now().UTC().Format("2006-01-02T15:04:05.000000Z")))
	}
	holdLease("default")
	a.examine("--observe").has("problem Kueue", "set leaderElection.resourceNamespace to default")
	holdLease("kueue-system")
	a.kubectl("", "patch", "crd", "clusterqueues.kueue.x-k8s.io", "--type=json", "-p",
		`[{"op": "replace", "path": "/spec/conversion/webhook/clientConfig", "value": {"service": {"namespace": "kueue-system", "name": "gone"}}}]`)
	a.kubectl("", "patch", "crd", "clusterqueues.kueue.x-k8s.io", "--subresource=status", "--type=merge", "-p", `{"status": {"storedVersions": ["v1beta1", "v1beta2"]}}`)
	a.kubectl("", "patch", "crd", "cohorts.kueue.x-k8s.io", "--type=json", "-p", `[{"op": "replace", "path": "/spec/versions/1/served", "value": false}]`)
	a.examine().
		has("problem Kueue", "Lease kueue-system/c1f6bfd2.kueue.x-k8s.io is live").
		has("problem Kueue", "nobody behind", "[mutatingwebhookconfiguration/kueue-mutating: Service kueue-system/kueue-webhook-service has no ready pod]").
		has("warning Kueue", "kueue-system/kueue-manager-config", "multiKueue: ignored").
		has("problem conversion", "Service kueue-system/gone does not exist").
		has("warning CRDs", "stored as v1beta1", "[clusterqueues.kueue.x-k8s.io]").
		has("problem CRDs", "v1beta2", "[cohorts.kueue.x-k8s.io]").
		has("ok configuration", "usher-system/usher-config").has("problem rights", "usher-ingest lacks", "list pods", "list rayjobs").
		has("problem rights", "missing", "[usher-visibility, usher-queue-sync]").
		has("problem webhooks", "not registered")
	a.examine("--observe").has("ok Kueue", "is live").has("ok webhooks").lacks("problem rights", "usher-queue-sync")
}
