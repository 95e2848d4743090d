package install_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"usher.dev/usher/libs/expect"
	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/install"
	"usher.dev/usher/services/ingest/webhook"
	"usher.dev/usher/services/ingest/webhook/conversion"
	"usher.dev/usher/tests/rig"
	"usher.dev/usher/tools/controlplane"
)

// serve serves a handler over TLS.
func serve(t *testing.T, handler http.Handler) (server *httptest.Server, caBundle []byte) {
	dir := t.TempDir()
	caBundle, err := install.Certificate(dir, []string{"127.0.0.1"})
	must(t, err)
	pair, err := tls.LoadX509KeyPair(filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key"))
	must(t, err)
	server = httptest.NewUnstartedServer(handler)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	server.StartTLS()
	t.Cleanup(server.Close)
	return server, caBundle
}

func serveConversion(t *testing.T) install.Converter {
	server, caBundle := serve(t, conversion.Handler())
	return install.Converter{URL: server.URL, CABundle: caBundle}
}

// reviewJob suspends every Job, refuses to resize one, and strips its stamp.
func reviewJob(_ context.Context, _ authenticationv1.UserInfo, oldObject, object metav1.Object) ([]string, error) {
	old, _ := oldObject.(*batchv1.Job)
	job := object.(*batchv1.Job)
	if old != nil && *old.Spec.Parallelism != *job.Spec.Parallelism {
		return nil, field.ErrorList{field.Forbidden(field.NewPath("spec", "parallelism"), "is fixed")}.ToAggregate()
	}
	job.Spec.Suspend = new(true)
	delete(job.Annotations, frameworks.StampAnnotation)
	return nil, nil
}

func job(t *testing.T, name, spec string) *unstructured.Unstructured {
	return manifest(t, "batch/v1", "Job", name, "spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: i}]}}, "+spec+"}")
}

func wantSuspended(t *testing.T, job *unstructured.Unstructured, want bool) {
	t.Helper()
	if got, _, _ := unstructured.NestedBool(job.Object, "spec", "suspend"); got != want {
		t.Errorf("%s/%s: suspend = %t", job.GetNamespace(), job.GetName(), got)
	}
}

func TestWebhooks(t *testing.T) {
	t.Parallel()
	cluster := rig.Cluster(t, controlplane.Options{}).Config()
	must(t, install.CRDs(t.Context(), cluster, serveConversion(t)))
	account, own := signIn(t, cluster, "usher-system")
	probe := func() error { return install.ProbeWebhooks(t.Context(), cluster) }
	expect.Error(t, probe(), "does not call Usher's mutating webhook")

	server, caBundle := serve(t, webhook.Handler(reviewJob))
	mutating, validating := webhook.Configurations(webhook.Registration{
		URL: server.URL, CABundle: caBundle, Namespace: "usher-system", Username: account.Username(),
	})
	idle := validating.DeepCopy()
	idle.Webhooks[0].Rules = nil
	must(t, install.Webhooks(t.Context(), cluster, mutating, idle))
	rig.Eventually(t, "the probe misses only the validating webhook", func() error {
		if err := probe(); err == nil || !strings.Contains(err.Error(), "does not call Usher's validating webhook") {
			return fmt.Errorf("the probe says: %w", err)
		}
		return nil
	})
	must(t, install.Webhooks(t.Context(), cluster, mutating, validating))
	rig.Eventually(t, "the webhooks answer", probe)

	t.Run("Jobs are reviewed unless Usher writes them", func(t *testing.T) {
		admin := newUser(t, cluster)
		wantSuspended(t, admin.mustApply(job(t, "default/j", "")), true)
		wantSuspended(t, admin.mustApply(job(t, "default/j", "suspend: false")), true)
		_, err := admin.apply(job(t, "default/j", "parallelism: 2"))
		expect.Error(t, err, `Job.batch "j" is invalid: spec.parallelism: Forbidden: is fixed`)
		wantSuspended(t, newUser(t, own).mustApply(job(t, "default/j", "suspend: false")), false)
	})

	t.Run("a Job's status is no way round the review", func(t *testing.T) {
		status := manifest(t, "batch/v1", "Job", "default/j", "status: {}")
		status.SetAnnotations(map[string]string{frameworks.StampAnnotation: "theirs"})
		if got := newUser(t, cluster).mustApply(status, "status").GetAnnotations()[frameworks.StampAnnotation]; got != "" {
			t.Errorf("a status write set the stamp to %q", got)
		}
	})

	t.Run("queues are finalized, checked and warned of", func(t *testing.T) {
		admin := newUser(t, cluster)
		queue := admin.mustApply(manifest(t, kueueAPI, "ClusterQueue", "q", "metadata: {annotations: {usher.dev/price: '2'}}\nspec: {cohortName: c}"))
		if !slices.Equal(queue.GetFinalizers(), []string{"kueue.x-k8s.io/resource-in-use"}) || len(admin.warnings) != 1 {
			t.Errorf("finalizers %q, warnings %q", queue.GetFinalizers(), admin.warnings)
		}
		for kind, name := range map[string]string{"ClusterQueue": "q", "Cohort": "c", "LocalQueue": "default/q"} {
			_, err := admin.apply(manifest(t, kueueAPI, kind, name, "spec: {fairSharing: {weight: -1}}"))
			expect.Error(t, err, "must not be negative")
		}
	})

	t.Run("a check that only Kueue could answer is warned of", func(t *testing.T) {
		admin := newUser(t, cluster)
		admin.mustApply(manifest(t, kueueAPI, "AdmissionCheck", "c", "spec: {controllerName: kueue.x-k8s.io/multikueue}"))
		if len(admin.warnings) != 1 || !strings.Contains(admin.warnings[0], "no MultiKueue") {
			t.Errorf("warnings %q", admin.warnings)
		}
	})

	t.Run("only Usher stamps a Workload", func(t *testing.T) {
		admin := newUser(t, cluster)
		stamp := func(writer *user, value, want string) {
			t.Helper()
			workload := manifest(t, kueueAPI, "Workload", "default/w", "spec: {podSets: [{name: main, template: {spec: {containers: [{name: c}]}}}]}")
			workload.SetAnnotations(map[string]string{frameworks.StampAnnotation: value})
			if got := writer.mustApply(workload).GetAnnotations()[frameworks.StampAnnotation]; got != want {
				t.Errorf("wrote stamp %q: got %q, want %q", value, got, want)
			}
		}
		stamp(admin, "theirs", "")
		stamp(newUser(t, own), "ours", "ours")
		stamp(admin, "theirs", "ours")

		status := manifest(t, kueueAPI, "Workload", "default/w", "status: {reclaimablePods: [{name: main, count: 2}]}")
		_, err := admin.apply(status, "status")
		expect.Error(t, err, "must not be more than the pod set's count")

		// The mutating webhook does not see status writes, which is safe only because they cannot change metadata.
		status = manifest(t, kueueAPI, "Workload", "default/w", "status: {}")
		status.SetAnnotations(map[string]string{frameworks.StampAnnotation: "theirs"})
		if got := admin.mustApply(status, "status").GetAnnotations()[frameworks.StampAnnotation]; got != "ours" {
			t.Errorf("a status write changed the stamp to %q", got)
		}
	})

	t.Run("an outage spares the system's namespaces and Job status", func(t *testing.T) {
		admin := newUser(t, cluster)
		server.Close()
		expect.Error(t, probe(), "failed calling webhook")
		_, err := admin.apply(job(t, "default/late", ""))
		expect.Error(t, err, "failed calling webhook")
		wantSuspended(t, admin.mustApply(job(t, "kube-system/late", "")), false)
		wantSuspended(t, admin.mustApply(job(t, "usher-system/late", "")), false)
		admin.mustApply(manifest(t, "batch/v1", "Job", "default/j", "status: {active: 1}"), "status")
	})
}
