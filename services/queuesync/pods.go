package queuesync

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"usher.dev/usher/libs/kube"
	"usher.dev/usher/libs/podgroup"
	"usher.dev/usher/libs/state"
	"usher.dev/usher/libs/telemetry"
)

// kindPod names a pod that has Kueue's finalizer.
const kindPod state.Kind = "Pod"

// podRun is the key of one pod's start or stop, so that a group's pods are written to side by side.
func podRun(uid, pod string) string { return uid + "/" + pod }

// workloadOfRun returns the UID in a key of either form.
func workloadOfRun(key string) string {
	uid, _, _ := strings.Cut(key, "/")
	return uid
}

func (t *Term) watchPods(ctx context.Context) error {
	if t.Jobs.Pods == nil {
		return nil
	}
	return t.Jobs.Pods.OnChange(ctx, func(pod *corev1.Pod, deleted bool) {
		if deleted {
			return
		}
		if slices.Contains(pod.Finalizers, podgroup.KueueFinalizer) {
			t.work.Queues.Add(state.Name{Kind: kindPod, Namespace: pod.Namespace, Name: pod.Name})
		}
		namespace, group, uid := podgroup.KeyOf(pod).Split()
		t.log.Read(func(s *state.State) {
			w := s.Workload(uid)
			if uid == "" {
				w = s.PodGroup(namespace, group)
			}
			if w != nil { // otherwise its first fact brings us here
				t.work.Runs.Add(podRun(w.Object.Uid, pod.Name))
				t.work.Statuses.AddAfter(keyOf(w), mirrorDelay)
			}
		})
	})
}

func (t *Term) podsOf(p *plan) []*corev1.Pod {
	if t.Jobs.Pods == nil {
		return nil
	}
	return t.Jobs.Pods.FindAll(string(podgroup.KeyOfFact(p.object)))
}

func (p *plan) order() podgroup.Order {
	order := podgroup.Order{UID: p.object.Uid, Fact: p.fact, Epoch: p.epoch}
	if p.starting() {
		order.Admission, order.Updates = p.admission, p.updates
	} else if p.stopping() {
		order.Stop = p.stop
	}
	return order
}

// syncPods takes the next step for the pod in the key, or else finds the pods that are due one.
func (t *Term) syncPods(ctx context.Context, key string, p *plan) error {
	if _, name, isPod := strings.Cut(key, "/"); isPod {
		if pod := t.Jobs.Pods.Get(p.object.Namespace, name); pod != nil {
			return t.stepPod(ctx, pod, p)
		}
		return nil
	}
	order, pods := p.order(), t.podsOf(p)
	slices.SortFunc(pods, func(a, b *corev1.Pod) int { return strings.Compare(a.Name, b.Name) })
	for _, pod := range pods {
		if order.Next(pod) != podgroup.Stay {
			t.work.Runs.Add(podRun(order.UID, pod.Name))
		}
	}
	return nil
}

func (t *Term) stepPod(ctx context.Context, pod *corev1.Pod, p *plan) error {
	switch move := p.order().Next(pod); move {
	case podgroup.Delete, podgroup.Discard:
		return t.deletePod(ctx, pod, move, p)
	case podgroup.Start:
		t.started.Store(p.object.Uid, true)
	}
	client := t.Client.CoreV1().Pods(pod.Namespace)
	return t.takeStep(ctx, p, subject{
		Object: pod, step: podStep(pod, p),
		patch: func(body []byte, subresources []string) error {
			written, err := client.Patch(ctx, pod.Name, types.JSONPatchType, body, metav1.PatchOptions{}, subresources...)
			if err == nil {
				t.Jobs.Pods.AwaitWrite(ctx, written)
			}
			return ignoreNotFound(err)
		},
		reread: func() (*step, error) {
			live, err := client.Get(ctx, pod.Name, metav1.GetOptions{})
			if err != nil {
				return nil, err
			}
			return podStep(live, p), nil
		},
	})
}

func podStep(pod *corev1.Pod, p *plan) *step {
	var s step
	switch order := p.order(); order.Next(pod) {
	case podgroup.Start:
		s = step{action: starts, reason: "Started", message: "Admitted by clusterQueue " + p.admission.ClusterQueue}
		fallthrough
	case podgroup.Adopt:
		s.patch, s.refusal = order.StartPatch(pod)
	case podgroup.Stop:
		s = step{patch: order.StopPatch(pod), subresources: []string{"status"}, action: stops, reason: "Stopped", message: p.stop.Message}
	default:
		return nil
	}
	return &s
}

func (t *Term) deletePod(ctx context.Context, pod *corev1.Pod, move podgroup.Move, p *plan) error {
	ctx, span := t.begin(ctx, deletes, p)
	err := t.Client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, *metav1.NewPreconditionDeleteOptions(string(pod.UID)))
	telemetry.End(span, err)
	switch {
	case isRefusal(err, p):
		t.warn(pod, "FailedToStop", err)
	case err == nil && move == podgroup.Discard && p.fact.PodGroup.Owner != nil:
		t.emit(pod, corev1.EventTypeNormal, "ExcessPodDeleted", "It is not one of the pods that its "+p.fact.PodGroup.Owner.Kind+" now asks for")
	case err == nil && move == podgroup.Discard:
		t.emit(pod, corev1.EventTypeNormal, "ExcessPodDeleted", "Its group already has all the pods that it declared")
	}
	return ignoreNotFound(err)
}

// releasePod takes off the finalizer that Kueue would have, had it stayed.
func (t *Term) releasePod(ctx context.Context, name state.Name) error {
	pod := t.Jobs.Pods.Get(name.Namespace, name.Name)
	if pod == nil {
		return nil
	}
	_, err := patchFinalizers(ctx, t.Client.CoreV1().Pods(pod.Namespace), pod, kube.FinalizerPatch(pod, podgroup.KueueFinalizer, false))
	return ignoreNotFound(err)
}
