package armadasync

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"usher.dev/usher/libs/armada/queues"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// announce tells of a change that has been logged.
func (t *Term) announce(s queues.Situation, change *logv1.ArmadaChange) {
	kind, summary := queues.KindName(change.Kind), queues.Summarize(change)
	severity, say := corev1.EventTypeNormal, t.logger.Info
	switch change.Kind {
	case queues.Drifted:
		severity, say = corev1.EventTypeWarning, t.logger.Warn
		t.metrics.drifts.Add(context.Background(), 1)
	case queues.Repaired:
		t.metrics.repairs.Add(context.Background(), 1)
	}
	say("an Armada queue changed", "queue", s.Name, "namespace", change.Namespace, "change", kind, "summary", summary)
	// The resource's own arrival and departure say as much, and the API server's writes are scarce.
	if change.Kind == queues.Created || change.Kind == queues.Deleted {
		return
	}
	for _, resource := range s.Resources {
		if resource.Namespace == change.Namespace {
			t.shards.Emit(referenceTo(resource), severity, kind, summary)
		}
	}
}

func referenceTo(resource *logv1.Object) corev1.ObjectReference {
	return corev1.ObjectReference{
		APIVersion: queues.Resource.GroupVersion().String(), Kind: queues.Kind,
		Namespace: resource.Namespace, Name: resource.Name, UID: types.UID(resource.Uid),
	}
}
