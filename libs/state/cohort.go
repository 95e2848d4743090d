package state

import "slices"

// cohortCycle returns the cycle that a cohort's ancestors end in, with its first
// member again at the end, or nil if they end in a root.
func (s *State) cohortCycle(cohort string) []string {
	var path []string
	place := map[string]int{}
	for ; cohort != ""; cohort = s.named[Name{Kind: KindCohort, Name: cohort}].GetCohort().GetParent() {
		if i, seen := place[cohort]; seen {
			return append(slices.Clip(path[i:]), cohort)
		}
		place[cohort], path = len(path), append(path, cohort)
	}
	return nil
}
