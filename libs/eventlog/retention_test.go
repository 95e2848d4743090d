package eventlog

import (
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// A record's sequence here is its minute, and there is a snapshot every five.
func TestRetentionKeepsItsPromiseWithFewSnapshots(t *testing.T) {
	const day = 24 * 60
	r := retainer{retention: 8 * 24 * time.Hour, first: 1}
	var shelf []snapshot
	for minute := uint64(5); minute <= 30*day; minute += 5 {
		r.now, r.slowest = time.Unix(int64(60*minute), 0), minute
		shelf = slices.Insert(shelf, 0, snapshot{ObjectInfo: &jetstream.ObjectInfo{ModTime: r.now}, sequence: minute})
		if base, found := r.nextBase(shelf); found {
			r.first = base.sequence
		}
		shelf = r.worthKeeping(shelf)

		switch kept := minute - r.first; {
		case r.first > 1 && kept < 8*day, kept > 9*day:
			t.Fatalf("at minute %d the log holds %d minutes, want eight to nine days", minute, kept)
		case r.first > 1 && shelf[len(shelf)-1].sequence != r.first:
			t.Fatalf("at minute %d the log does not begin at a snapshot", minute)
		case len(shelf) > spares+steps+2:
			t.Fatalf("at minute %d there are %d snapshots", minute, len(shelf))
		}
	}

	r.retention = 0
	if shelf = r.worthKeeping(shelf); len(shelf) != spares+1 || shelf[spares].sequence != r.first {
		t.Errorf("with retention turned off again %d snapshots are kept, want the spares and the base", len(shelf))
	}
}
