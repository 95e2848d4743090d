package faults

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"usher.dev/usher/tests/rig"
)

// archive is an auditor who exports the log after each fault, so as to verify all of it although it
// is trimmed every few seconds. A durable consumer keeps what is not yet exported.
type archive struct {
	t    testing.TB
	nats *natsCluster
	dir  string

	// chain is the exports since the log was last lost.
	chain      []string
	exports    int
	digest     string
	recomputed int
}

func (a *archive) extend() {
	a.t.Helper()
	a.exports++
	file := filepath.Join(a.dir, fmt.Sprintf("log-%03d.usher", a.exports))
	args := []string{"log", "export", "--nats-url", a.nats.url, "--out", file}
	if len(a.chain) == 0 {
		a.hold(1)
	} else {
		args = append(args, "--after", a.chain[len(a.chain)-1])
	}
	var wrote struct {
		After, Records uint64
		Digest         string
	}
	rig.Eventually(a.t, "an export", func() error { return a.usher(&wrote, args...) }) // NATS may be electing
	a.chain, a.digest = append(a.chain, file), wrote.Digest
	a.hold(wrote.After + wrote.Records + 1)
}

// hold keeps the records from that one on, and lets go of those before.
func (a *archive) hold(from uint64) {
	a.t.Helper()
	name := fmt.Sprint("archive-", a.exports, "-", from)
	a.nats.withLog("the log to be held", func(_ jetstream.JetStream, stream jetstream.Stream) error {
		_, err := stream.CreateConsumer(a.t.Context(), jetstream.ConsumerConfig{Durable: name, DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: from})
		for other := range stream.ConsumerNames(a.t.Context()).Name() {
			if err == nil && other != name && strings.HasPrefix(other, "archive-") {
				err = stream.DeleteConsumer(a.t.Context(), other)
			}
		}
		return err
	})
}

// verify checks the chain up to the present, and ends it.
func (a *archive) verify() {
	a.t.Helper()
	a.extend()
	var report struct{ Records, Decisions, Recomputed int }
	check(a.t, a.usher(&report, append([]string{"audit", "verify", "--expect", a.digest}, a.chain...)...))
	a.t.Logf("verified %d records in %d files, and recomputed %d of their %d decisions", report.Records, len(a.chain), report.Recomputed, report.Decisions)
	a.chain, a.recomputed = nil, a.recomputed+report.Recomputed
}

func (a *archive) usher(answer any, args ...string) error {
	var stderr strings.Builder
	command := exec.CommandContext(a.t.Context(), rig.Usher(a.t), append(args, "-o", "json")...)
	command.Stderr = &stderr
	stdout, err := command.Output()
	if err != nil {
		return fmt.Errorf("usher %s %s: %w\n%s%s", args[0], args[1], err, stdout, &stderr)
	}
	return json.Unmarshal(stdout, answer)
}

// awaitTrimmed waits until the log has lost its first record, so that nobody can start without a snapshot.
func (n *nemesis) awaitTrimmed() {
	n.t.Helper()
	rig.Eventually(n.t, "the log to be trimmed", func() (err error) {
		n.nats.withLog("the log's state", func(_ jetstream.JetStream, stream jetstream.Stream) error {
			err = is("it has been", stream.CachedInfo().State.FirstSeq > 1, true)
			return nil
		})
		if err != nil {
			n.awaitProgress()
			n.archive.extend()
		}
		return err
	})
}
