package visibility_test

import (
	"fmt"
	"slices"
	"testing"

	"usher.dev/usher/libs/eventlog/logtest"
	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
	"usher.dev/usher/services/visibility/access"
	"usher.dev/usher/services/visibility/api"
)

// BenchmarkLine asks about 100,000 workloads that 20 teams have in one ClusterQueue, with no network between.
func BenchmarkLine(b *testing.B) {
	log := logtest.New(b)
	log.Observe(logtest.ClusterQueue("main", 100))
	for team := range 20 {
		namespace := fmt.Sprint("team", team)
		log.Observe(logtest.LocalQueue(namespace, "default", "main", 1))
		for jobs := range slices.Chunk(logtest.Jobs(namespace, "job", 5000, 1), 2500) {
			log.Observe(jobs...)
		}
	}
	log.Admit()
	service := api.New(api.Config{Log: log.Log, Gate: access.Open{}})
	service.Open()

	b.Run("FirstPage", func(b *testing.B) {
		for b.Loop() {
			if _, err := service.ListPendingWorkloads(b.Context(), &visibilityv1.ListPendingWorkloadsRequest{ClusterQueue: "main"}); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("ExplainTheLast", func(b *testing.B) {
		for b.Loop() {
			if _, err := service.GetWorkload(b.Context(), &visibilityv1.GetWorkloadRequest{Namespace: "team19", Name: "job5000"}); err != nil {
				b.Fatal(err)
			}
		}
	})
}
