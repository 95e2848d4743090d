package install

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"

	"usher.dev/usher/libs/kube"
)

const (
	visibilityGroup   = "visibility.kueue.x-k8s.io"
	visibilityService = "usher-visibility"

	// RemoveKueueAPI does by hand what matters of KueueAPI.Remove.
	RemoveKueueAPI = "kubectl delete apiservice -l " + managedByLabel + "=" + name
)

var (
	visibilityVersions = []schema.GroupVersion{{Group: visibilityGroup, Version: "v1beta2"}, {Group: visibilityGroup, Version: "v1beta1"}}
	apiServiceResource = schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"}
)

// KueueAPI is the registration of Kueue's visibility API for a server outside the cluster. While one
// has no server, discovery fails and no namespace can be deleted, so it must not outlast the process.
type KueueAPI struct {
	namespace   string
	admin       kubernetes.Interface
	apiServices dynamic.ResourceInterface
}

// NewKueueAPI does not connect. The namespace is Usher's.
func NewKueueAPI(cluster *rest.Config, namespace string) (*KueueAPI, error) {
	admin, err := kubernetes.NewForConfig(unthrottled(cluster))
	if err != nil {
		return nil, err
	}
	client, err := dynamic.NewForConfig(unthrottled(cluster))
	if err != nil {
		return nil, err
	}
	return &KueueAPI{namespace: namespace, admin: admin, apiServices: client.Resource(apiServiceResource)}, nil
}

// ServerName is the name that the API server looks for in the server's certificate.
func (k *KueueAPI) ServerName() string { return visibilityService + "." + k.namespace + ".svc" }

// Register points the API server at a host and port. Call Remove before it, and again if it fails.
func (k *KueueAPI) Register(ctx context.Context, host string, port int, caBundle []byte) error {
	if err := k.checkVacant(ctx); err != nil {
		return err
	}
	// Unlike Endpoints, an ExternalName may be on loopback.
	service := corev1apply.Service(visibilityService, k.namespace).WithLabels(map[string]string{managedByLabel: name}).
		WithSpec(corev1apply.ServiceSpec().WithType(corev1.ServiceTypeExternalName).WithExternalName(host))
	if _, err := k.admin.CoreV1().Services(k.namespace).Apply(ctx, service, applyOptions); err != nil {
		return fmt.Errorf("installing Service %s/%s: %w", k.namespace, visibilityService, err)
	}
	for _, version := range visibilityVersions {
		apiService := &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{
			"group": version.Group, "version": version.Version, "groupPriorityMinimum": int64(100), "versionPriority": int64(100),
			"service":  map[string]any{"namespace": k.namespace, "name": visibilityService, "port": int64(port)},
			"caBundle": base64.StdEncoding.EncodeToString(caBundle),
		}}}
		apiService.SetGroupVersionKind(apiServiceResource.GroupVersion().WithKind("APIService"))
		apiService.SetName(apiServiceName(version))
		apiService.SetLabels(map[string]string{managedByLabel: name})
		if _, err := k.apiServices.Create(ctx, apiService, metav1.CreateOptions{FieldManager: name}); err != nil {
			return fmt.Errorf("installing APIService %s: %w", apiService.GetName(), err)
		}
	}
	return nil
}

func apiServiceName(version schema.GroupVersion) string { return version.Version + "." + version.Group }

// checkVacant fails unless the cluster can pass the API on, and passes neither version to anyone yet.
func (k *KueueAPI) checkVacant(ctx context.Context) error {
	settings, err := k.admin.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, kube.FrontProxySettings, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && settings.Data[kube.FrontProxyCA] == "" {
		return errors.New("the cluster has no front proxy: its API server needs --requestheader-client-ca-file and --proxy-client-cert-file")
	} else if err != nil {
		return err
	}
	for _, version := range visibilityVersions {
		if existing, err := k.apiServices.Get(ctx, apiServiceName(version), metav1.GetOptions{}); err == nil {
			return fmt.Errorf("APIService %s belongs to Service %s, which is not Usher's; if that is gone for good, delete it and start again",
				existing.GetName(), backendOf(existing))
		} else if !apierrors.IsNotFound(err) {
			return err
		}
	}
	return nil
}

func backendOf(apiService *unstructured.Unstructured) types.NamespacedName {
	namespace, _, _ := unstructured.NestedString(apiService.Object, "spec", "service", "namespace")
	name, _, _ := unstructured.NestedString(apiService.Object, "spec", "service", "name")
	return types.NamespacedName{Namespace: namespace, Name: name}
}

// Probe succeeds if the API server passes on both versions now, gets answers, and lists them in discovery.
func (k *KueueAPI) Probe(ctx context.Context) error {
	for _, version := range visibilityVersions {
		// The condition Available says less than an answer, for its check does not verify our certificate.
		if err := k.admin.Discovery().RESTClient().Get().AbsPath("/apis", version.String()).MaxRetries(0).Do(ctx).Error(); err != nil {
			return fmt.Errorf("APIService %s: %w%s", apiServiceName(version), err, k.complaint(ctx, version))
		}
	}
	_, resources, _, err := discovery.NewDiscoveryClient(k.admin.Discovery().RESTClient()).GroupsAndMaybeResourcesWithContext(ctx)
	for _, version := range visibilityVersions {
		if err == nil && resources != nil && resources[version] == nil {
			err = fmt.Errorf("discovery does not list %s", version)
		}
	}
	return err
}

// complaint returns what the API server holds against a version, as a clause.
func (k *KueueAPI) complaint(ctx context.Context, version schema.GroupVersion) string {
	apiService, err := k.apiServices.Get(ctx, apiServiceName(version), metav1.GetOptions{})
	if err != nil {
		return ""
	}
	conditions, _, _ := unstructured.NestedSlice(apiService.Object, "status", "conditions")
	for _, condition := range conditions {
		if c, _ := condition.(map[string]any); c["status"] == string(metav1.ConditionFalse) {
			return fmt.Sprint(": ", c["message"])
		}
	}
	return ""
}

// Remove deletes what Register made, in this process or an earlier one.
func (k *KueueAPI) Remove(ctx context.Context) error {
	var errs []error
	for _, version := range visibilityVersions {
		errs = append(errs, retry.RetryOnConflict(retry.DefaultRetry, func() error { return k.removeVersion(ctx, version) }))
	}
	service, err := k.admin.CoreV1().Services(k.namespace).Get(ctx, visibilityService, metav1.GetOptions{})
	if err == nil && service.Labels[managedByLabel] == name {
		err = k.admin.CoreV1().Services(k.namespace).Delete(ctx, visibilityService, metav1.DeleteOptions{})
	}
	return errors.Join(append(errs, ignoreNotFound(err))...)
}

func (k *KueueAPI) removeVersion(ctx context.Context, version schema.GroupVersion) error {
	apiService, err := k.apiServices.Get(ctx, apiServiceName(version), metav1.GetOptions{})
	// Installing Kueue over ours changes the Service, and keeps the label.
	if err == nil && apiService.GetLabels()[managedByLabel] == name && backendOf(apiService).Name == visibilityService {
		err = k.apiServices.Delete(ctx, apiService.GetName(), *metav1.NewRVDeletionPrecondition(apiService.GetResourceVersion()))
	}
	return ignoreNotFound(err)
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
