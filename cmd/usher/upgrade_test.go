package main

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/eventlog/logtest"
	"usher.dev/usher/libs/version"
)

func TestAWriterWaitsForOlderReaders(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	log := logtest.New(t)
	if signed, err := eventlog.ReaderVersions(t.Context(), log.Config, "writer"); len(signed) != 1 || signed[0] != version.String() {
		t.Fatalf("the log's one reader has the versions %q (%v)", signed, err)
	}
	conn, err := nats.Connect(log.Config.URL)
	check(err)
	defer conn.Close()
	js, err := jetstream.New(conn)
	check(err)
	for service, release := range map[string]string{"visibility": "v1.9.0", "admission": "v1.0.0"} {
		_, err = js.CreateConsumer(t.Context(), eventlog.Stream, jetstream.ConsumerConfig{
			Durable: service, Metadata: map[string]string{"usher.dev/service": service, "usher.dev/version": release},
		})
		check(err)
	}

	down := eventlog.Config{URL: strings.Replace(log.Config.URL, "@", "wrong@", 1)}
	for own, config := range map[string]eventlog.Config{"v1.9.0": log.Config, "v1.2.0": log.Config, version.Unknown: log.Config, "v2.0.0": down} {
		process := logtest.NewHost(t)
		if yieldToReaders(t.Context(), config, own, process.Service("upgrade")) != nil || len(process.Waits()) > 0 {
			t.Errorf("%s waits", own)
		}
	}

	process, config := logtest.NewHost(t), log.Config
	config.Hold = yieldToReaders(t.Context(), config, "v1.10.0", process.Service("upgrade"))
	writer, err := eventlog.Open(config, logtest.NewHost(t).Service("ingest"))
	check(err)
	defer writer.Close()
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	logtest.Background(t, writer.Follow)
	check(writer.AwaitCaughtUp(ctx))
	if waits := process.Waits(); writer.Check() == nil || len(waits) != 1 || !strings.Contains(waits[0], "v1.9.0") {
		t.Fatalf("it waits for %q, and cannot lead because of %v", waits, writer.Check())
	}
	check(js.DeleteConsumer(ctx, eventlog.Stream, "visibility"))
	for writer.Check() != nil || len(process.Waits()) > 0 {
		check(ctx.Err())
		time.Sleep(10 * time.Millisecond)
	}
}
