package stores_test

import (
	"errors"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/protobuf/proto"

	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
	"usher.dev/usher/tests/rig"
)

func TestADeletedStreamStopsTheReader(t *testing.T) {
	t.Parallel()
	url := rig.NATS(t)
	r := open(t, url).follow()
	write(t, r.claim(eventlog.Ingest), "a")
	js := operator(t, url)
	must(t, js.DeleteStream(t.Context(), eventlog.Stream))

	r.wantBroken("was deleted", "restart every service")
	if _, err := r.Claim(t.Context(), eventlog.Ingest, nil); !errors.Is(err, eventlog.ErrBroken) {
		t.Errorf("a claim got %v, want ErrBroken", err)
	}
	if _, err := js.Stream(t.Context(), eventlog.Stream); !errors.Is(err, jetstream.ErrStreamNotFound) {
		t.Errorf("got %v, want the stream not to have been created again", err)
	}
}

func TestAStreamThatWasCreatedAgainStopsTheReader(t *testing.T) {
	t.Parallel()
	server := startNATS(t)
	r := open(t, server.url).follow()
	write(t, r.claim(eventlog.Ingest), "a")
	server.stop()
	elsewhere(t, server, func(url string) {
		must(t, operator(t, url).DeleteStream(t.Context(), eventlog.Stream))
		write(t, open(t, url).follow().claim(eventlog.Ingest), "b", "c")
	})
	server.start()

	r.wantBroken("was replaced", "restart every service")
	r.wantSequence(2)
}

func TestARewoundStreamStopsTheReader(t *testing.T) {
	t.Parallel()
	// The reader has read three records, and the backup has one.
	for name, rewritten := range map[string][]string{"shorter": nil, "as long": {"x"}, "longer": {"x", "y", "z"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := startNATS(t)
			r, _ := rewind(t, server)
			if rewritten != nil {
				elsewhere(t, server, func(url string) { write(t, open(t, url).follow().claim(eventlog.Ingest), rewritten...) })
			}
			server.start()

			r.wantBroken("record 3", "rewound", "restart every service")
			r.wantSequence(3)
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
	rig.Eventually(t, "the connection to return", func() error {
		if _, err := r.Claim(t.Context(), eventlog.QueueSync, nil); !errors.Is(err, eventlog.ErrBroken) {
			return errors.Join(errors.New("a claim did not find the rewind"), err)
		}
		return nil
	})

	if err := admission.Append(t.Context(), decision); !errors.Is(err, eventlog.ErrBroken) {
		t.Fatalf("got %v, want ErrBroken", err)
	}
	restarted := open(t, server.url).follow()
	restarted.claim(eventlog.Admission)
	restarted.wantSequence(2)
}

func TestAGapStopsTheReader(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		purge jetstream.StreamPurgeOpt
		read  uint64
	}{
		"at the start":  {jetstream.WithPurgeSequence(2), 0},
		"in the middle": {jetstream.WithPurgeSubject("usher.log.admission"), 1},
		"at the end":    {jetstream.WithPurgeSubject("usher.log.queue-sync.0"), 2},
		"throughout":    {jetstream.WithPurgeSubject("usher.log.>"), 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url := rig.NATS(t)
			writer := open(t, url).follow()
			for _, role := range []eventlog.Role{eventlog.Ingest, eventlog.Admission, eventlog.QueueSync} {
				writer.claim(role)
			}
			must(t, streamOf(t, url).Purge(t.Context(), c.purge))

			r := open(t, url).follow()
			r.wantBroken("the log has a gap")
			r.wantSequence(c.read)
		})
	}
}

func TestAPurgeIsNotTakenForARewind(t *testing.T) {
	t.Parallel()
	url := rig.NATS(t)
	r := open(t, url).follow()
	r.claim(eventlog.Ingest)
	must(t, streamOf(t, url).Purge(t.Context()))
	_, err := r.Claim(t.Context(), eventlog.Ingest, nil)
	wantError(t, err, "record 1 was purged or lost")
}

func TestAnUnreadableRecordStopsTheReader(t *testing.T) {
	t.Parallel()
	newer, err := proto.Marshal(&logv1.Record{Format: state.Format + 1})
	must(t, err)
	for want, record := range map[string][]byte{"upgrade this service": newer, "not an Usher record": []byte("hello")} {
		url := rig.NATS(t)
		r := open(t, url).follow()
		r.claim(eventlog.Ingest)
		_, err := operator(t, url).Publish(t.Context(), "usher.log.admission", record)
		must(t, err)

		// Starting again must not get a reader past it.
		for _, r := range []*replica{r, open(t, url).follow()} {
			r.wantBroken("record 2", want)
			r.wantSequence(1)
		}
	}
}

func TestSomeoneElsesStreamStopsTheReader(t *testing.T) {
	t.Parallel()
	url := rig.NATS(t)
	_, err := operator(t, url).CreateStream(t.Context(), jetstream.StreamConfig{Name: eventlog.Stream})
	must(t, err)
	open(t, url).follow().wantBroken("not created by Usher")
}

// rewind returns a replica that has read three records, and the writer of the first. It leaves the
// server stopped, and restored from a backup that has only that one.
func rewind(t *testing.T, server *natsServer) (*replica, *eventlog.Writer) {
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
