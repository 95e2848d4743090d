package api

import (
	"iter"
	"slices"
	"strings"

	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// selection is a list's filters, and its caller's scope. An empty filter matches all.
type selection struct {
	*view
	clusterQueue, namespace, localQueue string
	kind, resource                      string
}

type workloadFilters interface {
	GetClusterQueue() string
	GetNamespace() string
	GetLocalQueue() string
	GetKind() string
	GetResource() string
}

func (v *view) selectWorkloads(r workloadFilters) (selection, error) {
	s := selection{v, r.GetClusterQueue(), r.GetNamespace(), r.GetLocalQueue(), r.GetKind(), r.GetResource()}
	return s, s.check()
}

// check keeps a mistyped queue from looking like an empty one.
func (s selection) check() (err error) {
	if s.clusterQueue != "" {
		_, err = s.findClusterQueue(s.clusterQueue)
	}
	if s.localQueue != "" && err == nil {
		_, err = s.findLocalQueue(s.namespace, s.localQueue)
	}
	return err
}

// localQueues yields those that match, by namespace and name.
func (s selection) localQueues() iter.Seq[*state.LocalQueue] {
	queues := s.state.LocalQueues()
	if s.clusterQueue != "" {
		queues = s.state.ClusterQueue(s.clusterQueue).LocalQueues()
	}
	return filter(queues, s.hasQueue)
}

func (s selection) hasQueue(lq *state.LocalQueue) bool { return s.hasName(lq.Namespace, lq.Name) }

func (s selection) hasName(namespace, localQueue string) bool {
	return matches(s.namespace, namespace) && matches(s.localQueue, localQueue) && s.scope.Sees(namespace)
}

// picksWorkloads reports whether it has filters that are not about queues.
func (s selection) picksWorkloads() bool { return s.kind+s.resource != "" }

// hasWorkload applies the filters that are not about queues.
func (s selection) hasWorkload(w *state.Workload) bool {
	return (s.kind == "" || strings.EqualFold(s.kind, s.state.KindOfJob(w))) && (s.resource == "" || requests(w, s.resource))
}

func matches(filter, name string) bool { return filter == "" || filter == name }

func requests(w *state.Workload, resource string) bool {
	for i := range w.Fact.Demand.GetPodSets() {
		if slices.ContainsFunc(w.Requests(i), func(r *logv1.Request) bool { return r.Resource == resource && r.Amount > 0 }) {
			return true
		}
	}
	return false
}
