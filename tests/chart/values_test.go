package chart

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"usher.dev/usher/libs/install"
	"usher.dev/usher/tests/rig"
)

func TestBadValuesAreNamed(t *testing.T) {
	t.Parallel()
	for values, want := range map[string]string{
		"obsreve: true":                                      "obsreve",
		"ingest: {replicas: two}":                            "/ingest/replicas",
		"admission: {autoscaling: {enabled: true}}":          "autoscaling",
		"log: {retention: 3 months}":                         "/log/retention",
		"nats: {url: 'http://nats'}":                         "/nats/url",
		"nats: {url: 'nats://u:p@nats'}":                     "use nats.secret",
		"nats: {secret: mine}":                               "need nats.url",
		"postgres: {url: 'postgres://u:p@db/usher'}":         "use postgres.secret",
		"postgres: {secret: mine}":                           "need postgres.url",
		"visibility: {replicas: 9}":                          "autoscaling.maxReplicas",
		"armada: {url: 'grpc://armada'}":                     "needs armada.namespaces",
		"certificates: {issuerRef: {name: mine}}":            "needs certificates.issuer",
		"config: {integrations: {definitions: [{kind: A}]}}": "apiVersion",
	} {
		if _, err := tryRender(t, values); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", values, err, want)
		}
	}
}

const everyOption = `
nats: {url: "tls://a:4222,tls://b:4222", secret: nats, auth: credentials, caSecret: ca}
postgres: {url: "postgres://usher@db/usher", secret: db, caSecret: ca}
visibility: {tlsSecret: dashboard}
topologyOnQuotaAlone: true
networkPolicy: {apiServer: [{ipBlock: {cidr: 10.0.0.0/28}}], users: [{podSelector: {}}]}
armada: {url: "grpcs://armada", namespaces: [a, b], caSecret: ca, basicAuthSecret: b, tokenSecret: t, oidc: {issuer: "https://i", clientSecret: c, scopes: [x, z]}}
`

func TestEveryFlagIsKnownAndEveryPathMounted(t *testing.T) {
	t.Parallel()
	for _, values := range []string{everyOption, "nats: {url: 'tls://a', secret: nats, auth: certificate}"} {
		objects := render(t, values)
		for _, service := range []string{"ingest", "admission", "visibility", "queue-sync"} {
			container := as[appsv1.Deployment](t, objects, "Deployment/usher-"+service).Spec.Template.Spec.Containers[0]
			if output, err := exec.CommandContext(t.Context(), rig.Usher(t), append(container.Args, "--help")...).CombinedOutput(); err != nil {
				t.Errorf("%q: %s", container.Args, output)
			}
			settings := strings.Join(container.Args, "\n") + "\n"
			for _, v := range container.Env {
				settings += v.Value + "\n"
			}
			for _, mount := range container.VolumeMounts {
				used := strings.NewReplacer(mount.MountPath+"/", "", mount.MountPath+"\n", "\n").Replace(settings)
				if used == settings {
					t.Errorf("%s has no use for %s", service, mount.MountPath)
				}
				settings = used
			}
			if strings.Contains(settings, "/etc/") {
				t.Errorf("%s is given a path that is not mounted:\n%s", service, settings)
			}
		}
	}
}

// Nothing here enforces a NetworkPolicy, so this checks that each names just the ports that its pods have.
func TestNetworkPoliciesCoverEveryPort(t *testing.T) {
	t.Parallel()
	objects := render(t, everyOption)
	for _, service := range []string{"ingest", "admission", "visibility", "queue-sync"} {
		var has, open []string
		for _, port := range as[appsv1.Deployment](t, objects, "Deployment/usher-"+service).Spec.Template.Spec.Containers[0].Ports {
			has = append(has, port.Name)
		}
		for _, rule := range as[networkingv1.NetworkPolicy](t, objects, "NetworkPolicy/usher-"+service).Spec.Ingress {
			if open = append(open, rule.Ports[0].Port.StrVal); len(rule.From) == 0 {
				t.Errorf("%s's port %s is open to all", service, rule.Ports[0].Port)
			}
		}
		if !slices.Equal(has, open) {
			t.Errorf("%s has %q, and its policy opens %q", service, has, open)
		}
	}
}

// The test kubelet moves the conversion port, and no installed chart has a Lease of its own choosing.
func TestTheWayBackToKueueIsWired(t *testing.T) {
	t.Parallel()
	objects := render(t, "config: {leaderElection: {resourceNamespace: batch, resourceName: leader}}")
	if port := as[corev1.Service](t, objects, "Service/usher-conversion").Spec.Ports[0].Port; port != install.ConversionPort {
		t.Errorf("the conversion Service has port %d, and the CRDs are given %d", port, install.ConversionPort)
	}
	if args := as[batchv1.Job](t, objects, "Job/usher-uninstall").Spec.Template.Spec.Containers[0].Args; !slices.Contains(args, "--kueue-lease=batch/leader") {
		t.Errorf("the hook is not told of Kueue's Lease: %q", args)
	}
	if !slices.ContainsFunc(as[rbacv1.ClusterRole](t, objects, "ClusterRole/usher-uninstall").Rules, func(rule rbacv1.PolicyRule) bool {
		return slices.Contains(rule.ResourceNames, "leader")
	}) {
		t.Error("the hook may not read Kueue's Lease")
	}
}
