package teams

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"usher.dev/usher/tools/controlplane"
)

const gpu corev1.ResourceName = "nvidia.com/gpu"

// Nodes returns the machines behind the flavors and quotas of examples/queues.yaml.
func Nodes() []controlplane.Node {
	node := func(pool string, taints ...corev1.Taint) controlplane.Node {
		return controlplane.Node{
			Name: pool + "-1", Labels: map[string]string{"example.com/pool": pool}, Taints: taints,
			Capacity: corev1.ResourceList{gpu: resource.MustParse("8")},
		}
	}
	return []controlplane.Node{
		node("on-demand"),
		node("spot", corev1.Taint{Key: "example.com/spot", Effect: corev1.TaintEffectNoSchedule}),
	}
}
