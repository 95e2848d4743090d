package catalog

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	apiextensions "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"usher.dev/usher/libs/kube"
)

const reviewTimeout = 5 * time.Second

var readVerbs = []string{"get", "list", "watch"}

// connection is the clients that all sources share.
type connection struct {
	service string
	client  *kube.Client
	crds    apiextensions.CustomResourceDefinitionInterface
	objects dynamic.Interface
	// watcher is for informers, which pace their own retries.
	watcher dynamic.Interface
}

func connect(service string, cluster *rest.Config, client *kube.Client) (*connection, error) {
	crds, err := apiextensions.NewForConfig(cluster)
	if err != nil {
		return nil, err
	}
	objects, err := dynamic.NewForConfig(cluster)
	if err != nil {
		return nil, err
	}
	eager := rest.CopyConfig(cluster)
	eager.Wrap(func(next http.RoundTripper) http.RoundTripper { return impatient{next} })
	watcher, err := dynamic.NewForConfig(eager)
	return &connection{service, client, crds.CustomResourceDefinitions(), objects, watcher}, err
}

// impatient hides Retry-After, on which client-go would sleep for a whole second. The API server
// sends it while it fills its own cache of a new kind, which takes milliseconds.
type impatient struct{ next http.RoundTripper }

func (t impatient) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	if err == nil {
		response.Header.Del("Retry-After")
	}
	return response, err
}

// deniedVerbs returns those that we may not use in all namespaces. One that cannot be
// reviewed is taken to be allowed: the request itself will tell.
func (c *connection) deniedVerbs(ctx context.Context, resource schema.GroupResource, verbs []string) (denied []string) {
	ctx, cancel := context.WithTimeout(ctx, reviewTimeout)
	defer cancel()
	for _, verb := range verbs {
		review, err := c.client.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
			Spec: authorizationv1.SelfSubjectAccessReviewSpec{
				ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: verb, Group: resource.Group, Resource: resource.Resource},
			},
		}, metav1.CreateOptions{})
		if err == nil && !review.Status.Allowed {
			denied = append(denied, verb)
		}
	}
	return denied
}

// missingRule spells the rule so that it can be pasted into a ClusterRole.
func (c *connection) missingRule(resource schema.GroupResource, verbs []string) string {
	return fmt.Sprintf("The %s service needs a ClusterRole with the rule {apiGroups: [%s], resources: [%s], verbs: [%s]}",
		c.service, resource.Group, resource.Resource, strings.Join(verbs, ", "))
}
