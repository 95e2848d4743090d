package query

import (
	"fmt"
	"slices"
	"strings"

	"usher.dev/usher/cmd/usher/terminal"
	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
)

// join leaves out the parts that are empty.
func join(between string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), between)
}

// standing gives the short answer. The explanation and the estimate may be nil.
func (p *page) standing(w *visibilityv1.Workload, e *visibilityv1.Explanation, estimate *visibilityv1.Estimate) {
	facts := p.Table("")
	facts.Fact("Reason", join(". ", w.Reason, w.Message))
	facts.Fact("Start", p.start(estimate))
	if estimate != nil {
		facts.Fact("Basis", join(". ", estimate.Basis, estimate.Message))
	}
	if w.PositionInClusterQueue != nil {
		facts.Fact("Position", fmt.Sprintf("%s in ClusterQueue %s, %s in LocalQueue %s",
			position(w.PositionInClusterQueue), w.ClusterQueue, position(w.PositionInLocalQueue), w.LocalQueue))
	} else {
		facts.Fact("LocalQueue", w.LocalQueue)
		facts.Fact("ClusterQueue", w.ClusterQueue)
	}
	facts.Fact("Priority", fmt.Sprint(w.Priority))
	if share := e.GetFairShare(); share != nil {
		facts.Fact("Fair share", fmt.Sprintf("its LocalQueue scores %s, and ranks %d of %d", terminal.Number(share.Score), share.Rank, share.Ranked))
	}
	facts.Fact("Requests", requests(w.TotalRequests, w.Pods))
	facts.Fact("Holds", usage(w.Usage))
	facts.Fact("Time limit", timeLimit(w))
	facts.Fact("Evictions", terminal.Amounts(w.Evictions))
	if e != nil && e.CanEverFit != nil {
		facts.Fact("Can ever fit", map[bool]string{true: "yes", false: "no"}[*e.CanEverFit])
	}
}

func requests(total map[string]string, pods int32) string {
	if pods == 0 {
		return ""
	}
	return join(" in ", terminal.Amounts(total), terminal.Count(pods, "pod"))
}

func (p *page) start(estimate *visibilityv1.Estimate) string {
	switch at := estimate.GetStartTime(); {
	case at == nil:
		return strings.ToLower(estimate.GetBasis())
	case !at.AsTime().After(p.now):
		return "now"
	default:
		return fmt.Sprintf("in about %s, at %s", terminal.Span(at.AsTime().Sub(p.now)), clock(at))
	}
}

// obstacles gives the long answer.
func (p *page) obstacles(e *visibilityv1.Explanation) {
	if len(e.GetShortfalls()) > 0 {
		table := p.Table(join(" of pod set ", "Shortfall", e.PodSet)+":", "FLAVOR", "RESOURCE", "NEEDS", "FREE", "MISSING", "MOST EVER")
		for _, s := range e.Shortfalls {
			table.Row(s.Flavor, s.Resource, s.Requested, s.Available, s.Missing, s.Most)
		}
	}
	p.Lines("Ruled out:", e.GetExclusions()...)
	p.groups("Ahead of it:", "REQUESTS", e.GetAhead())
	if nearest := e.GetNearestAhead(); len(nearest) > 0 {
		table := p.Table("Nearest ahead:", "POSITION", "NAMESPACE", "NAME", "PRIORITY", "WAITED", "REQUESTS")
		for _, w := range nearest {
			table.Row(position(w.PositionInClusterQueue), w.Namespace, nameOf(w), w.Priority, p.since(w.Since), terminal.Amounts(w.TotalRequests))
		}
	}
	p.groups("Holding what it lacks:", "HOLDS", e.GetHolders())
	p.holding("Largest holders:", e.GetLargestHolders())
}

func (p *page) groups(title, amountsHeading string, groups []*visibilityv1.Group) {
	if len(groups) == 0 {
		return
	}
	table := p.Table(title, "LOCALQUEUE", "JOBS", amountsHeading, "WHY")
	for _, g := range groups {
		who, why := "(others)", g.Message
		if g.Namespace != "" {
			who = g.Namespace + "/" + g.LocalQueue
		}
		if g.Score != nil {
			why += " (it scores " + terminal.Number(*g.Score) + " now)"
		}
		table.Row(who, g.Workloads, terminal.Amounts(g.Amounts), why)
	}
}
