package queuesync

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	logv1 "usher.dev/usher/proto/usher/log/v1"
	"usher.dev/usher/services/queuesync/armadasync"
)

// armadaShards lends the term to Armada's queues, which are placed by their names.
func (t *Term) armadaShards(ctx context.Context, shards []int, names Backlog[string]) armadasync.Shards {
	return armadasync.Shards{
		Log: t.log,
		Own: func(key string) bool { return slices.Contains(shards, shardOf(key)) },
		// It takes the term's context, because a slow Armada may have used up the caller's.
		Append:   func(key string, event *logv1.Event) error { return t.report(ctx, key, event) },
		Schedule: share[string]{names, shards, func(name string) string { return name }}.AddAfter,
		Emit: func(subject corev1.ObjectReference, severity, reason, message string) {
			t.queueEvent(fmt.Sprintf("%s.%x", subject.UID, time.Now().UnixNano()), 0, subject, severity, reason, message)
		},
	}
}
