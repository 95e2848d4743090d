package ingest

import (
	"sync"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"

	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/kube"
)

// LimitRangeKey is the LimitRange's namespace.
func LimitRangeKey(r *corev1.LimitRange) string { return r.Namespace }

func (c *Cluster) tariff(namespace string) frameworks.Tariff {
	return frameworks.Tariff{
		Resources:    c.jobRules.settings.Resources,
		Limits:       c.limits.of(namespace),
		RuntimeClass: func(name string) *nodev1.RuntimeClass { return c.RuntimeClasses.Get("", name) },
	}
}

// mergedLimits merges a namespace's LimitRanges once, and not for each of its workloads.
// Only a term hears of changes, so each one begins by forgetting all.
type mergedLimits struct {
	ranges kube.View[*corev1.LimitRange]

	mu          sync.Mutex
	byNamespace map[string]*frameworks.Limits
}

func (m *mergedLimits) of(namespace string) *frameworks.Limits {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.byNamespace[namespace] == nil {
		if ranges := m.ranges.FindAll(namespace); len(ranges) > 0 {
			m.byNamespace[namespace] = frameworks.NewLimits(ranges)
		}
	}
	return m.byNamespace[namespace]
}

func (m *mergedLimits) forget(namespace string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.byNamespace, namespace)
}

func (m *mergedLimits) forgetAll() {
	m.mu.Lock()
	defer m.mu.Unlock()
	clear(m.byNamespace)
}
