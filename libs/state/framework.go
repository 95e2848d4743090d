package state

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Framework returns how far Usher can handle the jobs of that framework, or nil if
// ingest has said nothing of it. One that ingest can see and queue-sync cannot write
// to is forbidden.
func (s *State) Framework(name string) *logv1.Framework {
	return effective(s.frameworkFacts(name))
}

// Frameworks returns the names of those that ingest has spoken of, in order.
func (s *State) Frameworks() (names []string) {
	for framework := range s.named[KindFramework] {
		names = append(names, framework.name)
	}
	slices.Sort(names)
	return names
}

// Available reports whether Usher can see, start and stop the jobs of that framework.
// It can unless ingest has spoken of it, which it never does of standalone Workloads.
func (s *State) Available(framework string) bool { return available(s.Framework(framework)) }

// Sees reports whether ingest has said that it can see the jobs of that framework.
func (s *State) Sees(framework string) bool {
	fact, _ := s.frameworkFacts(framework)
	return fact != nil && available(fact)
}

// DescribeFrameworkState returns a state in words, such as "not installed".
func DescribeFrameworkState(state logv1.FrameworkState) string {
	return strings.ToLower(strings.ReplaceAll(strings.TrimPrefix(state.String(), "FRAMEWORK_STATE_"), "_", " "))
}

func (s *State) frameworkFacts(name string) (*logv1.Framework, *logv1.FrameworkAccess) {
	return s.named.get(Name{Kind: KindFramework, Name: name}).GetFramework(), s.named.get(Name{Kind: KindFrameworkAccess, Name: name}).GetFrameworkAccess()
}

func effective(f *logv1.Framework, access *logv1.FrameworkAccess) *logv1.Framework {
	const forbidden = logv1.FrameworkState_FRAMEWORK_STATE_FORBIDDEN
	if f == nil || access.GetProblem() == "" || !available(f) && f.State != forbidden {
		return f
	}
	f = proto.CloneOf(f)
	if f.State == forbidden {
		f.Message += ". " // both at once, or granting one right would only reveal the next
	}
	f.State, f.Message = forbidden, f.Message+access.Problem
	return f
}

func available(f *logv1.Framework) bool {
	return f == nil || f.State == logv1.FrameworkState_FRAMEWORK_STATE_AVAILABLE
}

func whyUnavailable(name string, f *logv1.Framework) *Cause {
	return &Cause{ReasonInadmissible, quoting(fmt.Sprintf("Framework %s is not available (%s)", name, DescribeFrameworkState(f.State)), f.Message)}
}

// redefineFramework follows a change to either of its facts. Old may be nil.
func (s *State) redefineFramework(name Name, old *logv1.Object) {
	fact, access := s.frameworkFacts(name.Name)
	if name.Kind == KindFramework {
		fact = old.GetFramework()
	} else {
		access = old.GetFrameworkAccess()
	}
	before, after := effective(fact, access), s.Framework(name.Name)
	ours := func(w *Workload) bool { return w.Fact.Framework == name.Name }
	switch {
	case available(before) != available(after):
		for _, w := range s.find(ours) {
			s.stir(w)
			s.update(w, func() {})
			s.stir(w)
			if w.Reservation != nil {
				s.free(w) // it is open to preemption again, or a reserve can no longer wait for it
			}
		}
	case !available(after) && *whyUnavailable(name.Name, before) != *whyUnavailable(name.Name, after):
		s.updateAll(func(w *Workload) bool { return ours(w) && w.Held != nil })
	case (before == nil) != (after == nil):
		for _, w := range s.timedOut() { // see awaitsHeartbeat
			if ours(w) {
				s.update(w, func() {})
			}
		}
	}
}

// awaitsHeartbeat reports whether it is too soon to time w out. Heartbeats go on while
// a framework is away, and say nothing of its jobs. Its return is a change to each of
// them, so asking for a heartbeat since the last change lets their fresh facts in first.
func (s *State) awaitsHeartbeat(w *Workload) bool {
	return w.revision > s.Vouched && s.Framework(w.Fact.Framework) != nil
}
