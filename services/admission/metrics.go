package admission

import (
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"usher.dev/usher/libs/config"
	"usher.dev/usher/libs/state"
)

// metrics are Kueue's, by name, type, labels and buckets. Only a leader counts, and only the present
// one reports gauges, so a plain sum over replicas is right. A leader that only observes has
// none, since Kueue exports the same series and every sum would double.
type metrics struct {
	settings config.Metrics
	read     func(func(*state.State))
	counters *counters
	// witness is the present term's, or nil.
	witness atomic.Pointer[witness]
}

func newMetrics(settings config.Metrics, read func(func(*state.State))) *metrics {
	return &metrics{settings: settings, read: read, counters: newCounters()}
}

var asLeader = prometheus.Labels{"replica_role": "leader"}

// The labels that name a queue.
var (
	ofClusterQueue = []string{"cluster_queue"}
	ofLocalQueue   = []string{"namespace", "name"}
)

// Describe implements prometheus.Collector. Saying nothing leaves the checks to each scrape.
func (*metrics) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector. It holds up the fold only to copy numbers.
func (m *metrics) Collect(out chan<- prometheus.Metric) {
	m.forgetDeletedQueues()
	var readings readings
	m.read(func(s *state.State) {
		if w := m.witness.Load(); w != nil {
			readings = m.gauges(s, w.finishedByQueue())
		}
	})
	for _, r := range readings {
		out <- prometheus.MustNewConstMetric(r.gauge, prometheus.GaugeValue, r.value, r.labels...)
	}
	m.counters.collect(out)
}

// covers reports whether a LocalQueue has series of its own.
func (m *metrics) covers(lq *state.LocalQueue) bool {
	return lq != nil && lq.Spec != nil && !lq.Spec.WithoutMetrics && !m.settings.NoLocalQueues
}

func (m *metrics) forgetDeletedQueues() {
	var deleted []state.Name
	m.read(func(s *state.State) {
		deleted = m.counters.queues(func(q state.Name) bool {
			if q.Kind == state.KindClusterQueue {
				return s.ClusterQueue(q.Name) == nil
			}
			return !m.covers(s.LocalQueue(q.Namespace, q.Name))
		})
	})
	m.counters.forget(deleted)
}
