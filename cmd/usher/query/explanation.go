package query

import (
	"fmt"
	"slices"
	"strings"

	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
)

// fact adds a labelled row, unless there is nothing to say.
func (b *block) fact(label, value string) {
	if value != "" {
		b.row(label+":", value)
	}
}

// join leaves out the parts that are empty.
func join(between string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), between)
}

// standing gives the short answer. The explanation and the estimate may be nil.
func (p *page) standing(w *visibilityv1.Workload, e *visibilityv1.Explanation, estimate *visibilityv1.Estimate) {
	facts := p.table("")
	facts.fact("Reason", join(". ", w.Reason, w.Message))
	facts.fact("Start", p.start(estimate))
	if estimate != nil {
		facts.fact("Basis", join(". ", estimate.Basis, estimate.Message))
	}
	if w.PositionInClusterQueue != nil {
		facts.fact("Position", fmt.Sprintf("%s in ClusterQueue %s, %s in LocalQueue %s",
			position(w.PositionInClusterQueue), w.ClusterQueue, position(w.PositionInLocalQueue), w.LocalQueue))
	} else {
		facts.fact("LocalQueue", w.LocalQueue)
		facts.fact("ClusterQueue", w.ClusterQueue)
	}
	facts.fact("Priority", fmt.Sprint(w.Priority))
	if share := e.GetFairShare(); share != nil {
		facts.fact("Fair share", fmt.Sprintf("its LocalQueue scores %s, and ranks %d of %d", number(share.Score), share.Rank, share.Ranked))
	}
	facts.fact("Requests", requests(w.TotalRequests, w.Pods))
	facts.fact("Holds", usage(w.Usage))
	facts.fact("Time limit", timeLimit(w))
	facts.fact("Evictions", amounts(w.Evictions))
	if e != nil && e.CanEverFit != nil {
		facts.fact("Can ever fit", map[bool]string{true: "yes", false: "no"}[*e.CanEverFit])
	}
}

func requests(total map[string]string, pods int32) string {
	if pods == 0 {
		return ""
	}
	return join(" in ", amounts(total), count(pods, "pod"))
}

func (p *page) start(estimate *visibilityv1.Estimate) string {
	switch at := estimate.GetStartTime(); {
	case at == nil:
		return strings.ToLower(estimate.GetBasis())
	case !at.AsTime().After(p.now):
		return "now"
	default:
		return fmt.Sprintf("in about %s, at %s", span(at.AsTime().Sub(p.now)), clock(at))
	}
}

// obstacles gives the long answer.
func (p *page) obstacles(e *visibilityv1.Explanation) {
	if len(e.GetShortfalls()) > 0 {
		table := p.table(join(" of pod set ", "Shortfall", e.PodSet)+":", "FLAVOR", "RESOURCE", "NEEDS", "FREE", "MISSING", "MOST EVER")
		for _, s := range e.Shortfalls {
			table.row(s.Flavor, s.Resource, s.Requested, s.Available, s.Missing, s.Most)
		}
	}
	p.lines("Ruled out:", e.GetExclusions()...)
	p.groups("Ahead of it:", "REQUESTS", e.GetAhead())
	if nearest := e.GetNearestAhead(); len(nearest) > 0 {
		table := p.table("Nearest ahead:", "POSITION", "NAMESPACE", "NAME", "PRIORITY", "WAITED", "REQUESTS")
		for _, w := range nearest {
			table.row(position(w.PositionInClusterQueue), w.Namespace, nameOf(w), w.Priority, p.since(w.Since), amounts(w.TotalRequests))
		}
	}
	p.groups("Holding what it lacks:", "HOLDS", e.GetHolders())
	p.holding("Largest holders:", e.GetLargestHolders())
}

func (p *page) groups(title, amountsHeading string, groups []*visibilityv1.Group) {
	if len(groups) == 0 {
		return
	}
	table := p.table(title, "LOCALQUEUE", "JOBS", amountsHeading, "WHY")
	for _, g := range groups {
		who, why := "(others)", g.Message
		if g.Namespace != "" {
			who = g.Namespace + "/" + g.LocalQueue
		}
		if g.Score != nil {
			why += " (it scores " + number(*g.Score) + " now)"
		}
		table.row(who, g.Workloads, amounts(g.Amounts), why)
	}
}
