package stores_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/expect"
	"usher.dev/usher/tests/rig"
)

func TestTheLogCarriesOnAfterNATSRestarts(t *testing.T) {
	t.Parallel()
	server := startNATS(t)
	leader, reader := open(t, server.url).follow(), open(t, server.url).follow()
	interrupted, idle := leader.claim(eventlog.Ingest), leader.claim(eventlog.Admission)
	write(t, interrupted, "before")
	reader.catchUpWith(leader)

	server.stop()
	leader.logged.await(t, "dependency=nats", "lost the connection")
	expect.Error(t, leader.Check(), "NATS")
	failure := interrupted.append(fact("during"))
	expect.Error(t, failure, "not connected to NATS")
	server.start()

	// Wait with another role, so that only its own failure can have spent the writer.
	leader.claimOnceBack(eventlog.QueueSync(0))
	expect.Error(t, interrupted.append(fact("spent")), fmt.Sprint(failure))
	write(t, leader.claim(eventlog.Ingest), "new term")
	write(t, idle, "old term")
	reader.catchUpWith(leader)
	reader.logged.await(t, "a dependency is back", "dependency=nats")
	if reader.knows("during") || reader.knows("spent") {
		t.Error("an append that failed reached the log later")
	}
}

func TestTheLogOpensBeforeNATSIsUp(t *testing.T) {
	t.Parallel()
	server := startNATS(t)
	server.stop()
	leader, reader := open(t, server.url).follow(), open(t, server.url).follow()
	claimed := make(chan error, 1)
	go func() {
		_, err := leader.tryClaim(eventlog.Ingest)
		claimed <- err
	}()
	leader.logged.await(t, "a dependency is down")

	server.start()
	must(t, receive(t, "the claim", claimed))
	leader.wantSequence(1)
	reader.catchUpWith(leader)
}

func TestAMalformedNATSURLIsRefused(t *testing.T) {
	t.Parallel()
	address := rig.Address(t)
	for url, want := range map[string]string{
		"nats://usher:" + secret + "@" + address + "x":     "host or port",
		"nats://usher:" + secret + ",x@" + address:         "host or port",
		"nats://usher:" + secret + "/x@" + address:         "percent-encode",
		"nats://usher:" + secret + "%zz@" + address:        "percent-encode",
		"nats://" + address + "#" + secret + "@" + address: "percent-encode",
		"postgres://usher:" + secret + "@" + address:       "must begin with nats://",
	} {
		service, _ := newService(t)
		log, err := eventlog.Open(eventlog.Config{URL: url}, service)
		if err == nil {
			log.Close()
		}
		expect.Error(t, err, "NATS URL", want)
		wantNoSecret(t, fmt.Sprint(err))
	}
}

func TestAReaderSaysWhyItCannotConnect(t *testing.T) {
	t.Parallel()
	address := rig.Address(t)
	for url, want := range map[string]string{
		"nats://usher:" + secret + "@" + address: address + ": connect: connection refused",
		withWrongPassword(t, rig.NATS(t)):        "Authorization Violation",
	} {
		r := open(t, url).follow()
		r.logged.await(t, "a dependency is down", want)
		wantNoSecret(t, r.logged.String())
		for line := range strings.Lines(r.logged.String()) {
			if !strings.Contains(line, "a dependency is down") {
				t.Errorf("got a line that does not back off: %s", line)
			}
		}
	}
}

// A paused consumer is like one on a replica that has fallen behind for good: alive, and silent.
func TestAReaderLeavesAConsumerThatDeliversNothing(t *testing.T) {
	t.Parallel()
	reader := join(t, rig.NATS(t))
	stream := streamOf(t, reader.url)
	for name := range stream.ConsumerNames(t.Context()).Name() {
		_, err := stream.PauseConsumer(t.Context(), name, time.Now().Add(time.Hour))
		must(t, err)
	}
	leader := join(t, reader.url)
	leader.claim(eventlog.Ingest)
	reader.catchUpWith(leader)
	reader.logged.await(t, "record 1 is in the log, and does not arrive")
}
