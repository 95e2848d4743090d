package scheduler_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"usher.dev/usher/libs/fairshare"
	"usher.dev/usher/libs/quota"
	"usher.dev/usher/libs/scheduler"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// term [fair] [half-life=168h] [sampling=5m] [weights=(RESOURCE=NUMBER, ...)] [topology-on-quota-alone]
//
// It starts a term of the admission service. Fair sharing is on if fair is given.
func (s *script) term(a *args) {
	policy := &logv1.Policy{SchedulerVersion: scheduler.Version, TopologyOnQuotaAlone: a.has("topology-on-quota-alone")}
	if a.has("fair") {
		fair := &logv1.FairSharing{
			HalfLifeNanos: int64(fairshare.DefaultHalfLife), SamplingIntervalNanos: int64(fairshare.DefaultSamplingInterval),
			ResourceWeights: map[string]float64{},
		}
		if text, found := a.value("half-life"); found {
			fair.HalfLifeNanos = int64(a.duration(text))
		}
		if text, found := a.value("sampling"); found {
			fair.SamplingIntervalNanos = int64(a.duration(text))
		}
		weights, _ := a.list("weights")
		for resource, weight := range pairs(weights) {
			fair.ResourceWeights[resource] = a.float(weight)
		}
		policy.FairSharing = fair
	}
	s.startTerm(policy)
}

// resend appends again every fact so far, the newest first.
func (s *script) resend(*args) {
	for _, fact := range slices.Backward(s.facts) {
		s.append(nil, fact.event)
	}
}

// decide [hold=NAME] [brief] [placement] [clock-behind=DURATION]
//
// It runs a pass and appends it, or holds it back for land. With brief it prints
// only names, and with placement also what each start adds to the pods.
func (s *script) decide(a *args) {
	now := s.now
	if skew, found := a.value("clock-behind"); found {
		now = now.Add(-a.duration(skew))
	}
	d := decision{s.state.Basis(), slices.Collect(scheduler.Decide(s.state, now, s.settled))}
	if name, found := a.value("hold"); found {
		s.held[name] = d
		return
	}
	s.settled = d.basis.Sequence
	s.appendDecision(d, a)
}

// land NAME appends a decision that was held back. It can do so more than once.
func (s *script) land(a *args) {
	d, found := s.held[a.name()]
	if !found {
		a.failf("no such decision is held")
	}
	s.appendDecision(d, a)
}

func (s *script) appendDecision(d decision, a *args) {
	brief, placement := a.has("brief"), a.has("placement")
	if len(d.events) == 0 {
		s.printf("nothing to do")
		return
	}
	effective := s.append(d.basis, d.events...).Decisions
	var lines []string
	for _, event := range d.events {
		var line string
		switch admitted, evicted := event.GetAdmitted(), event.GetEvicted(); {
		case evicted != nil:
			line = fmt.Sprintf("evict %s: %s", nameOf(evicted.Uid), evicted.Reason)
		case brief:
			line = nameOf(admitted.Uid)
		default:
			line = describeAdmitted(admitted, placement)
		}
		if !slices.ContainsFunc(effective, func(e *logv1.Event) bool { return proto.Equal(e, event) }) {
			line = "VOID " + line
		}
		lines = append(lines, line)
	}
	if brief {
		s.printf("admit %s", strings.Join(lines, " "))
	} else {
		s.printf("%s", strings.Join(lines, "\n"))
	}
}

func describeAdmitted(admitted *logv1.Admitted, placement bool) string {
	words := []string{"admit " + nameOf(admitted.Uid) + ":"}
	for _, podSet := range admitted.Admission.PodSets {
		if len(admitted.Admission.PodSets) > 1 {
			words = append(words, "["+podSet.Name+"]")
		}
		for _, grant := range podSet.Grants {
			words = append(words, describeAmount(quota.Key{Flavor: grant.Flavor, Resource: grant.Resource}, grant.PerPod*int64(podSet.Count)))
		}
		if placement {
			for _, key := range slices.Sorted(maps.Keys(podSet.NodeSelector)) {
				words = append(words, "+select:"+key+"="+podSet.NodeSelector[key])
			}
			for _, toleration := range podSet.Tolerations {
				words = append(words, "+tolerate:"+toleration.Key)
			}
		}
	}
	if admitted.Priority != 0 {
		words = append(words, fmt.Sprintf("(priority %d)", admitted.Priority))
	}
	if admitted.Score != nil {
		words = append(words, "(score "+describeFloat(*admitted.Score)+")")
	}
	return strings.Join(words, " ")
}
