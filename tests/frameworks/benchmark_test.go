package frameworks

import (
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// BenchmarkFirstStart measures from a CRD being Established until a job, created at that moment, has been started.
func BenchmarkFirstStart(b *testing.B) {
	c := newCluster(b)
	for _, k := range []kind{simulation, jobSet, rayJob} {
		b.Run(k.Kind, func(b *testing.B) {
			m := c.newTeam(b)
			manifest := m.manifest(k, "train")
			var times []time.Duration
			for b.Loop() {
				m.awaitState(b, k.framework(), "not installed")
				m.createCRD(k)
				established := time.Now()
				m.awaitServed(k)
				m.watchForStart(m.apply(manifest))
				times = append(times, time.Since(established))
				m.uninstall(k)
			}
			slices.Sort(times)
			b.ReportMetric(0, "ns/op") // most of that is the API server's work on the CRD
			b.ReportMetric(float64(times[len(times)/2].Milliseconds()), "median-ms")
			b.ReportMetric(float64(times[len(times)-1].Milliseconds()), "max-ms")
		})
	}
}

// watchForStart is awaitStarted without the error that polling would add.
func (m *team) watchForStart(o object) {
	m.t.Helper()
	m.watchUntil(m.api(o), o.Unstructured, func(now *unstructured.Unstructured) bool { return !object{now, o.kind}.suspended() })
}
