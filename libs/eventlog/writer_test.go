package eventlog

import (
	"testing"
	"time"
)

func TestASlowAnswerIsNotTakenForSkew(t *testing.T) {
	asked := time.Unix(1000, 0)
	for theirs, skewed := range map[int64]bool{-11: true, -9: false, 30: false, 69: false, 71: true} {
		if err := checkSkew(asked, time.Unix(1000+theirs, 0), asked.Add(time.Minute)); (err != nil) != skewed {
			t.Errorf("with NATS at %d s: %v", theirs, err)
		}
	}
}
