package past

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"usher.dev/usher/cmd/usher/terminal"
	"usher.dev/usher/libs/audit"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// traits are the settings of something that are worth naming. JSON has all the others too.
type traits []string

func (t traits) add(applies bool, format string, args ...any) traits {
	if !applies {
		return t
	}
	return append(t, fmt.Sprintf(format, args...))
}

func (t traits) ranked(weight float64, score *audit.Score) traits {
	return t.add(score != nil, "weight %g, score %s", weight, showScore(score))
}

// String is for the end of a title.
func (t traits) String() string {
	if len(t) == 0 {
		return ""
	}
	return " (" + strings.Join(t, "; ") + ")"
}

func nanos(n int64) string { return terminal.Span(time.Duration(n)) }

var (
	preemptionPolicies = map[logv1.PreemptionPolicy]string{
		logv1.PreemptionPolicy_PREEMPTION_POLICY_LOWER_PRIORITY:                "LowerPriority",
		logv1.PreemptionPolicy_PREEMPTION_POLICY_LOWER_OR_NEWER_EQUAL_PRIORITY: "LowerOrNewerEqualPriority",
		logv1.PreemptionPolicy_PREEMPTION_POLICY_ANY:                           "Any",
	}
	shareStrategies = map[logv1.ShareStrategy]string{
		logv1.ShareStrategy_SHARE_STRATEGY_LESS_THAN_OR_EQUAL_TO_FINAL: "LessThanOrEqualToFinalShare",
		logv1.ShareStrategy_SHARE_STRATEGY_LESS_THAN_INITIAL:           "LessThanInitialShare",
	}
)

func traitsOf(cq audit.ClusterQueue) traits {
	spec, weight := cq.Definition.Message, 1.0
	if spec.Weight != nil {
		weight = *spec.Weight
	}
	within, reclaim := preemptionPolicies[spec.Preemption.GetWithinClusterQueue()], preemptionPolicies[spec.Preemption.GetReclaimWithinCohort()]
	return traits{}.
		add(cq.Inactive != "", "inactive: %s", cq.Inactive).
		add(spec.StrictFifo, "StrictFIFO").add(!spec.StrictFifo, "BestEffortFIFO").
		add(cq.FairSharing, "ordered by past usage").
		add(spec.Cohort != "", "in %s", spec.Cohort).ranked(weight, cq.Score).
		add(within != "", "withinClusterQueue %s", within).
		add(reclaim != "", "reclaimWithinCohort %s", reclaim).
		add(spec.Preemption.GetWhileBorrowing(), "borrowWithinCohort LowerPriority").
		add(spec.MinRuntimeNanos > 0, "min-runtime %s", nanos(spec.MinRuntimeNanos)).
		add(spec.ReserveAfterNanos > 0, "reserve-after %s", nanos(spec.ReserveAfterNanos))
}

func drawPolicy(facts *terminal.Block, policy *logv1.Policy) {
	if policy == nil {
		facts.Fact("Policy", "none, since admission had not yet begun")
		return
	}
	facts.Fact("Scheduler", fmt.Sprintf("version %d%s", policy.SchedulerVersion,
		traits{}.add(policy.TopologyOnQuotaAlone, "topology on quota alone").add(policy.IgnoreUndeclared, "undeclared resources are free")))
	sharing := "off"
	if f := policy.FairSharing; f != nil {
		sharing = fmt.Sprintf("half-life %s, sampling interval %s, resource weights %s",
			nanos(f.HalfLifeNanos), nanos(f.SamplingIntervalNanos), cmp.Or(terminal.Amounts(f.ResourceWeights), "by fraction of quota"))
	}
	facts.Fact("Fair sharing", sharing)
	var strategies []string
	for _, strategy := range policy.ShareStrategies {
		strategies = append(strategies, shareStrategies[strategy])
	}
	facts.Fact("Cohort shares", strings.Join(strategies, ", "))
	if r := policy.PodsReady; r != nil {
		facts.Fact("Pods ready", fmt.Sprint("within ", nanos(r.TimeoutNanos), traits{}.add(r.BlockAdmission, "blockAdmission")))
	}
}
