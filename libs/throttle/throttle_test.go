package throttle

import (
	"testing"
	"time"
)

func TestALoopIsSlowedAndSlowsNobodyElse(t *testing.T) {
	const burst, seconds = 20, 100
	throttle, now := New[string](burst, time.Second), time.Unix(0, 0)
	var allowed int
	for range seconds * 1000 {
		if now = now.Add(time.Millisecond); throttle.Allow("loop", now) {
			allowed++
		}
	}
	if allowed != burst+seconds {
		t.Errorf("it allowed %d in %d seconds, want the burst and one a second", allowed, seconds)
	}
	if !throttle.Allow("other", now) {
		t.Error("another key is throttled too")
	}
	if throttle.ForgetIdle(now.Add(2 * time.Second)); len(throttle.whole) != 1 {
		t.Errorf("it remembers %v, want only the loop", throttle.whole)
	}
}
