package stores_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/expect"
	"usher.dev/usher/libs/replay"
	"usher.dev/usher/tests/rig"
)

// scan returns what a scanner gives, with a state as its sequence in brackets.
func scan(t *testing.T, url string, from replay.Point) (string, error) {
	t.Helper()
	var entries []string
	_, err := eventlog.Scanner{Log: open(t, url).Log}.Scan(patiently(t), from, func(e replay.Entry) error {
		if e.State != nil {
			entries = append(entries, fmt.Sprintf("[%d]", e.State.Sequence))
		} else {
			entries = append(entries, fmt.Sprint(e.Sequence))
		}
		return nil
	})
	return strings.Join(entries, " "), err
}

func TestAScanBeginsAtTheSnapshotThatSuitsIt(t *testing.T) {
	t.Parallel()
	leader, w, _ := withSnapshots(t, 3)
	between := time.Now()
	write(t, w, "tail")
	wantScan := func(from replay.Point, want string) {
		t.Helper()
		if got, err := scan(t, leader.url, from); got != want || err != nil {
			t.Errorf("from %v: got %s and %v, want %s", from, got, err, want)
		}
	}
	wantScan(replay.Point{}, "[0] 1 2 [2] 3 [3] 4 [4] 5")
	wantScan(replay.Point{Sequence: 4}, "[3] 4 [4] 5")
	wantScan(replay.Point{Time: between}, "[4] 5")
	rig.Eventually(t, "the log to be trimmed", func() error {
		if must(t, leader.Trim(t.Context(), time.Nanosecond)); streamOf(t, leader.url).CachedInfo().State.FirstSeq != 3 {
			return errors.New("a scan has left a consumer behind")
		}
		return nil
	})
	wantScan(replay.Point{}, "[3] 4 [4] 5")
}

func TestAScanCreatesNoLogAndNamesAGap(t *testing.T) {
	t.Parallel()
	url := rig.NATS(t)
	_, err := scan(t, url, replay.Point{})
	expect.Error(t, err, "has no stream USHER")
	if _, err := operator(t, url).Stream(t.Context(), eventlog.Stream); !errors.Is(err, jetstream.ErrStreamNotFound) {
		t.Errorf("after a scan: %v", err)
	}
	_, err = scan(t, withWrongPassword(t, url), replay.Point{})
	expect.Error(t, err, "not connected to NATS")

	leader := join(t, url)
	w := leader.claim(eventlog.Ingest)
	leader.claim(eventlog.Admission)
	write(t, w, "after")
	must(t, streamOf(t, url).Purge(t.Context(), jetstream.WithPurgeSubject(subjectOf(t, url, eventlog.Admission))))
	got, err := scan(t, url, replay.Point{})
	if damage, ok := errors.AsType[*replay.Damage](err); got != "[0] 1" || !ok || damage.Sequence != 2 {
		t.Errorf("got %s and %v, want damage at record 2", got, err)
	}
}

func TestAFollowingScanOutlastsAnOutageAndNotALoss(t *testing.T) {
	t.Parallel()
	server := startNATS(t)
	leader := join(t, server.url)
	leader.claim(eventlog.Ingest)
	writers, ended := make(chan string, 100), make(chan error, 1)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	scanner := eventlog.Scanner{Log: open(t, server.url).Log, Follow: true}
	go func() {
		_, err := scanner.Scan(ctx, replay.Point{}, func(e replay.Entry) error {
			if e.State == nil {
				writers <- e.Writer
			}
			return nil
		})
		ended <- err
	}()
	first := receive(t, "the first record", writers)
	server.stop()
	server.start()
	leader.claimOnceBack(eventlog.QueueSync(3))
	if second := receive(t, "the second", writers); first != "ingest" || second != "queue-sync.3" {
		t.Errorf("the writers are %s and %s", first, second)
	}
	must(t, operator(t, server.url).DeleteStream(t.Context(), eventlog.Stream))
	expect.Error(t, receive(t, "the scan's end", ended), "stream USHER was")
}
