package ingest

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

func (c *Cluster) cachedPod(job *logv1.Object) *corev1.Pod {
	return c.Pods.Find(job.Namespace + "/" + job.Uid)
}

// livePod returns a pod of the Job that has yet to end, or nil. Both the cache and the
// Job's status may trail its newest pods, so the API server has the last word on "none".
func (t *Term) livePod(ctx context.Context, job *logv1.Object) (*corev1.Pod, error) {
	if pod := t.cluster.cachedPod(job); pod != nil {
		return pod, nil
	}
	ctx, cancel := context.WithTimeout(ctx, confirmTimeout)
	defer cancel()
	pods, err := t.cluster.client.CoreV1().Pods(job.Namespace).List(ctx, metav1.ListOptions{
		LabelSelector: frameworks.PodSetLabel + "," + frameworks.PodOwnerLabel + "=" + job.Uid, FieldSelector: unfinishedPods,
	})
	if err != nil || len(pods.Items) == 0 {
		return nil, err
	}
	t.lookAgain(objectKey{state.KindJob, job.Uid})
	return &pods.Items[0], nil
}

// startOf returns the stamp that a pod carries. Whoever can create pods can forge one,
// so it counts only against a ClusterQueue that the pod's namespace could have used.
func (c *Cluster) startOf(pod *corev1.Pod) frameworks.Stamp {
	if pod == nil {
		return frameworks.Stamp{}
	}
	stamp := frameworks.StartOf(pod)
	if lq := c.LocalQueues.Get(pod.Namespace, stamp.LocalQueue); lq == nil || string(lq.Spec.ClusterQueue) != stamp.ClusterQueue || !stamp.Started() {
		return frameworks.Stamp{}
	}
	return stamp
}
