package queues

import (
	"maps"

	"google.golang.org/protobuf/proto"

	armadapb "usher.dev/usher/proto/armada"
)

// The labels on a queue that say whose it is. They tell other clusters, and a log that was lost.
const (
	clusterLabel   = "usher.dev/cluster"
	namespaceLabel = "usher.dev/namespace"
	uidLabel       = "usher.dev/uid"
)

func isMark(label string) bool {
	return label == clusterLabel || label == namespaceLabel || label == uidLabel
}

func isMarkField(field string) bool {
	return field == labelField(clusterLabel) || field == labelField(namespaceLabel) || field == labelField(uidLabel)
}

// Mark names the resource that owns a queue. The zero value is none.
type Mark struct{ Cluster, Namespace, UID string }

// MarkOf returns the one that a queue carries. The queue may be nil.
func MarkOf(q *armadapb.Queue) Mark {
	labels := q.GetLabels()
	return Mark{labels[clusterLabel], labels[namespaceLabel], labels[uidLabel]}
}

func (m Mark) labels() map[string]string {
	return map[string]string{clusterLabel: m.Cluster, namespaceLabel: m.Namespace, uidLabel: m.UID}
}

// unmarked returns a copy, or nil for nil.
func unmarked(q *armadapb.Queue) *armadapb.Queue {
	q = proto.CloneOf(q)
	maps.DeleteFunc(q.GetLabels(), func(label, _ string) bool { return isMark(label) })
	return q
}
