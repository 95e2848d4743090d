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
	tenants, sharesByUsage := map[string]bool{}, false
	configured := p.settings(d.first.Policy).GetFairSharing() != nil ||
		slices.ContainsFunc(d.changes, func(c change) bool { return c.event.GetTermStarted().GetPolicy().GetFairSharing() != nil })
	for o := range d.definitions {
		if o.GetLocalQueue() != nil {
			tenants[tenant{o.Namespace, o.Name}.String()] = true
		}
		o = p.definition(o)
		sharesByUsage = sharesByUsage || configured && o.GetClusterQueue().GetUsageBased() || o.GetCohort().GetUsageBased()
	}
	for _, name := range slices.Sorted(maps.Keys(p.weights)) {
		if !tenants[name] {
			return fmt.Errorf("there is no tenant %q: there are %s", name, someOf(slices.Sorted(maps.Keys(tenants))))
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
	if !sharesByUsage && (p.halfLife > 0 || len(p.weights)+len(p.resourceWeights) > 0) {
		return errors.New("half-life and weights have no effect while no queue shares by usage: add fair-sharing=on")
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
