package forecast

import (
	"slices"
	"time"

	"usher.dev/usher/libs/state"
)

// Runtime says how long a holder's present run lasts in all, given that it has lasted for ran.
// If it does not know, the run ends only at its time limit, or when it is evicted.
type Runtime func(w *state.Workload, ran time.Duration) (total time.Duration, known bool)

func byLimitsAlone(*state.Workload, time.Duration) (time.Duration, bool) { return 0, false }

// byPastRuntimes guesses, for a workload with no limit that Usher can enforce, the median of
// the past runs that lasted longer than it has: its LocalQueue's, or else its ClusterQueue's.
func byPastRuntimes(w *state.Workload, ran time.Duration) (time.Duration, bool) {
	if w.TimeLimit() > 0 && !w.Gone && !w.Unreachable {
		return 0, false
	}
	for _, past := range [][]time.Duration{w.Reservation.LocalQueue.Runtimes, w.Reservation.ClusterQueue.Runtimes} {
		longer := slices.DeleteFunc(slices.Clone(past), func(runtime time.Duration) bool { return runtime <= ran })
		if slices.Sort(longer); len(longer) > 0 {
			return longer[len(longer)/2], true
		}
	}
	return 0, false
}
