package admission

import (
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"usher.dev/usher/libs/state"
)

// counters are the counters and histograms. They belong to the process, so one that has lost
// the lead still shows what it counted.
type counters struct {
	attempts           *prometheus.CounterVec
	attemptTime        *prometheus.HistogramVec
	evictedOnce        *prometheus.CounterVec
	preempted          *prometheus.CounterVec
	byCluster, byLocal *queueCounters

	mu      sync.Mutex
	counted map[state.Name]bool // the queues that have series
}

// queueCounters are those that both kinds of queue have.
type queueCounters struct {
	reserved, admitted, finished, evicted                 *prometheus.CounterVec
	reservedWait, admittedWait, checksWait, readinessWait *prometheus.HistogramVec
}

func counter(name, help string, labels ...string) *prometheus.CounterVec {
	return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help, ConstLabels: asLeader}, labels)
}

func histogram(name, help string, buckets []float64, labels ...string) *prometheus.HistogramVec {
	return prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, ConstLabels: asLeader, Buckets: buckets}, labels)
}

// waitBuckets are Kueue's: 1, 2.5, 5, 10, and doubling from there.
func waitBuckets(count int) []float64 {
	return append([]float64{1}, prometheus.ExponentialBuckets(2.5, 2, count-1)...)
}

var evictionLabels = []string{"priority_class", "reason", "underlying_cause"}

func newCounters() *counters {
	return &counters{
		attempts:    counter("kueue_admission_attempts_total", "Passes over waiting workloads.", "result"),
		attemptTime: histogram("kueue_admission_attempt_duration_seconds", "How long a pass took, with storing its decisions.", prometheus.DefBuckets, "result"),
		evictedOnce: counter("kueue_evicted_workloads_once_total", "Workloads that were evicted, each once for a reason.", slices.Concat(ofClusterQueue, evictionLabels)...),
		preempted:   counter("kueue_preempted_workloads_total", "Evictions that made room for another workload.", "preempting_cluster_queue", "reason"),
		byCluster:   newQueueCounters("kueue_", ofClusterQueue, 16),
		byLocal:     newQueueCounters("kueue_local_queue_", ofLocalQueue, 14),
		counted:     map[state.Name]bool{},
	}
}

func newQueueCounters(prefix string, queue []string, admissionBuckets int) *queueCounters {
	labels, buckets := slices.Concat(queue, []string{"priority_class"}), waitBuckets(14)
	return &queueCounters{
		reserved:      counter(prefix+"quota_reserved_workloads_total", "Times that a workload was given quota.", labels...),
		admitted:      counter(prefix+"admitted_workloads_total", "Times that a workload was allowed to start.", labels...),
		finished:      counter(prefix+"finished_workloads_total", "Workloads that finished.", labels...),
		evicted:       counter(prefix+"evicted_workloads_total", "Times that quota was taken from a workload.", slices.Concat(queue, evictionLabels)...),
		reservedWait:  histogram(prefix+"quota_reserved_wait_time_seconds", "From creation or requeueing until quota.", buckets, labels...),
		admittedWait:  histogram(prefix+"admission_wait_time_seconds", "From creation or requeueing until admission.", waitBuckets(admissionBuckets), labels...),
		checksWait:    histogram(prefix+"admission_checks_wait_time_seconds", "From quota until admission, where checks apply.", buckets, labels...),
		readinessWait: histogram(prefix+"ready_wait_time_seconds", "From creation or requeueing until all pods were ready.", buckets, labels...),
	}
}

func (q *queueCounters) all() []*prometheus.MetricVec {
	return []*prometheus.MetricVec{
		q.reserved.MetricVec, q.admitted.MetricVec, q.finished.MetricVec, q.evicted.MetricVec,
		q.reservedWait.MetricVec, q.admittedWait.MetricVec, q.checksWait.MetricVec, q.readinessWait.MetricVec,
	}
}

func (c *counters) collect(out chan<- prometheus.Metric) {
	own := []*prometheus.MetricVec{c.attempts.MetricVec, c.attemptTime.MetricVec, c.evictedOnce.MetricVec, c.preempted.MetricVec}
	for _, family := range slices.Concat(own, c.byCluster.all(), c.byLocal.all()) {
		family.Collect(out)
	}
}

func (c *counters) countAttempt(admitted bool, took time.Duration) {
	result := "inadmissible"
	if admitted {
		result = "success"
	}
	c.attempts.WithLabelValues(result).Inc()
	c.attemptTime.WithLabelValues(result).Observe(took.Seconds())
}

func (c *counters) countPreemption(cq, reason string) {
	c.preempted.WithLabelValues(cq, reason).Inc()
	c.note(state.Name{Kind: state.KindClusterQueue, Name: cq})
}

// count calls add for a workload's ClusterQueue, and for its LocalQueue if that has series. The
// labels name the queue and the workload's priority class.
func (m *metrics) count(w *state.Workload, cq *state.ClusterQueue, lq *state.LocalQueue, add func(q *queueCounters, labels ...string)) {
	c := m.counters
	add(c.byCluster, cq.Name, w.Class().Name)
	c.note(state.Name{Kind: state.KindClusterQueue, Name: cq.Name})
	if m.covers(lq) {
		add(c.byLocal, lq.Namespace, lq.Name, w.Class().Name)
		c.note(state.Name{Kind: state.KindLocalQueue, Namespace: lq.Namespace, Name: lq.Name})
	}
}

func (c *counters) note(queue state.Name) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.counted[queue] = true
}

// queues returns those that have series and match.
func (c *counters) queues(match func(state.Name) bool) (queues []state.Name) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for queue := range c.counted {
		if match(queue) {
			queues = append(queues, queue)
		}
	}
	return queues
}

func (c *counters) forget(queues []state.Name) {
	for _, queue := range queues {
		c.mu.Lock()
		delete(c.counted, queue)
		c.mu.Unlock()

		families, labels := c.byLocal.all(), prometheus.Labels{"namespace": queue.Namespace, "name": queue.Name}
		if queue.Kind == state.KindClusterQueue {
			families, labels = append(c.byCluster.all(), c.evictedOnce.MetricVec), prometheus.Labels{"cluster_queue": queue.Name}
			c.preempted.DeletePartialMatch(prometheus.Labels{"preempting_cluster_queue": queue.Name})
		}
		for _, family := range families {
			family.DeletePartialMatch(labels)
		}
	}
}
