package eventlog

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestALaggingReplicaIsNotTakenForDamage(t *testing.T) {
	for lag, damaged := range map[time.Duration]bool{0: false, replicaLag: false, time.Hour: true} {
		synctest.Test(t, func(t *testing.T) {
			written := time.Now()
			err := outlastLag(t.Context(), 3, func() error {
				if time.Since(written) < lag {
					return errDamaged
				}
				return nil
			})
			if (err != nil) != damaged {
				t.Errorf("with a lag of %s: %v", lag, err)
			}
		})
	}
}
