package config

import "k8s.io/apimachinery/pkg/labels"

// Metrics says which of Kueue's optional series are exported. The zero value is Kueue's default.
type Metrics struct {
	// ClusterQueueResources adds each ClusterQueue's quota and usage.
	ClusterQueueResources bool
	// NoLocalQueues leaves out every LocalQueue's series.
	NoLocalQueues bool
	// LocalQueueSelector picks the LocalQueues that have series. Nil means all.
	LocalQueueSelector labels.Selector
}

func metrics(m *Metrics) rule {
	var str rule = text.check
	return func(v value) {
		localQueues := true
		object(fields{
			"enableClusterQueueResources": boolean.into(&m.ClusterQueueResources),
			"localQueueMetrics":           object(fields{"enable": boolean.into(&localQueues), "localQueueSelector": selector(&m.LocalQueueSelector)}),
			"bindAddress":                 ignored("/metrics is served on --listen", str),
			"customLabels": ignored("Usher's series have no labels from their objects", listOf(object(fields{
				"name": str, "sourceLabelKey": str, "sourceAnnotationKey": str, "trackedValues": listOf(str),
				"sourceKind": oneOf("ClusterQueue", "Cohort", "LocalQueue", "Workload").check,
			}))),
		})(v)
		m.NoLocalQueues = !localQueues
	}
}
