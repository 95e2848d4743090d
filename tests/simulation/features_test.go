package simulation

import (
	"time"

	"usher.dev/usher/libs/scheduler"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// features is what one run uses.
type features struct {
	switches
	jobsPerTeam int
	policy      *logv1.Policy
}

// switches are each off in some runs, so that one feature cannot mask the others.
type switches struct {
	cohorts, redefinitions, preemption, tuning, checks, partial, timeLimits, gangs bool
}

func (w *world) chooseFeatures() {
	w.uses = features{
		switches: switches{
			cohorts: !w.oneIn(5), redefinitions: !w.oneIn(3), preemption: !w.oneIn(5),
			tuning: w.oneIn(3), checks: w.oneIn(4), partial: w.oneIn(3), timeLimits: w.oneIn(4), gangs: w.oneIn(3),
		},
		jobsPerTeam: pick(w, []int{2, 2, 3}),
		policy: &logv1.Policy{
			SchedulerVersion: scheduler.Version,
			FairSharing:      &logv1.FairSharing{HalfLifeNanos: int64(time.Minute), SamplingIntervalNanos: int64(30 * time.Second)},
		},
	}
	if w.oneIn(2) {
		const final, initial = logv1.ShareStrategy_SHARE_STRATEGY_LESS_THAN_OR_EQUAL_TO_FINAL, logv1.ShareStrategy_SHARE_STRATEGY_LESS_THAN_INITIAL
		w.uses.policy.ShareStrategies = pick(w, [][]logv1.ShareStrategy{{final, initial}, {final}, {initial}})
	}
	if w.oneIn(4) {
		w.uses.policy.PodsReady = &logv1.PodsReady{
			TimeoutNanos: int64(readyTimeout), BlockAdmission: w.oneIn(4), RequeueByCreation: w.oneIn(2),
			BackoffBaseSeconds: 1, BackoffMaxSeconds: 1, BackoffLimit: pick(w, []*int32{nil, new(int32(0)), new(int32(1))}),
		}
	}
	w.say("this run uses %+v, with %v", w.uses.switches, w.uses.policy)
}
