package eventlog

import (
	"log/slog"
	"testing"
	"time"

	"usher.dev/usher/libs/host"
	"usher.dev/usher/libs/localnats"
)

func TestLagIsWhatTheFoldHasYetToTake(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	server, err := localnats.Start(t.TempDir(), 0)
	must(err)
	defer func() { must(server.Stop()) }()
	process, err := host.New(slog.New(slog.DiscardHandler))
	must(err)
	log, err := Open(Config{URL: server.URL(), Replicas: 1}, process.Service("test"))
	must(err)
	defer log.Close()
	h, err := log.load(t.Context())
	must(err)

	record, err := new(Batch).Encode("")
	must(err)
	began := time.Now()
	for range 3 {
		_, err := log.js.Publish(t.Context(), Subject(h.identity, Ingest), record)
		must(err)
	}
	for sequence := range uint64(3) {
		if got := log.measureLag(t.Context(), h); got == nil || got.records != 3-sequence || got.oldest <= 0 || got.oldest > time.Since(began) {
			t.Errorf("at record %d, %s after the first: got %+v", sequence, time.Since(began), got)
		}
		must(h.Apply(sequence+1, record))
	}
	if got := log.measureLag(t.Context(), h); got == nil || *got != (lag{}) {
		t.Errorf("at the end: got %+v", got)
	}
	must(server.Stop())
	if got := log.measureLag(t.Context(), h); got != nil {
		t.Errorf("without NATS: got %+v", got)
	}
}
