package doctor

import (
	"context"
	"fmt"
	"net/url"
	"slices"

	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	apiversion "k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"usher.dev/usher/libs/config"
	"usher.dev/usher/libs/kube"
)

// oldestKubernetes accepts the webhooks' matchConditions, which use CEL's optional fields,
// and reports a Job's terminating pods. The CRDs' rules need only 1.25.
var oldestKubernetes = version.MustParseGeneric("1.29")

// oldestForChart is the chart's kubeVersion.
var oldestForChart = version.MustParseGeneric("1.30")

// cluster is what the checks of a cluster share. They do not change it.
type cluster struct {
	*options
	settings *config.Config
	rest     *rest.Config
	client   *kube.Client
	dynamic  dynamic.Interface
	metadata metadata.Interface

	// caller is empty if the cluster would not say.
	caller string
	// accounts are those of Usher's that exist. Without an error, none means that it is not installed.
	accounts []account
	// absent names those of the chart's that do not.
	absent      []string
	accountsErr error
}

func checkCluster(ctx context.Context, o *options, settings *config.Config) []finding {
	c := &cluster{options: o, settings: settings}
	var server *apiversion.Info
	err := c.connect()
	if err == nil {
		server, err = c.client.Discovery().ServerVersionWithContext(ctx)
	}
	if err != nil {
		return topic("connection").says(problem, "%v", err).fix("Check the server and the credentials in --kubeconfig").only()
	}
	found := c.checkVersion(server).only()
	if o.configFile == "" {
		found = append(found, c.useInstalledConfiguration(ctx)...)
	}
	c.findAccounts(ctx)
	return slices.Concat(found, together(ctx,
		c.checkCRDs, c.checkRights, c.checkWebhooks, c.checkFrontProxy, c.checkAPIServices,
		c.checkLease, c.checkKueueWebhooks, c.checkKueueSettings, c.checkFeatures))
}

func (c *cluster) connect() (err error) {
	if c.rest, err = kube.LoadConfig(c.kubeconfig); err != nil {
		return err
	}
	if server, err := url.Parse(c.rest.Host); err == nil && server.User != nil { // errors would quote it
		c.rest.Password, _ = server.User.Password()
		c.rest.Username, server.User = server.User.Username(), nil
		c.rest.Host = server.String()
	}
	c.rest.Timeout, c.rest.QPS, c.rest.UserAgent, c.rest.WarningHandler = c.timeout, -1, "usher-doctor", rest.NoWarnings{}
	if c.client, err = kube.NewClient(c.rest); err != nil {
		return err
	}
	if c.dynamic, err = dynamic.NewForConfig(c.rest); err != nil {
		return err
	}
	c.metadata, err = metadata.NewForConfig(c.rest)
	return err
}

func (c *cluster) checkVersion(server *apiversion.Info) finding {
	const t topic = "version"
	switch v, err := version.ParseGeneric(server.GitVersion); {
	case err != nil:
		return t.says(unknown, "The API server calls its version %q", server.GitVersion)
	case v.LessThan(oldestKubernetes):
		return t.says(c.atTakeover(), "Kubernetes %s would refuse the matchConditions of Usher's webhooks", server.GitVersion).fix("Upgrade to %s or later", oldestKubernetes)
	case v.LessThan(oldestForChart):
		return t.says(warning, "Kubernetes %s will do for Usher, but not for its Helm chart", server.GitVersion).fix("Upgrade to %s or later", oldestForChart)
	}
	return t.says(ok, "Kubernetes %s", server.GitVersion)
}

// atTakeover is the status of what does no harm while Usher only observes.
func (c *cluster) atTakeover() status {
	if c.observe {
		return warning
	}
	return problem
}

// cannotTell is for a request that failed, where its answer would have decided.
func (t topic) cannotTell(err error) finding {
	if apierrors.IsForbidden(err) {
		return t.says(unknown, "%v", err).fix("Run this with an administrator's --kubeconfig")
	}
	return t.says(unknown, "%v", err)
}

// whyUnserved says why nothing can answer at a Service, or nothing.
func (c *cluster) whyUnserved(ctx context.Context, namespace, name string) (string, error) {
	service, err := c.client.CoreV1().Services(namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return fmt.Sprintf("Service %s/%s does not exist", namespace, name), nil
	} else if err != nil || service.Spec.ExternalName != "" {
		return "", err
	}
	endpoints, err := c.client.DiscoveryV1().EndpointSlices(namespace).List(ctx, metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + name})
	if err != nil {
		return "", err
	}
	for _, slice := range endpoints.Items {
		if slices.ContainsFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool { return ptr.Deref(e.Conditions.Ready, true) }) {
			return "", nil
		}
	}
	return fmt.Sprintf("Service %s/%s has no ready pod", namespace, name), nil
}
