package whatif

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"usher.dev/usher/libs/fairshare"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Check finds what the policy names and the demand lacks, and settings that could have no effect.
func (d *Demand) Check(p *Policy) error {
	if err := d.check(p); err != nil {
		return fmt.Errorf("policy %q: %w", p.Name, err)
	}
	return nil
}

func (d *Demand) check(p *Policy) error {
	if p.logged && d.recorded == nil {
		return errors.New("a trace has no policy of its own")
	}
	// queuesOf is by tenant, and fair by ClusterQueue. Each has all that they ever were.
	queuesOf, fair := map[string][]string{}, map[string]bool{}
	sharesByUsage, canReserve := false, false
	configured := p.settings(d.first.Policy).GetFairSharing() != nil ||
		slices.ContainsFunc(d.changes, func(c change) bool { return c.event.GetTermStarted().GetPolicy().GetFairSharing() != nil })
	for o := range d.definitions {
		if o = p.definition(o); o.GetLocalQueue() != nil {
			name := tenant{o.Namespace, o.Name}.String()
			queuesOf[name] = append(queuesOf[name], o.GetLocalQueue().ClusterQueue)
		} else if cq := o.GetClusterQueue(); cq != nil {
			fair[o.Name], canReserve = fair[o.Name] || configured && cq.UsageBased, canReserve || !cq.StrictFifo || cq.Cohort != ""
		}
		sharesByUsage = sharesByUsage || fair[o.Name] || o.GetCohort().GetUsageBased()
	}
	for _, name := range slices.Sorted(maps.Keys(p.weights)) {
		if queuesOf[name] == nil {
			return fmt.Errorf("there is no tenant %q: there are %s", name, someOf(slices.Sorted(maps.Keys(queuesOf))))
		} else if !slices.ContainsFunc(queuesOf[name], func(cq string) bool { return fair[cq] }) {
			return fmt.Errorf("the weight of %s has no effect while its ClusterQueue does not share by usage: add fair-sharing=on", name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(p.resourceWeights)) {
		if resources := d.resources(); !slices.Contains(resources, name) {
			return fmt.Errorf("no queue has quota of %q: there are %s", name, someOf(resources))
		}
	}
	for _, rule := range p.quotas {
		if err := rule.check(d); err != nil {
			return err
		}
	}
	switch resources := d.resources(); {
	case !sharesByUsage && (p.halfLife > 0 || len(p.resourceWeights) > 0):
		return errors.New("half-life and weights have no effect while no queue shares by usage: add fair-sharing=on")
	case len(resources) == 1 && p.resourceWeights[resources[0]] > 0:
		return fmt.Errorf("a resource's weight has no effect while %s is the only one", resources[0])
	case !canReserve && p.reserveAfter != nil && *p.reserveAfter > 0:
		return errors.New("reserve-after has no effect in a StrictFIFO queue with no cohort, where nothing can pass")
	}
	return nil
}

// snapshot returns a copy with the policy's definitions. Its settings are left for a record.
func (p *Policy) snapshot(first *logv1.Snapshot) *logv1.Snapshot {
	snapshot := proto.CloneOf(first)
	for i, o := range snapshot.Objects {
		snapshot.Objects[i] = p.definition(o)
	}
	if p.ignoresLimits {
		for _, w := range snapshot.Workloads {
			w.Object.GetWorkload().MaxExecutionSeconds = 0
		}
	}
	return snapshot
}

func (p *Policy) event(event *logv1.Event) *logv1.Event {
	switch e := event.Kind.(type) {
	case *logv1.Event_Observed:
		return observed(p.definition(e.Observed))
	case *logv1.Event_TermStarted:
		return settingsChanged(p.settings(e.TermStarted.Policy))
	}
	return event
}

func (p *Policy) definition(logged *logv1.Object) *logv1.Object {
	o := proto.CloneOf(logged)
	for _, rule := range p.quotas {
		rule.apply(o)
	}
	if weight, given := p.weights[tenant{o.Namespace, o.Name}.String()]; given && o.GetLocalQueue() != nil {
		o.GetLocalQueue().Weight = weight
	}
	if cq := o.GetClusterQueue(); cq != nil {
		cq.StrictFifo, cq.UsageBased = *cmp.Or(p.strict, &cq.StrictFifo), *cmp.Or(p.fair, &cq.UsageBased)
		if p.reserveAfter != nil {
			cq.ReserveAfterNanos = int64(*p.reserveAfter)
		}
	}
	return o
}

func (p *Policy) settings(logged *logv1.Policy) *logv1.Policy {
	if (p.fair == nil || !*p.fair) && p.halfLife == 0 && len(p.resourceWeights) == 0 {
		return logged
	}
	settings := proto.CloneOf(cmp.Or(logged, &logv1.Policy{}))
	settings.FairSharing = cmp.Or(settings.FairSharing, defaultFairSharing())
	f := settings.FairSharing
	if f.HalfLifeNanos = cmp.Or(int64(p.halfLife), f.HalfLifeNanos); f.ResourceWeights == nil {
		f.ResourceWeights = map[string]float64{}
	}
	maps.Copy(f.ResourceWeights, p.resourceWeights)
	return settings
}

func defaultFairSharing() *logv1.FairSharing {
	return &logv1.FairSharing{HalfLifeNanos: int64(fairshare.DefaultHalfLife), SamplingIntervalNanos: int64(fairshare.DefaultSamplingInterval)}
}
