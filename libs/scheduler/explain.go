package scheduler

import (
	"fmt"
	"strings"

	"usher.dev/usher/libs/state"
)

// Explain says why a workload holds no quota. It returns nil for one that does,
// has finished, or fits and is about to be admitted. Under StrictFIFO it does not
// look at the line, so it says of any workload that fits that it waits its turn.
//
// Messages leave out amounts that move with every admission: they are written to
// each waiting Workload's status, and rewritten whenever they change.
func Explain(s *state.State, w *state.Workload) *state.Cause {
	if !w.Waiting() {
		return w.Held
	}
	inadmissible := func(format string, args ...any) *state.Cause {
		return &state.Cause{Reason: state.ReasonInadmissible, Message: fmt.Sprintf(format, args...)}
	}
	lq := s.LocalQueue(w.Object.Namespace, w.Fact.Demand.GetQueue())
	cq := lq.ClusterQueue
	switch {
	case lq.Name == "":
		return inadmissible("The workload names no LocalQueue")
	case lq.Spec == nil:
		return inadmissible("LocalQueue %s doesn't exist", lq.Name)
	case lq.Stopped():
		return inadmissible("LocalQueue %s is stopped", lq.Name)
	case cq.Spec == nil:
		return inadmissible("ClusterQueue %s doesn't exist", cq.Name)
	case cq.Inactive != nil:
		return inadmissible("ClusterQueue %s is inactive: %s", cq.Name, cq.Inactive.Message)
	case cq.Spec.NamespaceSelector == nil:
		return pending("ClusterQueue " + cq.Name + " has no namespaceSelector and so admits from no namespace; {} selects them all")
	case !lq.Selected:
		return pending("The workload's namespace doesn't match the namespaceSelector of ClusterQueue " + cq.Name)
	}
	var why obstacles
	if assign(s, cq, cq.Usage, w, &why) == nil {
		return pending(fmt.Sprintf("couldn't assign flavors to pod set %s: %s", why.podSet, strings.Join(why.found, ", ")))
	}
	if cq.Spec.StrictFifo {
		return pending("The workload fits, and waits for those ahead of it because ClusterQueue " + cq.Name + " is StrictFIFO")
	}
	return nil
}

func pending(message string) *state.Cause {
	return &state.Cause{Reason: state.ReasonPending, Message: message}
}
