package podgroup

import (
	"fmt"
	"testing"
)

// BenchmarkDescribe is what ingest pays for each look at a group.
func BenchmarkDescribe(b *testing.B) {
	for _, size := range []int{1, 1000, MaxPods} {
		s := newScene(b, size)
		for i := range size {
			s.add(fmt.Sprint("pod-", i), "1")
		}
		for _, stage := range []string{"waiting", "running"} {
			b.Run(fmt.Sprint(size, "/", stage), func(b *testing.B) {
				for b.Loop() {
					s.group().Describe()
				}
			})
			if stage == "waiting" {
				s.run()
			}
		}
	}
}
