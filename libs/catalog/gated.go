package catalog

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"usher.dev/usher/libs/config"
	"usher.dev/usher/libs/kube"
	"usher.dev/usher/libs/podgroup"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// PodKey is what a cache of managed pods finds them by.
func PodKey(pod *corev1.Pod) string { return string(podgroup.KeyOf(pod)) }

// WatchPods returns a cache of the managed pods. The API server sends it no others.
func WatchPods(w *kube.Watches) *kube.Cache[*corev1.Pod] {
	return kube.WatchSome(w, w.Client.CoreV1().Pods(""), kube.CacheOptions[*corev1.Pod]{LabelSelector: podgroup.Selector, Key: PodKey, Trim: podgroup.Trim})
}

// EnableGated adds frameworks whose pods are gated. They are
// available unless they have a follower that says otherwise. Call it once, before Run.
func (c *Catalog) EnableGated(pods kube.View[*corev1.Pod], names []string, followers map[string]*Follower) {
	c.Pods, c.gated, c.followers = pods, WithPods(names), followers
}

// WithPods adds the framework of plain pods to any others that are gated, since a Deployment's pods count as such.
func WithPods(gated []string) []string {
	if len(gated) == 0 || slices.Contains(gated, config.Pods) {
		return gated
	}
	return append(slices.Clip(gated), config.Pods)
}

func (c *Catalog) gatedStatus(framework string) *logv1.Framework {
	status := &logv1.Framework{State: available}
	if follower := c.followers[framework]; follower != nil {
		status = follower.Status()
	}
	status.ApiVersion, status.Kind = podgroup.Kinds[framework].ToAPIVersionAndKind()
	return status
}
