package frameworks

import (
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// BenchmarkFirstStart creates a job the moment that its CRD is Established, and measures from
// each of those two until the job has been started.
func BenchmarkFirstStart(b *testing.B) {
	c := newCluster(b)
	for _, k := range []kind{simulation, jobSet, rayJob} {
		b.Run(k.Kind, func(b *testing.B) {
			m := c.newTeam(b)
			manifest := m.manifest(k, "train")
			var sinceEstablished, sinceCreated []time.Duration
			for b.Loop() {
				m.awaitState(b, k.framework(), "NotInstalled")
				m.createCRD(k)
				established := time.Now()
				m.awaitServed(k)
				submitted := m.apply(manifest)
				created := time.Now()
				m.watchForStart(submitted)
				sinceEstablished, sinceCreated = append(sinceEstablished, time.Since(established)), append(sinceCreated, time.Since(created))
				m.uninstall(k)
			}
			b.ReportMetric(0, "ns/op") // most of that is the API server's work on the CRD
			reportTimes(b, "established", sinceEstablished)
			reportTimes(b, "created", sinceCreated)
		})
	}
}

func reportTimes(b *testing.B, since string, times []time.Duration) {
	slices.Sort(times)
	b.ReportMetric(float64(times[len(times)/2].Milliseconds()), since+"-median-ms")
	b.ReportMetric(float64(times[len(times)-1].Milliseconds()), since+"-max-ms")
}

// watchForStart is awaitStarted without the error that polling would add.
func (m *team) watchForStart(o object) {
	m.t.Helper()
	m.watchUntil(m.api(o), o.Unstructured, func(now *unstructured.Unstructured) bool { return !object{now, o.kind}.suspended() })
}
