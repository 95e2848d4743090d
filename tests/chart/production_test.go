package chart

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/tests/kubelet"
	"usher.dev/usher/tests/rig"
	"usher.dev/usher/tools/controlplane"
)

const productionValues = `
nats: {url: %q, replicas: 1, secret: nats, caSecret: stores}
postgres: {url: %q, secret: postgres, caSecret: stores}
certificates: {issuer: cert-manager}
log: {snapshotInterval: 1s, retention: 3s}
ingest: {replicas: 1}
admission: {replicas: 1}
visibility: {tlsSecret: stores}
telemetry: {prometheusOperator: true, grafanaDashboard: true}
`

// It observes first, as someone who comes from Kueue would. The test plays cert-manager.
func TestWithStoresAndCertificatesFromOutside(t *testing.T) {
	t.Parallel()
	cluster := rig.Cluster(t, controlplane.Options{Controllers: []string{"deployment", "replicaset", "job"}})
	release := kubelet.Start(t, cluster, namespace)
	try := func(program string, args ...string) (string, error) {
		output, err := exec.CommandContext(t.Context(), program, args...).CombinedOutput()
		if err != nil {
			err = fmt.Errorf("%s: %w: %s", args, err, output)
		}
		return string(output), err
	}
	kubectl := func(command string) string {
		output, err := try("kubectl", append(strings.Fields(command), "--kubeconfig="+cluster.Kubeconfig)...)
		must(t, err)
		return output
	}
	secret := func(name string, data map[string]string) {
		_, err := cluster.Client().CoreV1().Secrets(namespace).Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, StringData: data}, metav1.CreateOptions{})
		must(t, err)
	}

	dir, pair := certificate(t, "127.0.0.1")
	log := startNATS(t, dir)
	values := fmt.Sprintf(productionValues, log.URL, startPostgres(t, pair))
	secret("stores", pair)
	secret("postgres", map[string]string{"password": "secret"})
	secret("nats", map[string]string{"ingest": "ingest", "admission": "admission", "visibility": "visibility", "queue-sync": "queue-sync"})
	kubectl("apply --server-side -f testdata/crds.yaml -f " + filepath.Join(rig.Root(t), "deploy/crds"))

	release.Install(values + "observe: true")
	if found := kubectl("get mutatingwebhookconfigurations,validatingwebhookconfigurations -o name"); found != "" {
		t.Errorf("an observer has registered %s", found)
	}

	for _, object := range render(t, values) {
		if hosts, found, _ := unstructured.NestedStringSlice(object.Object, "spec", "dnsNames"); found {
			name, _, _ := unstructured.NestedString(object.Object, "spec", "secretName")
			_, issued := certificate(t, hosts...)
			secret(name, issued)
		}
	}
	const storing = `patch crd workloads.kueue.x-k8s.io --subresource status --type merge -p {"status":{"storedVersions":[%s]}}`
	kubectl(fmt.Sprintf(storing, `"v1beta1","v1beta2"`))
	release.Install(values)
	examples := filepath.Join(rig.Root(t), "examples")
	kubectl(fmt.Sprintf(storing, `"v1beta2"`))
	kubectl("apply -f " + examples + "/queues.yaml")
	kubectl("create -f " + examples + "/job.yaml")
	kubectl("wait -n team-c --all jobs --for=jsonpath={.spec.suspend}=false --timeout=" + rig.Patience.String())
	kubectl("get clusterqueues.v1beta1.kueue.x-k8s.io")
	rig.Eventually(t, "Kueue's visibility API", func() error {
		return cluster.Client().Discovery().RESTClient().Get().AbsPath("/apis/visibility.kueue.x-k8s.io/v1beta2").Do(t.Context()).Error()
	})
	if kept := kubectl("get secret -n " + namespace + " usher-webhooks-tls -o yaml"); strings.Contains(kept, "next.crt") {
		t.Error("Usher rotates a certificate that is cert-manager's")
	}

	// These take the permissions that nothing above does.
	js, err := jetstream.New(connect(t, log, "auditor"))
	must(t, err)
	rig.Eventually(t, "the log to be trimmed", func() error {
		stream, err := js.Stream(t.Context(), eventlog.Stream)
		if err == nil && stream.CachedInfo().State.FirstSeq == 1 {
			err = fmt.Errorf("it has all of its %d records", stream.CachedInfo().State.Msgs)
		}
		return err
	})
	rig.Eventually(t, "an audit, which a trim can overtake", func() error {
		_, err := try(rig.Usher(t), "audit", "verify", "--nats-url", log.URL, "--nats-ca-file", log.CAFile, "--nats-user", "usher-auditor", "--nats-password", "auditor")
		return err
	})
	report, err := try(rig.Usher(t), "doctor", "--kubeconfig", cluster.Kubeconfig, "--namespace", namespace,
		"--nats-url", log.URL, "--nats-ca-file", log.CAFile, "--nats-user", "usher-admission", "--nats-password", "admission")
	must(t, err)
	t.Log(report)
	hooks, err := kubelet.Helm(t, "", "get", "hooks", "usher", "--kubeconfig="+cluster.Kubeconfig, "--namespace="+namespace)
	if must(t, err); !strings.Contains(hooks, "usher-uninstall-check") {
		t.Error("nothing is checked before an uninstall, though Workloads may be stored as v1beta1")
	}
	for _, line := range release.Refusals() {
		t.Error(line)
	}
	// Helm takes the services' rights away while they still run, so only its hooks count from here.
	release.Uninstall()
	for _, line := range release.Refusals() {
		if strings.HasPrefix(line, "usher-uninstall") {
			t.Error(line)
		}
	}
}
