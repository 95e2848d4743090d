package stores_test

import (
	"context"
	"errors"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/protobuf/proto"

	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/expect"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
	"usher.dev/usher/tests/rig"
)

func TestALostLogEndsEveryTermAndBeginsAgain(t *testing.T) {
	t.Parallel()
	for cause, lose := range map[string]func(context.Context, jetstream.JetStream, jetstream.Stream) error{
		"stream USHER was": func(ctx context.Context, js jetstream.JetStream, _ jetstream.Stream) error {
			return js.DeleteStream(ctx, eventlog.Stream)
		},
		"purged": func(ctx context.Context, _ jetstream.JetStream, stream jetstream.Stream) error {
			return stream.Purge(ctx)
		},
	} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			url := rig.NATS(t)
			leader, reader := join(t, url), join(t, url)
			err := leader.Lead(patiently(t), nil, []eventlog.Role{eventlog.Ingest}, func(ctx context.Context, term *eventlog.Term) error {
				must(t, term.Append(ctx, eventlog.Ingest, fact("old")))
				leader.snapshot()
				reader.catchUpWith(leader)
				must(t, lose(ctx, operator(t, url), streamOf(t, url)))
				<-ctx.Done()
				return context.Cause(ctx)
			})
			if !errors.Is(err, eventlog.ErrBroken) {
				t.Errorf("the term ended with %v, want ErrBroken", err)
			}
			leader.wantReload(cause)
			reader.wantReload(cause)

			write(t, leader.claimOnceBack(eventlog.Ingest), "new")
			reader.catchUpWith(leader)
			join(t, url).catchUpWith(leader)
			if reader.knows("old") || !reader.knows("new") {
				t.Error("the reader has not left the old history for the new")
			}
		})
	}
}

// Its last record has the same sequence in both logs, so the fence alone would let it through.
func TestAFrozenWriterCannotAppendToTheNextLog(t *testing.T) {
	t.Parallel()
	url := rig.NATS(t)
	frozen := open(t, url)
	following, freeze := context.WithCancel(t.Context())
	go func() { frozen.stopped <- frozen.Follow(following) }()
	stale := frozen.claim(eventlog.Admission)
	freeze()
	must(t, receive(t, "the reader to stop", frozen.stopped))

	must(t, operator(t, url).DeleteStream(t.Context(), eventlog.Stream))
	join(t, url).claim(eventlog.Admission)
	if stale.append(fact("stale")) == nil || streamOf(t, url).CachedInfo().State.LastSeq != 1 {
		t.Error("the append was stored")
	}
}

func TestAReaderFindsThatTheStreamWasCreatedAgain(t *testing.T) {
	t.Parallel()
	server := startNATS(t)
	r := join(t, server.url)
	write(t, r.claim(eventlog.Ingest), "a")
	server.stop()
	elsewhere(t, server, func(url string) {
		must(t, operator(t, url).DeleteStream(t.Context(), eventlog.Stream))
		write(t, join(t, url).claim(eventlog.Ingest), "b", "c")
	})
	server.start()

	r.wantReload("was replaced")
	r.catchUpWith(join(t, server.url))
}

func TestAReaderFindsThatTheStreamWasRewound(t *testing.T) {
	t.Parallel()
	// The reader has read three records, and the backup has one.
	for name, rewritten := range map[string][]string{"shorter": nil, "as long": {"x"}, "longer": {"x", "y", "z"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := startNATS(t)
			r, _ := rewind(t, server)
			if rewritten != nil {
				elsewhere(t, server, func(url string) { write(t, join(t, url).claim(eventlog.Ingest), rewritten...) })
			}
			server.start()

			r.wantReload("record 3", "rewound")
			r.catchUpWith(join(t, server.url))
			if r.knows("lost") {
				t.Error("the reader still has a fact that the log has lost")
			}
		})
	}
}

// The fence does not help here, since the role's own last record survived. A decision whose basis
// was lost would stop every reader for good, restarted or not.
func TestAWriterDoesNotAppendToARewoundStream(t *testing.T) {
	t.Parallel()
	server := startNATS(t)
	r, admission := rewind(t, server)
	var decision eventlog.Batch
	r.Read(func(s *state.State) { decision.Basis = s.Basis() })
	server.start()
	r.wantReload("rewound")

	if err := admission.append(decision); !errors.Is(err, eventlog.ErrBroken) {
		t.Fatalf("got %v, want ErrBroken", err)
	}
	r.claimOnceBack(eventlog.Admission)
	r.wantSequence(2)
}

// No process can tell a restored backup from the log that it left, so none acts on its word alone.
func TestATermWaitsForIngestToVouchAfterIt(t *testing.T) {
	t.Parallel()
	r := join(t, rig.NATS(t))
	var heartbeat eventlog.Batch
	heartbeat.Add(&logv1.Event{Kind: &logv1.Event_Heartbeat{Heartbeat: &logv1.Heartbeat{}}})
	ingest := r.claim(eventlog.Ingest)
	must(t, ingest.append(heartbeat))
	admission := r.claim(eventlog.Admission)
	write(t, ingest, "a")

	impatient, cancel := context.WithCancel(t.Context())
	cancel()
	if admission.AwaitVouched(impatient) == nil {
		t.Error("a heartbeat from before the term counted")
	}
	must(t, ingest.append(heartbeat))
	must(t, admission.AwaitVouched(impatient))
}

func TestAGapIsNeverSkipped(t *testing.T) {
	t.Parallel()
	roles := []eventlog.Role{eventlog.Ingest, eventlog.Admission, eventlog.QueueSync(0)}
	for i, want := range []string{"the records before 2 are gone", "record 2 was purged or lost", "record 3 was purged or lost"} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			url := rig.NATS(t)
			first := join(t, url)
			for _, role := range roles {
				first.claim(role)
			}
			must(t, streamOf(t, url).Purge(t.Context(), jetstream.WithPurgeSubject(subjectOf(t, url, roles[i]))))

			r := open(t, url).follow()
			r.wantStuck(want)
			r.wantSequence(0)

			// It needs no restart once the operator has done as it says.
			must(t, operator(t, url).DeleteStream(t.Context(), eventlog.Stream))
			r.claimOnceBack(eventlog.Ingest)
		})
	}
}

func TestAnUnreadableRecordIsNeverSkipped(t *testing.T) {
	t.Parallel()
	url := rig.NATS(t)
	r := join(t, url)
	r.claim(eventlog.Ingest)
	_, err := operator(t, url).Publish(t.Context(), subjectOf(t, url, eventlog.Admission), []byte("hello"))
	must(t, err)

	r.wantStuck("record 2", "not an Usher record")
	r.wantSequence(1)
	open(t, url).follow().wantStuck("record 2", "not an Usher record")
}

func TestARecordFromANewerUsherStopsTheReader(t *testing.T) {
	t.Parallel()
	newer, err := proto.Marshal(&logv1.Record{Format: state.Format + 1})
	must(t, err)
	url := rig.NATS(t)
	r := join(t, url)
	_, err = operator(t, url).Publish(t.Context(), subjectOf(t, url, eventlog.Admission), newer)
	must(t, err)

	for _, r := range []*replica{r, open(t, url).follow()} {
		expect.Error(t, receive(t, "the reader to stop", r.stopped), "record 1", "upgrade this service")
	}
}

func TestSomeoneElsesStreamIsNotRead(t *testing.T) {
	t.Parallel()
	url := rig.NATS(t)
	_, err := operator(t, url).CreateStream(t.Context(), jetstream.StreamConfig{Name: eventlog.Stream})
	must(t, err)
	open(t, url).follow().wantStuck("not created by Usher")
}

// rewind returns a replica that has read three records, and the writer of the first. It leaves the
// server stopped, and restored from a backup that has only that one.
func rewind(t *testing.T, server *natsServer) (*replica, *writer) {
	t.Helper()
	r := open(t, server.url).follow()
	first := r.claim(eventlog.Admission)
	server.stop()
	backup := server.backUp()
	server.start()
	write(t, r.claimOnceBack(eventlog.Ingest), "lost")
	r.wantSequence(3)
	server.stop()
	server.dir = backup
	return r, first
}

// elsewhere runs a stopped server on another port, so that its clients miss what change does.
func elsewhere(t *testing.T, server *natsServer, change func(url string)) {
	t.Helper()
	server.startOn(portOf(t, "nats://"+rig.Address(t)))
	defer server.stop()
	change(server.running.URL())
}
