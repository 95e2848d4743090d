package armada

import (
	"fmt"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"usher.dev/usher/libs/armada/queues"
	"usher.dev/usher/libs/expect"
	"usher.dev/usher/tests/rig"
)

// BenchmarkThousandQueues measures from the first of 1,000 resources being created, until the last
// is Ready. It then edits them all in Armada, and measures until they are repaired.
func BenchmarkThousandQueues(b *testing.B) {
	const count = 1000
	c := newCluster(b, "--armada-drift-interval", "1s")
	c.synced(b, "first", "")
	var round int
	var creating, converging, repairing time.Duration
	for b.Loop() {
		round++
		all := make([]resource, count)
		for i := range all {
			all[i] = c.resource(b, "b", fmt.Sprint("queue-", round, "-", i))
		}
		ready := c.watchReady(b, count)
		began := time.Now()
		var clients errgroup.Group
		clients.SetLimit(8)
		for _, r := range all {
			clients.Go(func() error {
				return r.tryApply("priorityFactor: 2, labels: {tier: gold}, permissions: [{subjects: [{kind: Group, name: ml}], verbs: [submit, watch]}]")
			})
		}
		check(b, clients.Wait())
		creating += time.Since(began)
		check(b, <-ready)
		converging += time.Since(began)

		began = time.Now()
		for _, r := range all {
			r.editFactor(9)
		}
		for _, r := range all {
			r.awaitRepair()
		}
		repairing += time.Since(began)
		for _, r := range all[:10] {
			check(b, expect.Is(r.writes(), 2))
		}
		all[count-1].awaitEvent("Repaired") // or the next round would pay for this one's Events
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(creating.Seconds()/float64(round), "created-s")
	b.ReportMetric(converging.Seconds()/float64(round), "ready-s")
	b.ReportMetric(repairing.Seconds()/float64(round), "repaired-s")
}

// watchReady answers once so many more resources of namespace b are Ready.
func (c *cluster) watchReady(b *testing.B, count int) <-chan error {
	api := c.objects.Resource(queues.Resource).Namespace("b")
	list, err := api.List(b.Context(), metav1.ListOptions{Limit: 1})
	check(b, err)
	watch, err := api.Watch(b.Context(), metav1.ListOptions{ResourceVersion: list.GetResourceVersion(), TimeoutSeconds: new(int64(rig.Patience.Seconds()))})
	check(b, err)
	done := make(chan error, 1)
	go func() {
		defer watch.Stop()
		ready := map[string]bool{}
		for event := range watch.ResultChan() {
			if q, err := queues.FromCluster(event.Object.(*unstructured.Unstructured)); err == nil && meta.IsStatusConditionTrue(q.Status.Conditions, "Ready") {
				if ready[q.Name] = true; len(ready) == count {
					break
				}
			}
		}
		done <- expect.Is(len(ready), count)
	}()
	return done
}
