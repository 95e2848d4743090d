package ingest

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

func (c *Cluster) cachedPod(job *logv1.Object) *corev1.Pod {
	return c.Pods.Find(job.Namespace + "/" + job.Uid)
}

// unlisted is livePod's answer for a Job of that namespace until compare has asked about it.
type unlisted string

func (u unlisted) Error() string {
	return "the pods of namespace " + string(u) + " have not been listed"
}

// livePod returns a pod of the Job that has yet to end, or nil. Both the cache and the
// Job's status may trail its newest pods, so the API server has the last word on "none".
func (t *Term) livePod(job *logv1.Object) (*corev1.Pod, error) {
	if pod := t.cluster.cachedPod(job); pod != nil {
		return pod, nil
	}
	pod, asked := t.listed[job.Uid]
	if !asked {
		return nil, unlisted(job.Namespace)
	}
	if pod != nil {
		t.lookAgain(objectKey{state.KindJob, job.Uid})
	}
	return pod, nil
}

// compare passes each change's difference to accept. Those that wait for a listing of pods
// come last, with one for each namespace: a listing costs the API server a scan of all its
// pods, and a tenant may delete thousands of Jobs at once.
func (t *Term) compare(ctx context.Context, changes []change, accept func(change, []*logv1.Event, error) error) error {
	waiting := map[string][]change{}
	for _, c := range changes {
		events, err := t.difference(ctx, c)
		if namespace, waits := errors.AsType[unlisted](err); waits {
			waiting[string(namespace)] = append(waiting[string(namespace)], c)
		} else if err := accept(c, events, err); err != nil {
			return err
		}
	}
	if len(waiting) == 0 {
		return nil
	}
	if err := t.flush(ctx); err != nil {
		return err
	}
	defer func() { t.listed = nil }()
	for _, namespace := range slices.Sorted(maps.Keys(waiting)) {
		var failure error
		t.listed, failure = t.cluster.listPods(ctx, namespace, waiting[namespace])
		for _, c := range waiting[namespace] {
			events, err := t.difference(ctx, c)
			if err := accept(c, events, cmp.Or(failure, err)); err != nil {
				return err
			}
		}
	}
	return nil
}

// listPods returns, by UID, one unfinished pod of each Job, or nil.
func (c *Cluster) listPods(ctx context.Context, namespace string, jobs []change) (map[string]*corev1.Pod, error) {
	const mostInURL = 100
	found := map[string]*corev1.Pod{}
	for _, job := range jobs {
		found[job.uid] = nil
	}
	selector := frameworks.PodSetLabel + "," + frameworks.PodOwnerLabel
	if len(found) <= mostInURL {
		selector += " in (" + strings.Join(slices.Sorted(maps.Keys(found)), ",") + ")"
	}
	ctx, cancel := context.WithTimeout(ctx, confirmTimeout)
	defer cancel()
	pods, err := c.client.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector, FieldSelector: unfinishedPods})
	if err != nil {
		return nil, err
	}
	for i := range pods.Items {
		found[jobOf(&pods.Items[i])] = &pods.Items[i]
	}
	return found, nil
}

// clocks is how far the API server's may be from the log's.
const clocks = 15 * time.Second

// lostStart returns the stamp that a pod carries, if the log may have lost that start. Whoever
// can create pods can forge one, so the pod must be newer than the log's last heartbeat, give
// or take the clocks, and the ClusterQueue one that admits from its namespace.
func (t *Term) lostStart(pod *corev1.Pod) (start frameworks.Stamp) {
	if pod == nil {
		return start
	}
	claimed := frameworks.StartOf(pod)
	t.log.Read(func(s *state.State) {
		lq := s.LocalQueue(pod.Namespace, claimed.LocalQueue)
		if claimed.Started() && lq != nil && lq.Selected && lq.ClusterQueue.Name == claimed.ClusterQueue && pod.CreationTimestamp.Add(clocks).After(s.VouchedAt) {
			start = claimed
		}
	})
	return start
}
