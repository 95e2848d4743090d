package controlplane

import (
	"context"
	_ "embed"
	"fmt"
	"maps"
	"os"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// RunFor is the pod annotation that says how long a pod runs on a simulated node before it succeeds,
// such as "5s". A pod without it runs until it is deleted.
const RunFor = "usher.dev/run-for"

//go:embed stages.yaml
var stages []byte

// Node is a simulated node. Its pods change status as real ones do, but run nothing.
type Node struct {
	Name   string
	Labels map[string]string
	Taints []corev1.Taint
	// Capacity adds to, or overrides, 64 CPUs, 256Gi of memory and 1000 pods.
	Capacity corev1.ResourceList
}

// Object returns the node as it is created, for kwok to boot.
func (n Node) Object() *corev1.Node {
	labels := map[string]string{corev1.LabelHostname: n.Name, corev1.LabelOSStable: "linux"}
	maps.Copy(labels, n.Labels)
	capacity := corev1.ResourceList{
		corev1.ResourceCPU:    resource.MustParse("64"),
		corev1.ResourceMemory: resource.MustParse("256Gi"),
		corev1.ResourcePods:   resource.MustParse("1000"),
	}
	maps.Copy(capacity, n.Capacity)
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: n.Name, Labels: labels},
		Spec:       corev1.NodeSpec{Taints: n.Taints},
		Status:     corev1.NodeStatus{Capacity: capacity, Allocatable: capacity},
	}
}

func (c *ControlPlane) startNodes(ctx context.Context, nodes []Node) error {
	api := c.client.CoreV1().Nodes()
	for _, node := range nodes {
		if _, err := api.Create(ctx, node.Object(), metav1.CreateOptions{}); err != nil {
			return fmt.Errorf("create node %q: %w", node.Name, err)
		}
	}
	_, err := c.run("kube-scheduler", "--kubeconfig=kubeconfig", "--secure-port=0", "--leader-elect=false")
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(c.dir, "stages.yaml"), stages, 0o600); err != nil {
		return err
	}
	kwok, err := c.run("kwok", "--kubeconfig=kubeconfig", "--config=stages.yaml", "--manage-all-nodes")
	if err != nil {
		return err
	}
	return c.await(ctx, kwok, func(ctx context.Context) error {
		list, err := api.List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		for _, node := range list.Items {
			if node.Status.Phase != corev1.NodeRunning {
				return fmt.Errorf("node %s is not running", node.Name)
			}
		}
		return nil
	})
}
