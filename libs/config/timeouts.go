package config

import (
	"cmp"
	"math"
	"time"
)

const (
	podsReadyKey = "waitForPodsReady"
	gatesKey     = "featureGates"
	disableGate  = "DisableWaitForPodsReady"

	defaultReadyTimeout       = 30 * time.Minute
	defaultBackoffBaseSeconds = 60
	defaultBackoffMaxSeconds  = 3600

	// longestWait keeps a deadline within the years that the log's nanoseconds can name.
	longestWait = 100 * 365 * 24 * time.Hour
)

// PodsReady says how long the pods of a started workload may take to become ready.
type PodsReady struct {
	// Timeout is positive.
	Timeout time.Duration
	// RecoveryTimeout is for pods that were ready once. Zero means no limit.
	RecoveryTimeout time.Duration
	// BlockAdmission admits nothing while an admitted workload is not ready.
	BlockAdmission bool
	// RequeueByCreation lets a workload that timed out keep its place in line.
	RequeueByCreation bool
	// The nth timeout is followed by a wait of base × 2^(n-1), or max if that is less.
	BackoffBaseSeconds, BackoffMaxSeconds int32
	// BackoffLimit is how often a workload is requeued before it is deactivated. Nil means no limit.
	BackoffLimit *int32
}

// Retention says how long Workloads are kept. Nil means for ever.
type Retention struct {
	AfterFinished, AfterDeactivated *time.Duration
}

func defaultPodsReady() *PodsReady {
	return &PodsReady{
		Timeout: defaultReadyTimeout, RecoveryTimeout: defaultReadyTimeout,
		BackoffBaseSeconds: defaultBackoffBaseSeconds, BackoffMaxSeconds: defaultBackoffMaxSeconds,
	}
}

// wait is a duration that is added to a time. A longer one is how people write "never".
var wait scalar[time.Duration] = func(v value) (time.Duration, bool) {
	d, ok := duration(v)
	return min(d, longestWait), ok
}

var wholeNumber scalar[int32] = func(v value) (int32, bool) {
	n, ok := integer(0, math.MaxInt32)(v)
	return int32(n), ok
}

func waitForPodsReady(ready *PodsReady) rule {
	return func(v value) {
		var (
			timeout   time.Duration
			recovery  *time.Duration
			timestamp string
		)
		object(fields{
			"timeout":         wait.into(&timeout),
			"recoveryTimeout": wait.intoOptional(&recovery),
			"blockAdmission":  boolean.into(&ready.BlockAdmission),
			"requeuingStrategy": object(fields{
				"timestamp":          oneOf("Creation", "Eviction").into(&timestamp),
				"backoffLimitCount":  wholeNumber.intoOptional(&ready.BackoffLimit),
				"backoffBaseSeconds": wholeNumber.into(&ready.BackoffBaseSeconds),
				"backoffMaxSeconds":  wholeNumber.into(&ready.BackoffMaxSeconds),
			}),
		})(v)
		if written, set := v.child("timeout"); set && timeout == 0 {
			written.warnf(`zero means the default of %gm; for no timeout write "%s: {%s: true}"`, defaultReadyTimeout.Minutes(), gatesKey, disableGate)
		}
		ready.Timeout = cmp.Or(timeout, defaultReadyTimeout)
		ready.RecoveryTimeout = *cmp.Or(recovery, &ready.Timeout)
		ready.RequeueByCreation = timestamp == "Creation"
	}
}

func featureGates(cfg *Config) rule {
	return mapOf(func(gate value) {
		switch on, _ := boolean(gate); {
		case gate.key != disableGate:
			gate.warnf("ignored: Usher's only feature gate is %s", disableGate)
		case on:
			cfg.PodsReady = nil
		}
	})
}

func warnOfDisabledPodsReady(root value, cfg *Config) {
	if block, set := root.child(podsReadyKey); set && cfg.PodsReady == nil {
		block.warnf("ignored: %s.%s turns it off", gatesKey, disableGate)
	}
}

func retention(keep *Retention) rule {
	return object(fields{"workloads": object(fields{
		"afterFinished":           wait.intoOptional(&keep.AfterFinished),
		"afterDeactivatedByKueue": wait.intoOptional(&keep.AfterDeactivated),
	})})
}
