package ingest

import (
	"slices"
	"testing"
	"time"
)

func TestAnEditLoopOnALimitRangeIsPacedByItsWorkloads(t *testing.T) {
	const workloads = 1000
	noisy, quiet := scope{namespace: "noisy"}, scope{namespace: "quiet"}
	r, start := newRecounts(), time.Unix(1e9, 0)
	recounted := func(s scope, second int) bool {
		now := start.Add(time.Duration(second) * time.Second)
		due := r.take(now)
		_, isDue := due[s]
		if isDue {
			due[s] = workloads
		}
		r.spend(due, now)
		return isDue
	}
	var granted []int
	for second := range 250 {
		if r.owe(noisy); recounted(noisy, second) {
			granted = append(granted, second)
		}
	}
	if want := []int{0, 1, 2, 3, 4, 100, 200}; !slices.Equal(granted, want) {
		t.Errorf("recounted at seconds %v, want %v", granted, want)
	}
	if r.owe(quiet); !recounted(quiet, 250) {
		t.Error("another namespace had to wait")
	}
	if !recounted(noisy, 300) || recounted(noisy, 1000) {
		t.Error("the last edit must be followed by exactly one recount")
	}
}
