package bench

import (
	"bytes"
	"encoding/base64"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"usher.dev/usher/libs/install"
	"usher.dev/usher/libs/process"
	"usher.dev/usher/tests/rig"
	"usher.dev/usher/tools/controlplane"
)

var (
	kueueProgram   = flag.String("kueue", "", "`path` of a Kueue binary to measure beside Usher")
	kueueManifests = flag.String("kueue-manifests", "", "`path` of the manifests.yaml of that release; if unset, the file of that name beside the binary")
)

// raisedLimits frees Kueue of its client's rate limit, and gives it as many workers as Usher has.
const raisedLimits = `clientConnection: {qps: 2000, burst: 4000}
controller:
  groupKindConcurrency: {Job.batch: 32, Pod: 5, Workload.kueue.x-k8s.io: 32, LocalQueue.kueue.x-k8s.io: 5,
    Cohort.kueue.x-k8s.io: 1, ClusterQueue.kueue.x-k8s.io: 5, ResourceFlavor.kueue.x-k8s.io: 1}
`

// Kueue reads certificates from fixed places, so it gets a root directory of its own.
const inOwnRoot = `set -e
for dir in /usr /lib /lib64 /proc /dev; do
  if [ -e $dir ]; then mkdir -p .$dir; mount --rbind $dir .$dir; fi
done
touch kueue; mount --bind "$0" kueue
exec unshare --root=. /kueue "$@"`

// rival is nil if there is no Kueue to measure.
func rival() contender {
	if *kueueProgram == "" {
		return nil
	}
	return startKueue
}

// startKueue installs a release's manifests, and runs its binary with their settings.
func startKueue(t testing.TB, plane *controlplane.ControlPlane, settings string) []int {
	t.Helper()
	root := t.TempDir()
	authority, err := install.Certificate(filepath.Join(root, "visibility"), []string{"127.0.0.1"})
	must(t, err)
	must(t, os.CopyFS(filepath.Join(root, "etc/kueue/metrics/certs"), os.DirFS(filepath.Join(root, "visibility"))))
	kubeconfig, err := os.ReadFile(plane.Kubeconfig)
	must(t, err)
	must(t, os.WriteFile(filepath.Join(root, "kubeconfig"), kubeconfig, 0o600))

	at := kueueOnLoopback{rig.Address(t), rig.Address(t), authority}
	config, health := at.install(t, plane), rig.Address(t)
	var overrides map[string]any
	must(t, yaml.Unmarshal(fmt.Appendf([]byte(settings), `namespace: kueue-system
health: {healthProbeBindAddress: %q}
metrics: {bindAddress: %q}
webhook: {host: 127.0.0.1, port: %d, certDir: /visibility}
visibilityServer: {bindAddress: 127.0.0.1, bindPort: %d}
internalCertManagement: {enable: false}`, health, rig.Address(t), portOf(t, at.webhooks), portOf(t, at.visibility)), &overrides))
	maps.Copy(config, overrides)
	must(t, unstructured.SetNestedField(config, "kueue-system", "leaderElection", "resourceNamespace"))
	file, err := yaml.Marshal(config)
	must(t, err)
	must(t, os.WriteFile(filepath.Join(root, "config.yaml"), file, 0o600))

	child := rig.Start(t, process.Command{Path: "unshare", Dir: root, Args: []string{
		"--map-root-user", "--mount", "sh", "-c", inOwnRoot, *kueueProgram, "--config", "/config.yaml", "--kubeconfig", "/kubeconfig", "--zap-log-level", "error",
	}})
	t.Cleanup(child.Kill) // it has nothing to save, and may take long to stop
	child.AwaitReady(health)
	return []int{child.PID()}
}

// kueueOnLoopback is where the API server finds a Kueue that runs in no pod.
type kueueOnLoopback struct {
	webhooks, visibility string
	authority            []byte
}

// install applies the manifests but for the Deployment, and returns their Configuration.
func (k kueueOnLoopback) install(t testing.TB, plane *controlplane.ControlPlane) (config map[string]any) {
	t.Helper()
	path := *kueueManifests
	if path == "" {
		path = filepath.Join(filepath.Dir(*kueueProgram), "manifests.yaml")
	}
	manifests, err := os.ReadFile(path)
	if err != nil {
		t.Fatalf("Kueue needs the manifests.yaml of its release, beside the binary or named by KUEUE_MANIFESTS: %v", err)
	}
	var kept bytes.Buffer
	for _, document := range regexp.MustCompile(`(?m)^---$`).Split(string(manifests), -1) {
		var object unstructured.Unstructured
		must(t, yaml.Unmarshal([]byte(document), &object.Object))
		switch object.GetKind() {
		case "", "Deployment":
			continue
		case "ConfigMap":
			file, _, _ := unstructured.NestedString(object.Object, "data", "controller_manager_config.yaml")
			must(t, yaml.Unmarshal([]byte(file), &config))
		case "Service":
			object.Object["spec"] = map[string]any{"type": "ExternalName", "externalName": "127.0.0.1"}
		case "APIService":
			must(t, unstructured.SetNestedField(object.Object, int64(portOf(t, k.visibility)), "spec", "service", "port"))
			must(t, unstructured.SetNestedField(object.Object, true, "spec", "insecureSkipTLSVerify"))
		}
		k.redirect(object.Object)
		data, err := object.MarshalJSON()
		must(t, err)
		kept.Write(data)
	}
	if config == nil {
		t.Fatalf("%s has no ConfigMap with Kueue's settings", path)
	}
	apply := exec.CommandContext(t.Context(), "kubectl", "--kubeconfig", plane.Kubeconfig, "apply", "--server-side", "-f", "-")
	apply.Stdin = &kept
	if output, err := apply.CombinedOutput(); err != nil {
		t.Fatalf("apply %s: %v\n%s", path, err, output)
	}
	return config
}

// redirect points every webhook within a value, for admission or conversion, at loopback.
func (k kueueOnLoopback) redirect(value any) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			k.redirect(item)
		}
	case map[string]any:
		if path, found, _ := unstructured.NestedString(value, "clientConfig", "service", "path"); found {
			value["clientConfig"] = map[string]any{"url": "https://" + k.webhooks + path, "caBundle": base64.StdEncoding.EncodeToString(k.authority)}
		}
		for _, child := range value {
			k.redirect(child)
		}
	}
}
