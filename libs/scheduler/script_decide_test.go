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
// [shares=(final|initial, ...)] [ignore-undeclared]
// [pods-ready=TIMEOUT [recovery=TIMEOUT] [block] [by-creation] [retries=N]]
//
// It starts a term of the admission service. Fair sharing is on if fair is given.
// The backoff after a timeout starts at one minute, and stops at three.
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
	policy.IgnoreUndeclared = a.has("ignore-undeclared")
	strategies, _ := a.list("shares")
	for _, name := range strategies {
		policy.ShareStrategies = append(policy.ShareStrategies, logv1.ShareStrategy(1+slices.Index([]string{"final", "initial"}, name)))
	}
	if timeout, found := a.value("pods-ready"); found {
		policy.PodsReady = &logv1.PodsReady{
			TimeoutNanos: int64(a.duration(timeout)), BlockAdmission: a.has("block"), RequeueByCreation: a.has("by-creation"),
			BackoffBaseSeconds: 60, BackoffMaxSeconds: 180,
		}
		a.nanos("recovery", &policy.PodsReady.RecoveryTimeoutNanos)
		if limit, found := a.value("retries"); found {
			policy.PodsReady.BackoffLimit = new(a.integer(limit))
		}
	}
	s.startTerm(policy)
}

// resend appends again every fact so far, the newest first.
func (s *script) resend(*args) {
	for _, fact := range slices.Backward(s.facts) {
		s.append(nil, fact.event)
	}
}

// late DURATION appends a heartbeat that was sent that long ago.
func (s *script) late(a *args) {
	now := s.now
	s.wait(-a.duration(a.name()))
	s.now = now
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

// settle decides, with a cluster that carries out each decision, until nothing is left to do.
func (s *script) settle(*args) {
	printed := s.out.Len()
	for passes := 0; ; passes++ {
		if passes > 100 {
			s.t.Fatalf("the scheduler does not come to rest:\n%s", &s.out)
		}
		d := decision{s.state.Basis(), slices.Collect(scheduler.Decide(s.state, s.now, s.settled))}
		s.settled = d.basis.Sequence
		if len(d.events) == 0 {
			if s.out.Len() == printed {
				s.printf("nothing to do")
			}
			return
		}
		for _, event := range s.append(d.basis, d.events...).Decisions {
			if event.GetParked() == nil {
				s.printf("%s", describeDecision(event, false))
			}
		}
		for _, name := range slices.Sorted(maps.Keys(s.uids)) {
			s.obey(name)
		}
	}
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
		line := describeDecision(event, placement)
		if brief && event.GetAdmitted() != nil {
			line = nameOf(event.GetAdmitted().Uid)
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

func describeDecision(event *logv1.Event, placement bool) string {
	switch d := event.Kind.(type) {
	case *logv1.Event_Evicted:
		return fmt.Sprintf("evict %s: %s", nameOf(d.Evicted.Uid), d.Evicted.Reason)
	case *logv1.Event_Cleared:
		line := "start " + nameOf(d.Cleared.Uid)
		for _, update := range d.Cleared.Updates {
			line += fmt.Sprint(" +select:", update.NodeSelector)
		}
		return line
	case *logv1.Event_Unclaimed:
		return nameOf(d.Unclaimed.Uid) + " loses its claim"
	case *logv1.Event_Parked:
		return "park " + d.Parked.ClusterQueue
	case *logv1.Event_Preempted:
		var victims []string
		for _, victim := range d.Preempted.Victims {
			victims = append(victims, fmt.Sprintf("%s (%s)", nameOf(victim.Uid), victim.Reason))
		}
		return nameOf(d.Preempted.Uid) + " preempts " + strings.Join(victims, ", ")
	}
	return describeAdmitted(event.GetAdmitted(), placement)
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
	if admitted.CohortScore != nil {
		words = append(words, "(in the cohort "+describeFloat(*admitted.CohortScore)+")")
	}
	if admitted.AwaitsChecks {
		words = append(words, "(awaits checks)")
	}
	return strings.Join(words, " ")
}
