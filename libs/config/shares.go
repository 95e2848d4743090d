package config

import "slices"

// A ShareStrategy says when a workload may preempt one of another ClusterQueue for a fair share.
type ShareStrategy string

// Kueue's strategies.
const (
	LessThanOrEqualToFinalShare ShareStrategy = "LessThanOrEqualToFinalShare"
	LessThanInitialShare        ShareStrategy = "LessThanInitialShare"
)

const cohortSharingKey = "fairSharing"

func cohortSharing(cfg *Config) rule {
	const final, initial = LessThanOrEqualToFinalShare, LessThanInitialShare
	strategy := oneOf(string(initial), string(final))
	return func(v value) {
		problems := len(v.found.problems)
		object(fields{"preemptionStrategies": listOf(func(item value) {
			name, _ := strategy(item)
			cfg.ShareStrategies = append(cfg.ShareStrategies, ShareStrategy(name))
		})})(v)
		switch listed := cfg.ShareStrategies; {
		case len(v.found.problems) > problems:
		case len(listed) == 0:
			v.failf("needs preemptionStrategies, such as [%s, %s]", final, initial)
		case len(listed) > 1 && !slices.Equal(listed, []ShareStrategy{final, initial}):
			list, _ := v.child("preemptionStrategies")
			list.failf("must be one strategy alone, or [%s, %s] in that order", final, initial)
		}
	}
}

func warnOfEmptyCohortSharing(root value) {
	if block, set := root.child(cohortSharingKey); !set && block.node != nil {
		block.warnf("has no value, so it is off; give it preemptionStrategies to turn it on")
	}
}
