package state

import (
	"slices"
	"strings"

	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Leaders returns, by role, the last to have begun a term. The list never changes.
func (s *State) Leaders() []*logv1.Leader { return s.leaders }

func (s *State) startTerm(term *logv1.TermStarted) {
	s.leaders = slices.DeleteFunc(slices.Clone(s.leaders), func(l *logv1.Leader) bool { return l.Role == term.Role })
	s.leaders = append(s.leaders, &logv1.Leader{Role: term.Role, Holder: term.Holder, SinceUnixNano: toNanos(s.Time)})
	slices.SortFunc(s.leaders, func(a, b *logv1.Leader) int { return strings.Compare(a.Role, b.Role) })
	if term.Policy != nil {
		s.setPolicy(term.Policy)
	}
}
