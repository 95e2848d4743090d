package stores_test

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/state"
	"usher.dev/usher/tests/rig"
)

// snapshot has the upkeep write one of the state as it is, and returns it.
func snapshot(t testing.TB, log *eventlog.Log, url string) (written *jetstream.ObjectInfo) {
	t.Helper()
	var sequence uint64
	log.Read(func(s *state.State) { sequence = s.Sequence })
	ctx, cancel := context.WithCancel(t.Context())
	var keeping sync.WaitGroup
	defer func() { cancel(); keeping.Wait() }()
	keeping.Go(func() { log.Keep(ctx, eventlog.Upkeep{SnapshotInterval: 20 * time.Millisecond}) })

	js := operator(t, url)
	rig.Eventually(t, "a snapshot", func() error {
		for _, written = range shelved(t, js) {
			if sequenceOf(written) == sequence {
				return nil
			}
		}
		return errors.New("there is none")
	})
	return written
}

func (r *replica) snapshot() *jetstream.ObjectInfo { return snapshot(r.t, r.Log, r.url) }

func shelved(t testing.TB, js jetstream.JetStream) []*jetstream.ObjectInfo {
	t.Helper()
	store, err := js.ObjectStore(t.Context(), eventlog.Bucket)
	if err != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
	defer cancel()
	objects, _ := store.List(ctx) // its callers wait for what they expect
	return objects
}

func sequenceOf(snapshot *jetstream.ObjectInfo) uint64 {
	sequence, _ := strconv.ParseUint(snapshot.Metadata["usher.dev/sequence"], 10, 64)
	return sequence
}

func (r *replica) wantStartAt(sequence uint64) *replica {
	r.t.Helper()
	r.logged.await(r.t, "caught up with the log")
	if want := fmt.Sprintf(" snapshot=%d ", sequence); !strings.Contains(r.logged.String(), want) {
		r.t.Errorf("the reader did not start with%s", want)
	}
	return r
}

// withSnapshots returns the leader of a log that has a snapshot at records 2, 3 and so on.
func withSnapshots(t *testing.T, count int) (*replica, *writer, []*jetstream.ObjectInfo) {
	t.Helper()
	leader := join(t, rig.NATS(t))
	w := leader.claim(eventlog.Ingest)
	var snapshots []*jetstream.ObjectInfo
	for i := range count {
		var bulky eventlog.Batch // so that a snapshot has several chunks
		var noise strings.Builder
		for noise.Len() < 300<<10 {
			noise.WriteString(rand.Text())
		}
		bulky.Add(observed(fmt.Sprint("bulky-", i), map[string]string{"noise": noise.String()}))
		must(t, w.append(bulky))
		snapshots = append(snapshots, leader.snapshot())
	}
	return leader, w, snapshots
}

func bucketOf(t *testing.T, url string) jetstream.Stream {
	t.Helper()
	bucket, err := operator(t, url).Stream(t.Context(), "OBJ_"+eventlog.Bucket)
	must(t, err)
	return bucket
}

func chunksOf(snapshot *jetstream.ObjectInfo) string {
	return "$O." + eventlog.Bucket + ".C." + snapshot.NUID
}

func TestAReaderStartsFromTheNewestSnapshot(t *testing.T) {
	t.Parallel()
	leader, w, _ := withSnapshots(t, 2)
	write(t, w, "tail")
	join(t, leader.url).wantStartAt(3).catchUpWith(leader)
}

func TestADamagedSnapshotIsPassedOver(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string]func(*testing.T, string, *jetstream.ObjectInfo){
		"no chunks": func(t *testing.T, url string, s *jetstream.ObjectInfo) {
			must(t, bucketOf(t, url).Purge(t.Context(), jetstream.WithPurgeSubject(chunksOf(s))))
		},
		"an altered chunk": func(t *testing.T, url string, s *jetstream.ObjectInfo) {
			must(t, bucketOf(t, url).Purge(t.Context(), jetstream.WithPurgeSubject(chunksOf(s)), jetstream.WithPurgeKeep(uint64(s.Chunks-1))))
			_, err := operator(t, url).PublishMsg(t.Context(), &nats.Msg{Subject: chunksOf(s), Data: []byte("garbage")})
			must(t, err)
		},
		"unreadable metadata": func(t *testing.T, url string, s *jetstream.ObjectInfo) {
			_, err := operator(t, url).Publish(t.Context(), "$O."+eventlog.Bucket+".M."+base64.URLEncoding.EncodeToString([]byte(s.Name)), []byte("{"))
			must(t, err)
		},
		"other content": func(t *testing.T, url string, s *jetstream.ObjectInfo) {
			store, err := operator(t, url).ObjectStore(t.Context(), eventlog.Bucket)
			must(t, err)
			_, err = store.Put(t.Context(), s.ObjectMeta, strings.NewReader("garbage"))
			must(t, err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			leader, _, snapshots := withSnapshots(t, 2)
			damage(t, leader.url, snapshots[1])
			r := join(t, leader.url).wantStartAt(2)
			r.logged.await(t, "passing over a snapshot", "unusable")
			r.catchUpWith(leader)

			damage(t, leader.url, snapshots[0])
			join(t, leader.url).wantStartAt(0).catchUpWith(leader)
		})
	}
}

// The bucket was not rewound with the stream, so it holds a future that never came.
func TestASnapshotOfAnotherHistoryIsNotUsed(t *testing.T) {
	t.Parallel()
	old, _, _ := withSnapshots(t, 1)
	must(t, operator(t, old.url).DeleteStream(t.Context(), eventlog.Stream))
	write(t, old.claimOnceBack(eventlog.Ingest), "a", "b")
	join(t, old.url).wantStartAt(0).catchUpWith(old)
}

func TestByDefaultOnlySnapshotsAreDropped(t *testing.T) {
	t.Parallel()
	leader, _, snapshots := withSnapshots(t, 5)
	js := operator(t, leader.url)
	_, err := js.Publish(t.Context(), "$O."+eventlog.Bucket+".C.orphan", []byte("an upload that was cut short"))
	must(t, err)
	must(t, leader.Trim(t.Context(), 0))

	if first := streamOf(t, leader.url).CachedInfo().State.FirstSeq; first != 1 {
		t.Errorf("the log begins at record %d", first)
	}
	if !slices.EqualFunc(shelved(t, js), snapshots[2:], func(a, b *jetstream.ObjectInfo) bool { return a.Name == b.Name }) {
		t.Error("the bucket does not hold just the last three snapshots")
	}
	if subjects := bucketOf(t, leader.url).CachedInfo().State.NumSubjects; subjects != 2*3 {
		t.Errorf("the bucket has %d subjects, so something was left behind", subjects)
	}
}

func (r *replica) wantTrimTo(retention time.Duration, want uint64) {
	r.t.Helper()
	must(r.t, r.Trim(r.t.Context(), retention))
	if first := streamOf(r.t, r.url).CachedInfo().State.FirstSeq; first != want {
		r.t.Fatalf("the log begins at record %d, want %d", first, want)
	}
}

func TestTrimmingSparesWhatIsStillNeeded(t *testing.T) {
	t.Parallel()
	leader, w, _ := withSnapshots(t, 3)
	leader.wantTrimTo(time.Hour, 1)

	archiver, err := streamOf(t, leader.url).CreateConsumer(t.Context(), jetstream.ConsumerConfig{Durable: "archiver"})
	must(t, err)
	for _, want := range []uint64{1, 1, 2, 3, 3} { // the newest snapshot, at 4, keeps one behind it
		leader.wantTrimTo(time.Nanosecond, want)
		if message, err := archiver.Next(jetstream.FetchMaxWait(time.Second)); err == nil {
			must(t, message.DoubleAck(t.Context()))
		}
	}
	write(t, w, "tail")
	join(t, leader.url).wantStartAt(4).catchUpWith(leader)
}

func TestTheLogIsNotTrimmedToADamagedSnapshot(t *testing.T) {
	t.Parallel()
	leader, _, snapshots := withSnapshots(t, 3)
	must(t, bucketOf(t, leader.url).Purge(t.Context(), jetstream.WithPurgeSubject(chunksOf(snapshots[1]))))
	leader.wantTrimTo(time.Nanosecond, 2)
}

// With its last record gone a subject looks unused, which must not let an old term back in.
func TestTrimmingDoesNotLiftTheFence(t *testing.T) {
	t.Parallel()
	r := join(t, rig.NATS(t))
	deposed, idle, ingest := r.claim(eventlog.Admission), r.claim(eventlog.Admission), r.claim(eventlog.Ingest)
	r.snapshot()
	write(t, ingest, "a")
	r.snapshot()
	r.wantTrimTo(time.Nanosecond, 3)

	for _, w := range []*writer{deposed, idle} {
		if err := w.append(fact("stale")); !errors.Is(err, eventlog.ErrFenced) {
			t.Errorf("got %v, want ErrFenced", err)
		}
	}
	write(t, r.claim(eventlog.Admission), "b")
}

func TestAReaderThatWasAwayTooLongStartsFromASnapshot(t *testing.T) {
	t.Parallel()
	server := startNATS(t)
	away := join(t, server.url)
	away.claim(eventlog.Ingest)
	server.stop()
	elsewhere(t, server, func(url string) {
		leader := join(t, url)
		for range 2 {
			leader.claim(eventlog.Admission)
			leader.snapshot()
		}
		leader.wantTrimTo(time.Nanosecond, 2)
	})
	server.start()
	away.wantReload("record 1 was purged")
	away.catchUpWith(join(t, server.url))
}
