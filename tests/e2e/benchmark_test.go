package e2e

import (
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"usher.dev/usher/tests/rig"
	"usher.dev/usher/tools/controlplane"
)

// BenchmarkUnmanagedPods reports the live heap of `usher dev`, which holds all four services, as pods are
// created past its webhook, and after it has listed the cluster afresh. The managed pods at the end
// show that the figure can move.
func BenchmarkUnmanagedPods(b *testing.B) {
	const unmanaged, managed = 20_000, 1000
	plane, config := rig.Cluster(b, controlplane.Options{}), configFile(b, "integrations: {frameworks: "+gatedFrameworks+"}")
	start := func() *rig.Dev { return rig.StartDev(b, plane.Kubeconfig, b.TempDir(), "--config", config) }
	create := func(count int, labels map[string]string) {
		var creators errgroup.Group
		creators.SetLimit(16)
		for range count {
			creators.Go(func() error {
				pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{GenerateName: "pod-", Labels: labels}, Spec: (&team{}).pod().Spec}
				_, err := plane.Client().CoreV1().Pods(metav1.NamespaceDefault).Create(b.Context(), pod, metav1.CreateOptions{})
				return err
			})
		}
		check(b, creators.Wait())
	}
	for b.Loop() {
		dev := start()
		create(100, nil) // so that connections and buffers exist
		b.ReportMetric(liveHeap(b, dev), "before-MiB")
		create(unmanaged, nil)
		b.ReportMetric(liveHeap(b, dev), "unmanaged-MiB")
		check(b, dev.Stop())
		dev = start()
		b.ReportMetric(liveHeap(b, dev), "restarted-MiB")
		create(managed, map[string]string{queueLabel: "main"})
		b.ReportMetric(liveHeap(b, dev), "managed-MiB")
	}
	b.ReportMetric(0, "ns/op")
}

// liveHeap scrapes, which makes garbage, until three collections have ended. The next is due at twice what survived.
func liveHeap(b *testing.B, dev *rig.Dev) float64 {
	b.Helper()
	for first := runtimeMetrics(b, dev)["go_gc_duration_seconds_count"]; ; {
		if now := runtimeMetrics(b, dev); now["go_gc_duration_seconds_count"] >= first+3 {
			return now["go_memstats_next_gc_bytes"] / (1 + now["go_gc_gogc_percent"]/100) / (1 << 20)
		}
	}
}

func runtimeMetrics(b *testing.B, dev *rig.Dev) map[string]float64 {
	b.Helper()
	values := map[string]float64{}
	for line := range strings.Lines(scrape(b, dev.Address)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		values[name], _ = strconv.ParseFloat(value, 64)
	}
	return values
}
