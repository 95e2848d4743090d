package chart

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"usher.dev/usher/libs/config"
	"usher.dev/usher/libs/rights"
	"usher.dev/usher/services/ingest/webhook"
)

func everyFramework() string {
	names := []string{"batch/job", "pod", "deployment", "statefulset", "leaderworkerset.x-k8s.io/leaderworkerset", "workload.codeflare.dev/appwrapper"}
	for _, kind := range config.BuiltinFrameworks() {
		names = append(names, kind.Name())
	}
	return "{integrations: {frameworks: [" + strings.Join(names, ", ") + "]}}"
}

func defining(fields ...string) string {
	for i := range fields {
		fields[i] = "{" + fields[i] + ", suspend: spec.paused, active: 'true', podSets: [{template: spec.template}]}"
	}
	return "{integrations: {frameworks: [batch/job, ray.io/rayjob], definitions: [" + strings.Join(fields, ", ") + "]}}"
}

// The templates say again what the program knows, so that they can be read and so that Helm owns the objects.
func TestRightsAndWebhooksAreThoseOfTheProgram(t *testing.T) {
	t.Parallel()
	for name, configuration := range map[string]string{
		"the default":       "{}",
		"another Lease":     "{leaderElection: {resourceName: other}}",
		"every framework":   everyFramework(),
		"TrainJob's JobSet": "{integrations: {frameworks: [batch/job, trainer.kubeflow.org/trainjob]}}",
		"Deployments alone": "{integrations: {frameworks: [batch/job, deployment]}}",
		"every pod of some namespaces": `{manageJobsWithoutQueueName: true, integrations: {frameworks: [batch/job, pod]},
  managedJobsNamespaceSelector: {matchLabels: {a: b}, matchExpressions: [{key: c, operator: NotIn, values: [d, e]}, {key: f, operator: Exists}]}}`,
		"kinds of one's own": defining("apiVersion: a.io/v1, kind: Run", "apiVersion: a.io/v1, kind: Batch", "apiVersion: a.io/v1, kind: Study",
			"apiVersion: a.io/v1, kind: Essay", "apiVersion: b.io/v1, kind: Datum, plural: data", "apiVersion: ray.io/v1, kind: RayJob, plural: others"),
	} {
		t.Run(name, func(t *testing.T) {
			objects := render(t, "config: "+configuration)
			file := filepath.Join(t.TempDir(), "config.yaml")
			must(t, os.WriteFile(file, []byte(as[corev1.ConfigMap](t, objects, "ConfigMap/usher-config").Data["config.yaml"]), 0o600))
			settings, _, err := config.Load(file)
			must(t, err)

			for service, want := range map[string][]rbacv1.PolicyRule{
				"ingest": rights.Ingest(&settings), "visibility": rights.Visibility(), "queue-sync": rights.QueueSync(&settings),
			} {
				if diff := cmp.Diff(spelt(want), spelt(as[rbacv1.ClusterRole](t, objects, "ClusterRole/usher-"+service).Rules)); diff != "" {
					t.Errorf("%s (-needs +has):\n%s", service, diff)
				}
			}

			mutating, validating := webhook.Configurations(webhook.Registration{
				Namespace: namespace, Username: "system:serviceaccount:" + namespace + ":usher-queue-sync", Settings: settings,
			})
			byPath := cmp.Transformer("path", func(c registrationv1.WebhookClientConfig) string {
				if c.Service != nil {
					return *c.Service.Path
				}
				return *c.URL
			})
			if diff := cmp.Diff(mutating.Webhooks, as[registrationv1.MutatingWebhookConfiguration](t, objects, "MutatingWebhookConfiguration/usher").Webhooks, byPath) +
				cmp.Diff(validating.Webhooks, as[registrationv1.ValidatingWebhookConfiguration](t, objects, "ValidatingWebhookConfiguration/usher").Webhooks, byPath); diff != "" {
				t.Errorf("webhooks (-program +chart):\n%s", diff)
			}
		})
	}
}

// spelt has a line for each right.
func spelt(rules []rbacv1.PolicyRule) []string {
	lines := map[string]bool{}
	for _, rule := range rules {
		for _, group := range rule.APIGroups {
			for _, resource := range rule.Resources {
				for _, verb := range rule.Verbs {
					lines[strings.Join(append([]string{verb, resource + "." + group}, rule.ResourceNames...), " ")] = true
				}
			}
		}
	}
	return slices.Sorted(maps.Keys(lines))
}

func TestAdmissionHasNoRightsAndNoToken(t *testing.T) {
	t.Parallel()
	objects := render(t, "")
	if *as[appsv1.Deployment](t, objects, "Deployment/usher-admission").Spec.Template.Spec.AutomountServiceAccountToken {
		t.Error("it has a token")
	}
	for name, object := range objects {
		if strings.HasSuffix(object.GetKind(), "RoleBinding") && as[rbacv1.RoleBinding](t, objects, name).Subjects[0].Name == "usher-admission" {
			t.Errorf("%s names it", name)
		}
	}
}

func TestAnObserverCanChangeNothingOutsideItsNamespace(t *testing.T) {
	t.Parallel()
	objects := render(t, "observe: true\ncertificates: {issuer: cert-manager}\nconfig: "+everyFramework())
	for name, object := range objects {
		switch kind := object.GetKind(); {
		case kind == "ClusterRole":
			for _, right := range spelt(as[rbacv1.ClusterRole](t, objects, name).Rules) {
				if verb, _, _ := strings.Cut(right, " "); !slices.Contains([]string{"get", "list", "watch"}, verb) && !strings.Contains(right, "reviews.") {
					t.Errorf("%s may %s", name, right)
				}
			}
		case kind != "ClusterRoleBinding" && object.GetNamespace() != namespace:
			t.Errorf("the chart has %s", name)
		case kind == "Deployment" && !slices.Contains(as[appsv1.Deployment](t, objects, name).Spec.Template.Spec.Containers[0].Args, "--observe=true"):
			t.Errorf("%s is not told to observe", name)
		}
	}
}
