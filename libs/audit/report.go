package audit

import (
	"slices"
	"time"

	"usher.dev/usher/libs/replay"
)

// Report is the outcome of Verify. After a Difference, its figures are of the records before.
type Report struct {
	Verified bool   `json:"verified"`
	Log      string `json:"log"`
	// After is the record before the first that was checked.
	After uint64 `json:"after"`
	// FromSnapshot says that the state there was taken on trust, and not folded from the log's first record.
	FromSnapshot bool      `json:"fromSnapshot"`
	Records      uint64    `json:"records"`
	FirstTime    time.Time `json:"firstTime,omitzero"`
	LastTime     time.Time `json:"lastTime,omitzero"`

	Decisions  int `json:"decisions"`
	Recomputed int `json:"recomputed"`
	// NotRecomputed has the other decisions, by reason.
	NotRecomputed []*Exception `json:"notRecomputed"`
	// Void decisions were overtaken by facts, and had no effect.
	Void int `json:"void"`
	// Adoptions are reservations that were found in the cluster, and not decided in this log.
	Adoptions int `json:"adoptions"`
	// Snapshots counts the stored ones that were found to equal the fold.
	Snapshots int `json:"snapshots"`
	// Excesses has the first few of ExcessCount times that a fact left usage above quota.
	Excesses    []Excess `json:"excesses"`
	ExcessCount int      `json:"excessCount"`
	// LongestLag is the worst of Lags records.
	LongestLag Lag `json:"longestLag,omitzero"`
	Lags       int `json:"lags"`

	// Digest is that of the last record, if all is well. Confirmed are the expected ones that were met.
	Digest     Seal        `json:"digest,omitzero"`
	Confirmed  []Seal      `json:"confirmed"`
	Difference *Difference `json:"difference,omitempty"`
}

// Exception is decisions that were not recomputed for one reason, and the first and last record of them.
type Exception struct {
	Reason    string `json:"reason"`
	Decisions int    `json:"decisions"`
	First     uint64 `json:"first"`
	Last      uint64 `json:"last"`
}

func (r *Report) except(j judgement, sequence uint64) {
	i := slices.IndexFunc(r.NotRecomputed, func(e *Exception) bool { return e.Reason == j.whyNot })
	if i < 0 {
		i, r.NotRecomputed = len(r.NotRecomputed), append(r.NotRecomputed, &Exception{Reason: j.whyNot, First: sequence})
	}
	r.NotRecomputed[i].Decisions += j.decisions
	r.NotRecomputed[i].Last = sequence
}

// Lag is a record that is dated well before an earlier one. Either its writer was held up,
// or the earlier one was dated ahead, which can change what the scheduler decides.
type Lag struct {
	Sequence uint64  `json:"sequence"`
	Behind   uint64  `json:"behind"`
	By       Seconds `json:"seconds"`
}

// worthNoting is well above the skew that writers allow their clocks.
const worthNoting = time.Minute

func newReport() *Report {
	return &Report{NotRecomputed: []*Exception{}, Excesses: []Excess{}, Confirmed: []Seal{}}
}

// Unreadable is the report on a log that could not even be opened.
func Unreadable(damage *replay.Damage) *Report {
	r := newReport()
	r.Difference = damaged(damage)
	return r
}
