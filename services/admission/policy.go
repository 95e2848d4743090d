package admission

import (
	"usher.dev/usher/libs/config"
	"usher.dev/usher/libs/scheduler"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

var shareStrategies = map[config.ShareStrategy]logv1.ShareStrategy{
	config.LessThanOrEqualToFinalShare: logv1.ShareStrategy_SHARE_STRATEGY_LESS_THAN_OR_EQUAL_TO_FINAL,
	config.LessThanInitialShare:        logv1.ShareStrategy_SHARE_STRATEGY_LESS_THAN_INITIAL,
}

// policy is the configuration as a leader's first record carries it to every reader.
func (c Config) policy() *logv1.Policy {
	policy := &logv1.Policy{
		SchedulerVersion:     scheduler.Version,
		TopologyOnQuotaAlone: c.TopologyOnQuotaAlone,
		IgnoreUndeclared:     c.Kueue.Resources.IgnoreUndeclared,
		KeepFinishedNanos:    (*int64)(c.Kueue.Retention.AfterFinished),
		KeepDeactivatedNanos: (*int64)(c.Kueue.Retention.AfterDeactivated),
	}
	if f := c.Kueue.FairSharing; f != nil {
		policy.FairSharing = &logv1.FairSharing{
			HalfLifeNanos: int64(f.HalfLife), SamplingIntervalNanos: int64(f.SamplingInterval), ResourceWeights: f.ResourceWeights,
		}
	}
	for _, strategy := range c.Kueue.ShareStrategies {
		policy.ShareStrategies = append(policy.ShareStrategies, shareStrategies[strategy])
	}
	if r := c.Kueue.PodsReady; r != nil {
		policy.PodsReady = &logv1.PodsReady{
			TimeoutNanos: int64(r.Timeout), RecoveryTimeoutNanos: int64(r.RecoveryTimeout),
			BlockAdmission: r.BlockAdmission, RequeueByCreation: r.RequeueByCreation,
			BackoffBaseSeconds: r.BackoffBaseSeconds, BackoffMaxSeconds: r.BackoffMaxSeconds, BackoffLimit: r.BackoffLimit,
		}
	}
	return policy
}
