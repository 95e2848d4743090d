package dashboard

import (
	"time"

	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
)

type systemPage struct {
	*visibilityv1.GetSystemResponse
	Frameworks []*visibilityv1.Framework
}

// HistoryLag is how many records this replica has read that history lacks.
func (p systemPage) HistoryLag() uint64 {
	return p.Log.Sequence - min(p.Log.Sequence, p.History.GetSequence())
}

// HeartbeatAge counts to the present, and not to the log's time.
func (p systemPage) HeartbeatAge() time.Duration {
	return p.Log.Time.AsTime().Sub(p.HeartbeatTime.AsTime()) + age(p.Log)
}

// HeartbeatLate can be true of a young log, which other services write to as well.
func (p systemPage) HeartbeatLate() bool { return p.HeartbeatAge() > staleAfter }

func readSystem(v *visit) (*page, error) {
	frameworks, err := v.api.ListFrameworks(v.Context(), &visibilityv1.ListFrameworksRequest{})
	return &page{template: "system", Title: "System", Section: "system", Body: systemPage{v.system, frameworks.GetItems()}}, err
}
