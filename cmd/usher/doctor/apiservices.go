package doctor

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"usher.dev/usher/libs/kube"
)

const (
	visibilityGroup   = "visibility.kueue.x-k8s.io"
	visibilityService = "usher-visibility"
)

var apiServices = schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"}

func (c *cluster) checkFrontProxy(ctx context.Context) []finding {
	const t topic = "front proxy"
	switch settings, err := c.client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, kube.FrontProxySettings, metav1.GetOptions{}); {
	case err != nil && !apierrors.IsNotFound(err):
		return t.cannotTell(err).only()
	case err != nil || settings.Data[kube.FrontProxyCA] == "":
		return t.says(warning, "The API server has none, so it cannot pass on Kueue's visibility API").
			fix("Give it --requestheader-client-ca-file and --proxy-client-cert-file, or do without that API").only()
	}
	return t.says(ok, "The API server can pass on Kueue's visibility API").only()
}

// backendOf returns the Service to which the API server passes a version of Kueue's visibility API.
func (c *cluster) backendOf(ctx context.Context, version string) (service types.NamespacedName, _ error) {
	apiService, err := c.dynamic.Resource(apiServices).Get(ctx, version+"."+visibilityGroup, metav1.GetOptions{})
	if err == nil {
		service.Namespace, _, _ = unstructured.NestedString(apiService.Object, "spec", "service", "namespace")
		service.Name, _, _ = unstructured.NestedString(apiService.Object, "spec", "service", "name")
	}
	return service, err
}

func (c *cluster) checkAPIServices(ctx context.Context) []finding {
	const t topic = "visibility API"
	var dead, foreign, ours []string
	for _, version := range []string{"v1beta2", oldVersion} {
		backend, err := c.backendOf(ctx, version)
		if apierrors.IsNotFound(err) {
			continue
		} else if err != nil {
			return t.cannotTell(err).only()
		}
		described := fmt.Sprintf("APIService %s.%s, at Service %s", version, visibilityGroup, backend)
		// The condition Available says less than an answer, for its check verifies no certificate.
		switch err := c.client.Discovery().RESTClient().Get().AbsPath("/apis", visibilityGroup, version).MaxRetries(0).Do(ctx).Error(); {
		case err != nil:
			dead = append(dead, fmt.Sprintf("%s: %v", described, err))
		case backend.Name == visibilityService:
			ours = append(ours, described)
		default:
			foreign = append(foreign, described)
		}
	}
	switch {
	case len(dead) > 0:
		return t.says(problem, "It does not answer, which breaks discovery and keeps namespaces from being deleted").naming(dead...).
			fix("Start what is behind the Service. If that is gone for good, delete the APIService").only()
	case len(foreign) > 0 && !c.observe:
		return t.says(warning, "Kueue serves it, and not Usher").naming(foreign...).fix("Delete those as you take over").only()
	case len(ours) > 0 && c.observe:
		return t.says(warning, "Usher serves it, though it is only to observe").naming(ours...).fix("Give it back to Kueue, by applying Kueue's manifests again").only()
	case len(slices.Concat(ours, foreign)) > 0:
		return t.says(ok, "It answers through the API server").only()
	}
	return t.says(ok, "It is not registered, and Usher works without it").only()
}
