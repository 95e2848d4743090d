package kubelet

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"usher.dev/usher/libs/process"
)

// pod is one that is being run.
type pod struct {
	*corev1.Pod
	kubelet *Kubelet
	// dir has a directory for each volume.
	dir       string
	ports     map[string]int
	processes []*process.Process
}

func (k *Kubelet) runPod(ctx context.Context, object *corev1.Pod) {
	api := k.cluster.Client().CoreV1().Pods(k.namespace)
	p := &pod{Pod: object, kubelet: k, dir: filepath.Join(k.dir, string(object.UID)), ports: map[string]int{}}
	err := api.Bind(ctx, &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: p.Name}, Target: corev1.ObjectReference{Kind: "Node", Name: "host"}}, metav1.CreateOptions{})
	if err == nil {
		err = p.live(ctx)
	}
	for _, child := range p.processes {
		if ctx.Err() != nil {
			child.Kill()
		} else {
			err = errors.Join(err, child.Stop())
		}
	}
	// A conflict is a pod that was deleted as it started. One that failed stays, or it would be made again and again.
	if err == nil || apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		_ = p.setStatus(ctx, corev1.PodSucceeded, false)
	} else {
		k.report(ctx, "pod "+p.Name, err)
	}
	for p.isWanted() {
		if !pause(ctx) {
			return
		}
	}
	_ = api.Delete(ctx, p.Name, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(p.UID))})
}

func (p *pod) isWanted() bool {
	live := p.kubelet.pods.Find(string(p.UID))
	return live != nil && live.DeletionTimestamp == nil
}

// live returns once the pod has ended or is to be deleted.
func (p *pod) live(ctx context.Context) error {
	for p.missing() != nil {
		if !pause(ctx) || !p.isWanted() {
			return nil
		}
	}
	if err := p.start(ctx); err != nil {
		return err
	}
	for ready := false; p.isWanted() && pause(ctx); {
		if ended, err := p.ended(); ended || err != nil {
			return err
		}
		if err := p.writeVolumes(); err != nil && !errors.Is(err, errMissing) {
			return err
		}
		if ready || p.probe(ctx, p.Spec.Containers[0].ReadinessProbe) != nil {
			continue
		}
		if err := p.probe(ctx, p.Spec.Containers[0].LivenessProbe); err != nil {
			return fmt.Errorf("it is ready, but fails its liveness probe: %w", err)
		}
		ready = true
		if err := p.setStatus(ctx, corev1.PodRunning, true); err != nil {
			return err
		}
	}
	return nil
}

func (p *pod) start(ctx context.Context) error {
	if err := p.writeVolumes(); err != nil {
		return err
	}
	for _, container := range p.Spec.Containers {
		if err := p.startContainer(ctx, container); err != nil {
			return fmt.Errorf("start container %s: %w", container.Name, err)
		}
	}
	p.kubelet.mu.Lock()
	p.kubelet.ports[p.UID] = p.ports
	p.kubelet.mu.Unlock()
	return p.setStatus(ctx, corev1.PodRunning, false)
}

func (p *pod) ended() (bool, error) {
	done := 0
	for _, child := range p.processes {
		select {
		case <-child.Done():
			if p.Spec.RestartPolicy == corev1.RestartPolicyAlways || !child.Succeeded() {
				return true, child.Err()
			}
			done++
		default:
		}
	}
	return done > 0 && done == len(p.processes), nil
}

var prober = &http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{
	TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, // as a kubelet does
}}

// probe passes all but those that use HTTP.
func (p *pod) probe(ctx context.Context, probe *corev1.Probe) error {
	if probe == nil || probe.HTTPGet == nil {
		return nil
	}
	get := probe.HTTPGet
	url := fmt.Sprintf("%s://127.0.0.1:%d%s", strings.ToLower(string(get.Scheme)), p.ports[get.Port.StrVal], get.Path)
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := prober.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if body, _ := io.ReadAll(response.Body); response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", response.Status, body)
	}
	return nil
}

func (p *pod) setStatus(ctx context.Context, phase corev1.PodPhase, ready bool) error {
	status := map[bool]corev1.ConditionStatus{true: corev1.ConditionTrue, false: corev1.ConditionFalse}[ready]
	patch := fmt.Sprintf(`{"metadata": {"uid": %q}, "status": {"phase": %q, "conditions": [{"type": "Ready", "status": %q, "lastTransitionTime": %q}]}}`,
		p.UID, phase, status, time.Now().UTC().Format(time.RFC3339))
	_, err := p.kubelet.cluster.Client().CoreV1().Pods(p.Namespace).Patch(ctx, p.Name, types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{}, "status")
	return err
}
