package eventlog

import "time"

const (
	// spares is how many of the newest snapshots are always kept.
	spares = 3
	// steps is how many snapshots are kept across one retention, each to be the base in
	// its turn. The log holds up to one step more than the retention.
	steps = 8
)

// retainer decides what to drop. A trimmed log begins at a snapshot, its base, since
// records with no state before them could not be replayed. Snapshots come newest first.
type retainer struct {
	now       time.Time
	retention time.Duration
	first     uint64 // the log's first record
	slowest   uint64 // the last record that every reader has had
}

// nextBase returns the snapshot that the log can be trimmed to, if there is one. It is
// never the newest, so that a damaged one has another behind it.
func (r retainer) nextBase(snapshots []snapshot) (snapshot, bool) {
	for i, s := range snapshots {
		if i > 0 && r.retention > 0 && r.now.Sub(s.ModTime) >= r.retention && r.first < s.sequence && s.sequence <= r.slowest {
			return s, true
		}
	}
	return snapshot{}, false
}

func (r retainer) worthKeeping(snapshots []snapshot) (kept []snapshot) {
	// A step's oldest snapshot stands for it, because that choice never changes.
	step := func(i int) time.Time { return snapshots[i].ModTime.Truncate(r.retention / steps) }
	for i, s := range snapshots {
		opensStep := r.retention > 0 && (i == len(snapshots)-1 || !step(i).Equal(step(i+1)))
		if s.sequence >= r.first && (i < spares || opensStep || s.sequence == r.first) {
			kept = append(kept, s)
		}
	}
	return kept
}
