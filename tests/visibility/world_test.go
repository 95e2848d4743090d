package visibility

import (
	"fmt"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"usher.dev/usher/libs/expect"
	"usher.dev/usher/libs/install"
	"usher.dev/usher/libs/process"
	"usher.dev/usher/tests/rig"
	"usher.dev/usher/tools/controlplane"
)

// world is a cluster with two tenants, `usher dev`, and replicas that ask for tokens.
type world struct {
	*controlplane.ControlPlane
	dev        *rig.Dev
	admissions []*replica
	plain      []*replica
	secure     *secureReplica
	tokens     map[string]string // by the name of a ServiceAccount in "default"
	cacheDir   string            // kubectl's
}

type replica struct {
	*rig.Child
	address string
}

// secureReplica has TLS, and serves Kueue's API too. It logs all that it can.
type secureReplica struct {
	replica
	kueueAddress, certDir string
	ca                    []byte
}

func newWorld(t *testing.T) *world {
	// It has no Job controller, so there are no pods and a stop is complete at once.
	w := &world{ControlPlane: rig.Cluster(t, controlplane.Options{}), tokens: map[string]string{}, cacheDir: t.TempDir()}
	w.dev = rig.StartDev(t, w.Kubeconfig, t.TempDir(), "--without", "admission")
	for range 2 {
		child, address := w.dev.Serve("admission")
		w.admissions = append(w.admissions, &replica{child, address})
		child, address = w.dev.Serve("visibility")
		w.plain = append(w.plain, &replica{child, address})
	}
	w.secure = w.startSecureReplica(t)

	w.kubectl(t, "apply", "--server-side", "-f", "testdata/cluster.yaml")
	for _, name := range []string{"admin", "kiwi", "mango", "nobody", "leaver", "line-viewer", "queue-viewer", "armada-viewer", "latecomer"} {
		accounts := w.Client().CoreV1().ServiceAccounts("default")
		_, err := accounts.Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
		check(t, err)
		issued, err := accounts.CreateToken(t.Context(), name, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
		check(t, err)
		w.tokens[name] = issued.Status.Token
	}
	w.fill(t)
	return w
}

func (w *world) startSecureReplica(t *testing.T) *secureReplica {
	r := &secureReplica{replica: replica{address: rig.Address(t)}, kueueAddress: rig.Address(t), certDir: t.TempDir()}
	var err error
	r.ca, err = install.Certificate(r.certDir, []string{"127.0.0.1"})
	check(t, err)
	r.Child = rig.Start(t, process.Command{Path: rig.Usher(t), Env: w.dev.Env(), Args: []string{
		"serve", "visibility", "--listen", r.address, "--tls-cert-dir", r.certDir, "--log-level", "debug-8",
		"--kueue-api-listen", r.kueueAddress, "--kueue-api-cert-dir", r.certDir,
	}})
	r.Eventually("/readyz", func() error {
		reply, err := send(t.Context(), clientWith(t, trusting(r.ca)), "https://"+r.address+"/readyz", nil)
		if err != nil {
			return err
		}
		return expect.Is(reply.body, "ok\n")
	})
	return r
}

// tenant has a namespace, and every name of its own begins with its name.
type tenant struct {
	name string
	jobs []string
}

var (
	kiwi  = tenant{"kiwi", []string{"kiwi-preemptor", "kiwi-waiter", "kiwi-behind", "kiwi-last"}}
	mango = tenant{"mango", []string{"mango-runner", "mango-victim", "mango-holder", "mango-ahead"}}
)

// fill has kiwi take back what mango has borrowed, and then wait behind mango in the ClusterQueue that they share.
func (w *world) fill(t *testing.T) {
	for _, step := range []struct{ job, queue, watched, phase string }{
		{"kiwi-gone", "own", "kiwi-gone", "Starting"},
		{"mango-gone", "own", "mango-gone", "Starting"},
		{"mango-runner", "own", "mango-runner", "Starting"},
		{"mango-victim", "own", "mango-victim", "Starting"},
		{"kiwi-preemptor", "own", "mango-victim", "Pending"},
		{"kiwi-waiter", "own", "kiwi-preemptor", "Starting"},
		{"mango-holder", "shared", "mango-holder", "Starting"},
		{"mango-ahead", "shared", "mango-ahead", "Pending"},
		{"kiwi-behind", "shared", "kiwi-behind", "Pending"},
		{"kiwi-last", "shared", "kiwi-last", "Pending"},
	} {
		w.submit(t, step.job, step.queue)
		w.awaitPhase(t, step.watched, step.phase)
		if strings.HasSuffix(step.job, "-gone") {
			w.remove(t, step.job)
		}
	}
}

func namespaceOf(job string) string {
	owner, _, _ := strings.Cut(job, "-")
	return owner + "-ns"
}

// manifest is a Job of 2 CPUs, which is each ClusterQueue's quota.
func manifest(job, queue, class string) string {
	owner, _, _ := strings.Cut(job, "-")
	return fmt.Sprintf(`{"apiVersion": "batch/v1", "kind": "Job",
		"metadata": {"name": %q, "namespace": %q, "labels": {"kueue.x-k8s.io/queue-name": %q, "kueue.x-k8s.io/priority-class": %q}},
		"spec": {"template": {"spec": {"restartPolicy": "Never", "containers": [{"name": "main", "image": "worker", "resources": {"limits": {"cpu": "2"}}}]}}}}`,
		job, namespaceOf(job), owner+"-"+queue, class)
}

func (w *world) submit(t *testing.T, job, queue string) {
	t.Helper()
	check(t, w.Client().BatchV1().RESTClient().Post().Namespace(namespaceOf(job)).Resource("jobs").
		SetHeader("Content-Type", "application/json").Body([]byte(manifest(job, queue, "usual"))).Do(t.Context()).Error())
}

func (w *world) remove(t *testing.T, job string) {
	t.Helper()
	check(t, w.Client().BatchV1().Jobs(namespaceOf(job)).Delete(t.Context(), job, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}))
	rig.Eventually(t, job+" to go", func() error {
		_, err := w.describe(t, job)
		return expect.Says(fmt.Sprint(err), "404")
	})
}

func (w *world) describe(t *testing.T, job string) (string, error) {
	return rig.Get(t, "http://"+w.dev.Address+"/api/v1/namespaces/"+namespaceOf(job)+"/workloads/"+job)
}

func (w *world) awaitPhase(t *testing.T, job, phase string) {
	t.Helper()
	rig.Eventually(t, job+" to be "+phase, func() error {
		body, err := w.describe(t, job)
		if err != nil {
			return err
		}
		own, _, _ := strings.Cut(body, `"explanation"`)
		return expect.Says(own, `"phase":"`+phase+`"`)
	})
}
