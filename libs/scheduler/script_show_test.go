package scheduler_test

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"usher.dev/usher/libs/quota"
	"usher.dev/usher/libs/scheduler"
	"usher.dev/usher/libs/state"
)

// line prints each ClusterQueue's pending workloads in order.
func (s *script) line(*args) {
	for cq := range s.state.ClusterQueues() {
		var names []string
		for w := range scheduler.Line(s.state, cq, s.now) {
			name := w.Object.Name
			if w.Priority != 0 {
				name += fmt.Sprintf("(%d)", w.Priority)
			}
			names = append(names, name)
		}
		if len(names) != cq.Pending() {
			s.t.Fatalf("%s counts %d pending, and its line is %v", cq.Name, cq.Pending(), names)
		}
		s.printf("line %s: %s", cq.Name, cmp.Or(strings.Join(names, " "), "empty"))
	}
}

// usage prints what each ClusterQueue has reserved, and for whom.
func (s *script) usage(*args) {
	for cq := range s.state.ClusterQueues() {
		var words []string
		for _, key := range cq.Usage.Keys() {
			words = append(words, describeAmount(key, cq.Usage[key]))
		}
		if cq.Reserving() > 0 {
			words = append(words, "held by")
		}
		for w := range cq.Holders() {
			words = append(words, w.Object.Name)
		}
		s.printf("usage %s: %s", cq.Name, cmp.Or(strings.Join(words, " "), "none"))
	}
}

// shares prints each ClusterQueue's share of its cohort, and what it could still take.
func (s *script) shares(*args) {
	for cq := range s.state.ClusterQueues() {
		usage, words := cq.Tree.Usage(), []string{}
		for _, key := range cq.Nominal.Keys() {
			words = append(words, describeAmount(key, usage.Available(cq.Node, key)))
		}
		s.printf("%s: share %d, available %s", cq.Name, usage.Share(cq.Node).Rounded(), strings.Join(words, " "))
	}
}

// scores [costs] prints each LocalQueue's score and decayed usage, or with costs
// what each resource adds to the score.
func (s *script) scores(a *args) {
	costs := a.has("costs")
	for cq := range s.state.ClusterQueues() {
		for lq := range cq.LocalQueues() {
			account := lq.Account.At(s.now, s.state.Aging)
			var parts []string
			for resource, figure := range account.Consumed() {
				if costs {
					figure = cq.Scale.Cost(resource, figure)
				}
				parts = append(parts, resource+"="+describeFloat(figure))
			}
			s.printf("score %s: %s (%s)", strings.TrimPrefix(lq.Namespace+"/"+lq.Name, defaultNamespace+"/"),
				describeFloat(cq.Scale.Score(&account, lq.Spec.Weight)), cmp.Or(strings.Join(parts, " "), "unused"))
		}
	}
}

// status prints whether each ClusterQueue is active, and what it ignores.
func (s *script) status(*args) {
	for cq := range s.state.ClusterQueues() {
		if cq.Inactive == nil {
			s.printf("%s: active", cq.Name)
		} else {
			s.printf("%s: %s: %s", cq.Name, cq.Inactive.Reason, cq.Inactive.Message)
		}
		for _, sentence := range cq.Ignored() {
			s.printf("  %s", sentence)
		}
	}
}

// frameworks prints the state of each.
func (s *script) frameworks(*args) {
	for _, name := range s.state.Frameworks() {
		f := s.state.Framework(name)
		s.printf("%s", strings.TrimSuffix(name+": "+state.DescribeFrameworkState(f.State)+": "+f.Message, ": "))
	}
}

// deadline prints when ingest is next asked for a heartbeat.
func (s *script) deadline(*args) {
	if at, found := s.state.NextDeadline(); found {
		s.printf("a heartbeat is due in %s", max(0, at.Sub(s.now)))
	} else {
		s.printf("no deadline")
	}
}

// why NAME... prints Explain's answer, or where the workload stands if it has none.
func (s *script) why(a *args) {
	for _, name := range a.names() {
		w := s.state.Workload(s.uids[name])
		if w == nil {
			s.printf("%s: unknown", name)
			continue
		}
		switch cause := scheduler.Explain(s.state, w); {
		case cause != nil:
			s.printf("%s: %s: %s", name, cause.Reason, cause.Message)
		case w.Reservation != nil && w.Stopping():
			s.printf("%s: holds quota while it stops, at epoch %d, evictions %v", name, w.Epoch, w.Evictions)
		case w.Reservation != nil:
			s.printf("%s: holds quota, at epoch %d", name, w.Epoch)
		case w.Waiting():
			s.printf("%s: fits", name)
		default:
			s.printf("%s: finished", name)
		}
	}
}

func describeAmount(key quota.Key, amount int64) string {
	return fmt.Sprintf("%s/%s=%s", key.Flavor, key.Resource, quota.Format(key.Resource, amount))
}

// describeFloat rounds to six decimals, and drops trailing zeros.
func describeFloat(f float64) string {
	return strings.TrimSuffix(strings.TrimRight(strconv.FormatFloat(f, 'f', 6, 64), "0"), ".")
}
