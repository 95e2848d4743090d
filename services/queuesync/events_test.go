package queuesync

import (
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"usher.dev/usher/libs/throttle"
)

// sentEvents counts them by namespace and reason.
type sentEvents map[string]int

func (s sentEvents) Len() int                                  { return 0 }
func (s sentEvents) Add(e *corev1.Event)                       { s[e.Namespace+" "+e.Reason]++ }
func (s sentEvents) AddAfter(e *corev1.Event, _ time.Duration) { s.Add(e) }

func TestOnlyABusyNamespacesRoutineEventsAreLeftOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sent := sentEvents{}
		term := &Term{work: Work{Events: sent}, routineEvents: throttle.New[string](burstRoutine, routineInterval)}
		emit := func(namespace, reason string) {
			term.emit(&metav1.ObjectMeta{Namespace: namespace}, corev1.EventTypeNormal, reason, "")
		}
		for range 100 {
			emit("busy", "Started")
			emit("busy", "Stopped")
		}
		emit("quiet", "Started")
		if sent["busy Started"] != burstRoutine || sent["busy Stopped"] != 100 || sent["quiet Started"] != 1 {
			t.Errorf("it sent %v", sent)
		}
	})
}
