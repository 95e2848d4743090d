package state

import (
	"iter"
	"maps"
	"slices"
	"strings"

	"usher.dev/usher/libs/quota"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Tree is ClusterQueues that share quota: those under one root cohort, or one alone.
type Tree struct {
	*quota.Tree
	// Queues is sorted by name.
	Queues []*ClusterQueue
	// UsageBased says that its borrowers are ordered by their past usage.
	UsageBased bool

	revision uint64 // the latest of its queues'
}

// Usage returns a copy of what its queues hold.
func (t *Tree) Usage() *quota.Usage {
	usage := t.NewUsage()
	for _, cq := range t.Queues {
		usage.Add(cq.Node, cq.Usage)
	}
	return usage
}

// Trees yields the trees that have ClusterQueues, by the name of the first.
func (s *State) Trees() iter.Seq[*Tree] { return slices.Values(s.trees) }

// Cohort returns a cohort's place, whether it is defined or only named. Both results
// are nil if it is neither, or if its ancestors form a cycle.
func (s *State) Cohort(name string) (*Tree, *quota.Node) {
	place := s.cohorts[name]
	return place.tree, place.node
}

// Cohorts returns the names that have a place, in order.
func (s *State) Cohorts() []string { return slices.Sorted(maps.Keys(s.cohorts)) }

type cohortPlace struct {
	tree *Tree
	node *quota.Node
}

func (s *State) cohortSpec(name string) *logv1.Cohort {
	return s.named.get(Name{Kind: KindCohort, Name: name}).GetCohort()
}

// ancestry returns a cohort and its ancestors. If they end in a cycle it returns that
// alone, with its first member again at the end.
func (s *State) ancestry(cohort string) (path []string, cycle bool) {
	place := map[string]int{}
	for ; cohort != ""; cohort = s.cohortSpec(cohort).GetParent() {
		if i, seen := place[cohort]; seen {
			return append(slices.Clip(path[i:]), cohort), true
		}
		place[cohort], path = len(path), append(path, cohort)
	}
	return path, false
}

// whyCohortsFail returns what keeps a cohort's ClusterQueues from admitting, or nil.
func (s *State) whyCohortsFail(cohort string) *Cause {
	path, cycle := s.ancestry(cohort)
	if cycle {
		return &Cause{"CohortCycle", "its cohorts form a cycle: " + strings.Join(path, " → ")}
	}
	for _, name := range path {
		if defect := s.cohortSpec(name).GetDefect(); defect != "" {
			return &Cause{"Invalid", "cohort " + name + " is invalid: " + defect}
		}
	}
	return nil
}

// replant builds every tree anew if a definition has changed. It runs once for a
// record, so that a sync of many queues is not quadratic, and no stale quota can linger.
func (s *State) replant() {
	if !s.uprooted {
		return
	}
	s.uprooted, s.trees, s.cohorts = false, nil, map[string]cohortPlace{}
	f := forest{state: s, cohorts: map[string]map[string]bool{}, queues: map[string][]*ClusterQueue{}}
	for cohort := range s.named[KindCohort] {
		f.add(cohort.name)
	}
	for cq := range s.ClusterQueues() {
		if f.add(cq.Spec.Cohort) {
			f.queues[cq.Spec.Cohort] = append(f.queues[cq.Spec.Cohort], cq)
		} else {
			tree := &Tree{}
			s.plant(tree, leaf(tree, cq))
		}
	}
	for root := range f.cohorts[""] {
		tree := &Tree{UsageBased: s.cohortSpec(root).GetUsageBased()}
		s.plant(tree, f.grow(tree, root))
	}
	slices.SortFunc(s.trees, func(a, b *Tree) int { return byName(a.Queues[0], b.Queues[0]) })
}

func (s *State) plant(tree *Tree, root *quota.Node) {
	tree.Tree = quota.NewTree(root)
	slices.SortFunc(tree.Queues, byName)
	for _, cq := range tree.Queues {
		if cq.Spec.Cohort != "" || cq.revision == s.Sequence {
			s.reviseClusterQueue(cq)
		}
		tree.revision = max(tree.revision, cq.revision)
	}
	if len(tree.Queues) > 0 {
		s.trees = append(s.trees, tree)
	}
}

func byName(a, b *ClusterQueue) int { return strings.Compare(a.Name, b.Name) }

// forest is each cohort's children. Roots are the children of "".
type forest struct {
	state   *State
	cohorts map[string]map[string]bool
	queues  map[string][]*ClusterQueue
}

// add links a cohort to its ancestors, and reports whether they end in a root.
func (f forest) add(cohort string) bool {
	path, cycle := f.state.ancestry(cohort)
	if cycle {
		return false
	}
	for _, name := range path {
		parent := f.state.cohortSpec(name).GetParent()
		if f.cohorts[parent] == nil {
			f.cohorts[parent] = map[string]bool{}
		}
		f.cohorts[parent][name] = true
	}
	return len(path) > 0
}

func (f forest) grow(tree *Tree, cohort string) *quota.Node {
	var children []*quota.Node
	for _, child := range slices.Sorted(maps.Keys(f.cohorts[cohort])) {
		children = append(children, f.grow(tree, child))
	}
	for _, cq := range f.queues[cohort] {
		children = append(children, leaf(tree, cq))
	}
	spec := f.state.cohortSpec(cohort)
	if spec == nil {
		spec = &logv1.Cohort{}
	}
	node := quota.NewNode(cohort, orOne(spec.Weight), spec.ResourceGroups, children...)
	f.state.cohorts[cohort] = cohortPlace{tree, node}
	return node
}

func leaf(tree *Tree, cq *ClusterQueue) *quota.Node {
	cq.Tree, cq.Node = tree, quota.NewNode(cq.Name, orOne(cq.Spec.Weight), cq.Spec.ResourceGroups)
	tree.Queues = append(tree.Queues, cq)
	return cq.Node
}

func orOne(factor *float64) float64 {
	if factor == nil {
		return 1
	}
	return *factor
}
