package queuesync

import (
	"context"
	"fmt"
	"hash/crc32"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/frameworks"
)

// maxUnsentEvents bounds memory. As everywhere in Kubernetes, Events may be lost.
const maxUnsentEvents = 20_000

// emit queues an Event about a Job or a Workload.
func (t *Term) emit(object metav1.Object, severity, reason, message string) {
	t.emitAs(uint64(time.Now().UnixNano()), object, severity, reason, message)
}

// warn reports a write that will be tried again. Every try that fails alike gives an
// Event of the same name, of which the API server keeps the first.
func (t *Term) warn(object metav1.Object, reason string, err error) {
	t.emitAs(uint64(crc32.ChecksumIEEE([]byte(reason+err.Error()))), object, corev1.EventTypeWarning, reason, err.Error())
}

func (t *Term) emitAs(id uint64, object metav1.Object, severity, reason, message string) {
	if t.work.Events.Len() >= maxUnsentEvents {
		return
	}
	subject := corev1.ObjectReference{
		APIVersion: kueue.SchemeGroupVersion.String(), Kind: "Workload", Namespace: object.GetNamespace(), Name: object.GetName(), UID: object.GetUID(),
	}
	if _, isJob := object.(*batchv1.Job); isJob {
		subject.APIVersion, subject.Kind = batchv1.SchemeGroupVersion.String(), "Job"
	}
	now := time.Now()
	t.work.Events.Add(&corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: subject.Namespace, Name: fmt.Sprintf("%s.%x", subject.UID, id)},
		InvolvedObject: subject,
		Type:           severity, Reason: reason, Message: frameworks.Shorten(message),
		Source:         corev1.EventSource{Component: "usher"},
		FirstTimestamp: metav1.NewTime(now), LastTimestamp: metav1.NewTime(now), Count: 1,
	})
}

// SendEvent tries once: the log, and not Events, is the record of what happened.
func (t *Term) SendEvent(ctx context.Context, e *corev1.Event) error {
	if _, err := t.Client.CoreV1().Events(e.Namespace).Create(ctx, e, metav1.CreateOptions{}); err != nil {
		t.Logger.Debug("dropped an Event", "namespace", e.Namespace, "reason", e.Reason, "error", err)
	}
	return nil
}
