package audit

import (
	"time"

	"usher.dev/usher/libs/state"
)

// Takeover is what Usher's first decisions would do to Kueue's workloads, preemptions aside.
type Takeover struct {
	Time time.Time `json:"time"`
	// Kept counts those that hold quota and would go on holding it.
	Kept  int    `json:"kept"`
	Stops []Stop `json:"stops"`
}

// Stop is a workload that Usher would stop, and why.
type Stop struct {
	Ref
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

// ForeseeTakeover is for a state in which Usher defers to Kueue.
func ForeseeTakeover(s *state.State) Takeover {
	found := Takeover{Time: s.Time, Stops: []Stop{}}
	for w := range s.WorkloadsFrom("", "", "") {
		if cause := w.StopCause; cause != nil {
			found.Stops = append(found.Stops, Stop{refOf(s, w), cause.Reason, cause.Message})
		} else if w.Reservation != nil && w.Stop == nil {
			found.Kept++
		}
	}
	return found
}
