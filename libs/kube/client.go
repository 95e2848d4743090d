// Package kube gives typed clients and watched caches for the objects that Usher uses.
package kube

import (
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/gentype"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// LoadConfig reads the named kubeconfig, or the pod's own identity if path is
// empty. It never falls back on $KUBECONFIG or ~/.kube/config: those may name a
// cluster that nobody meant Usher to touch.
func LoadConfig(path string) (*rest.Config, error) {
	if path == "" {
		config, err := rest.InClusterConfig()
		if errors.Is(err, rest.ErrNotInCluster) {
			return nil, errors.New("name the cluster with --kubeconfig: Usher is not running in a pod")
		}
		return config, err
	}
	file, err := (&clientcmd.ClientConfigLoadingRules{ExplicitPath: path}).Load()
	if err != nil {
		return nil, fmt.Errorf("read --kubeconfig: %w", err)
	}
	config, err := clientcmd.NewDefaultClientConfig(*file, nil).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, fmt.Errorf("--kubeconfig %s has no current context that names a cluster", path)
	} else if err != nil {
		return nil, fmt.Errorf("read --kubeconfig %s: %w", path, err)
	}
	return config, nil
}

// Client reaches Kubernetes's own kinds and Kueue's.
type Client struct {
	kubernetes.Interface
	kueue      rest.Interface
	parameters runtime.ParameterCodec
}

// NewClient does not connect.
func NewClient(config *rest.Config) (*Client, error) {
	builtin, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	scheme := runtime.NewScheme()
	if err := kueue.AddToScheme(scheme); err != nil {
		return nil, err
	}
	custom := rest.CopyConfig(config)
	custom.APIPath, custom.GroupVersion = "/apis", &kueue.SchemeGroupVersion
	custom.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	if custom.UserAgent == "" {
		custom.UserAgent = rest.DefaultKubernetesUserAgent()
	}
	client, err := rest.RESTClientFor(custom)
	if err != nil {
		return nil, err
	}
	return &Client{Interface: builtin, kueue: client, parameters: runtime.NewParameterCodec(scheme)}, nil
}

// Flavors returns the client for ResourceFlavors.
func (c *Client) Flavors() *gentype.ClientWithList[*kueue.ResourceFlavor, *kueue.ResourceFlavorList] {
	return typed[kueue.ResourceFlavor, kueue.ResourceFlavorList](c, "resourceflavors", "")
}

// ClusterQueues returns the client for ClusterQueues.
func (c *Client) ClusterQueues() *gentype.ClientWithList[*kueue.ClusterQueue, *kueue.ClusterQueueList] {
	return typed[kueue.ClusterQueue, kueue.ClusterQueueList](c, "clusterqueues", "")
}

// Cohorts returns the client for Cohorts.
func (c *Client) Cohorts() *gentype.ClientWithList[*kueue.Cohort, *kueue.CohortList] {
	return typed[kueue.Cohort, kueue.CohortList](c, "cohorts", "")
}

// AdmissionChecks returns the client for AdmissionChecks.
func (c *Client) AdmissionChecks() *gentype.ClientWithList[*kueue.AdmissionCheck, *kueue.AdmissionCheckList] {
	return typed[kueue.AdmissionCheck, kueue.AdmissionCheckList](c, "admissionchecks", "")
}

// WorkloadPriorityClasses returns the client for WorkloadPriorityClasses.
func (c *Client) WorkloadPriorityClasses() *gentype.ClientWithList[*kueue.WorkloadPriorityClass, *kueue.WorkloadPriorityClassList] {
	return typed[kueue.WorkloadPriorityClass, kueue.WorkloadPriorityClassList](c, "workloadpriorityclasses", "")
}

// LocalQueues returns the client for one namespace's LocalQueues, or all if it is empty.
func (c *Client) LocalQueues(namespace string) *gentype.ClientWithList[*kueue.LocalQueue, *kueue.LocalQueueList] {
	return typed[kueue.LocalQueue, kueue.LocalQueueList](c, "localqueues", namespace)
}

// Workloads returns the client for one namespace's Workloads, or all if it is empty.
func (c *Client) Workloads(namespace string) *gentype.ClientWithList[*kueue.Workload, *kueue.WorkloadList] {
	return typed[kueue.Workload, kueue.WorkloadList](c, "workloads", namespace)
}

type objectPointer[T any] interface {
	*T
	Object
}

type listPointer[L any] interface {
	*L
	runtime.Object
}

func typed[T, L any, PT objectPointer[T], PL listPointer[L]](c *Client, resource, namespace string) *gentype.ClientWithList[PT, PL] {
	return gentype.NewClientWithList(resource, c.kueue, c.parameters, namespace, func() PT { return new(T) }, func() PL { return new(L) })
}
