package queuesync

import (
	"context"
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/podgroup"
	"usher.dev/usher/libs/state"
)

// maxUnsentEvents bounds memory. As everywhere in Kubernetes, Events may be lost.
const maxUnsentEvents = 20_000

// A namespace gets burstRoutine routine Events at once, and after that one every routineInterval.
// Unlimited, they would be more than half of all writes.
const (
	burstRoutine    = 30
	routineInterval = 5 * time.Second
)

// routine has the reasons of the Events that every job earns, and that only repeat its status.
var routine = []string{"CreatedWorkload", "Pending", kueue.WorkloadQuotaReserved, kueue.WorkloadAdmitted, "Started", "FinishedWorkload"}

// emit queues an Event about a job, a pod or a Workload.
func (t *Term) emit(object metav1.Object, severity, reason, message string) {
	if slices.Contains(routine, reason) && !t.routineEvents.Allow(object.GetNamespace(), time.Now()) {
		return
	}
	t.emitAs(uint64(time.Now().UnixNano()), object, severity, reason, message)
}

// warn reports a write that will be tried again. Every try that fails alike gives an
// Event of the same name, of which the API server keeps the first.
func (t *Term) warn(object metav1.Object, reason string, err error) {
	t.emitAs(uint64(crc32.ChecksumIEEE([]byte(reason+err.Error()))), object, corev1.EventTypeWarning, reason, err.Error())
}

func (t *Term) emitAs(id uint64, object metav1.Object, severity, reason, message string) {
	subject := workloadReference(object.GetNamespace(), object.GetName(), object.GetUID())
	switch object := object.(type) {
	case frameworks.Job:
		subject.APIVersion, subject.Kind = object.GroupVersionKind().ToAPIVersionAndKind()
	case *corev1.Pod:
		subject.APIVersion, subject.Kind = "v1", "Pod"
	case *podgroup.View:
		if subject = object.Reference(); subject.UID == "" {
			return
		}
	}
	t.queueEvent(fmt.Sprintf("%s.%x", subject.UID, id), 0, subject, severity, reason, message)
}

func (t *Term) queueEvent(name string, delay time.Duration, subject corev1.ObjectReference, severity, reason, message string) {
	if t.work.Events.Len() >= maxUnsentEvents {
		return
	}
	now := time.Now()
	t.work.Events.AddAfter(&corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: subject.Namespace, Name: name},
		InvolvedObject: subject,
		Type:           severity, Reason: reason, Message: frameworks.Shorten(message),
		Source:         corev1.EventSource{Component: "usher"},
		FirstTimestamp: metav1.NewTime(now), LastTimestamp: metav1.NewTime(now), Count: 1,
	}, delay)
}

// announce emits the Events that a change of a Workload's conditions earns.
func (t *Term) announce(old, written *kueue.Workload, p *plan) {
	for _, c := range written.Status.Conditions {
		was := meta.FindStatusCondition(old.Status.Conditions, c.Type)
		if was != nil && was.Status == c.Status && was.Message == c.Message {
			continue
		}
		switch isTrue := c.Status == metav1.ConditionTrue; {
		case isTrue && (c.Type == kueue.WorkloadQuotaReserved || c.Type == kueue.WorkloadAdmitted):
			t.emit(written, corev1.EventTypeNormal, c.Reason, c.Message)
		case isTrue && c.Type == kueue.WorkloadEvicted:
			if warning, found := stopWarnings[c.Reason]; found {
				t.emit(written, corev1.EventTypeWarning, warning, c.Message)
			}
			t.emit(written, corev1.EventTypeNormal, "EvictedDueTo"+c.Reason, c.Message)
		case isTrue && c.Type == kueue.WorkloadPreempted:
			t.emit(written, corev1.EventTypeNormal, "Preempted", c.Message)
			t.tellPreemptor(written, p)
		case c.Type == kueue.WorkloadQuotaReserved:
			t.emit(written, corev1.EventTypeWarning, "Pending", c.Message)
		}
	}
}

var stopWarnings = map[string]string{
	state.StopRejected:  "AdmissionCheckRejected",
	state.StopOutOfTime: kueue.WorkloadMaximumExecutionTimeExceeded,
}

// tellPreemptor leaves the UID to SendEvent: the Workload of a job that has only just
// come may have yet to be made.
func (t *Term) tellPreemptor(victim *kueue.Workload, p *plan) {
	if p == nil || p.preemptor.UID == "" {
		return
	}
	name := "a Workload of another namespace" // whose names its readers may have no right to
	if victim.Namespace == p.preemptor.Namespace {
		name = "Workload " + victim.Namespace + "/" + victim.Name
	}
	t.queueEvent(fmt.Sprintf("%s.%s.%x", p.preemptor.UID, victim.UID, p.epoch), SweepPeriod,
		workloadReference(p.preemptor.Namespace, p.preemptor.Name, ""), corev1.EventTypeNormal, "PreemptedWorkload",
		fmt.Sprintf("It preempted %s (%s)", name, p.stop.PreemptionReason))
}

func workloadReference(namespace, name string, uid types.UID) corev1.ObjectReference {
	return corev1.ObjectReference{APIVersion: kueue.SchemeGroupVersion.String(), Kind: "Workload", Namespace: namespace, Name: name, UID: uid}
}

// SendEvent tries once: the log, and not Events, is the record of what happened.
func (t *Term) SendEvent(ctx context.Context, e *corev1.Event) error {
	if subject := &e.InvolvedObject; subject.UID == "" {
		if w := t.Workloads.Get(subject.Namespace, subject.Name); w != nil {
			subject.UID = w.UID
		}
	}
	if _, err := t.Client.CoreV1().Events(e.Namespace).Create(ctx, e, metav1.CreateOptions{}); err != nil {
		t.Logger.Debug("dropped an Event", "namespace", e.Namespace, "reason", e.Reason, "error", err)
	}
	return nil
}
