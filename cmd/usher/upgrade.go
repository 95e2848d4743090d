package main

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/mod/semver"

	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/host"
	"usher.dev/usher/libs/version"
)

const upgradeCheckPeriod = time.Second

// yieldToReaders makes upgrades roll readers first. While an older visibility reads the log, this process is not
// ready, so a rolling update keeps its predecessor, and it does not lead, which the returned function says.
//
// The wait ends for good if NATS does not answer: an outage of the log must not keep the webhooks down.
func yieldToReaders(ctx context.Context, log eventlog.Config, own string, gate *host.Service) (hold func() error) {
	olderReader := func() string {
		versions, _ := eventlog.ReaderVersions(ctx, log, "visibility")
		if i := slices.IndexFunc(versions, func(theirs string) bool { return isOlder(theirs, own) }); i >= 0 {
			return versions[i]
		}
		return ""
	}
	older := olderReader()
	if older == "" {
		gate.Ready()
		return nil
	}
	why := "for visibility to be upgraded first: a replica runs " + older + ", and this is " + own
	gate.Logger.Warn("waiting " + why)
	gate.Waiting(why)

	var over atomic.Bool
	go func() {
		for ticks := time.Tick(upgradeCheckPeriod); olderReader() != ""; {
			<-ticks
		}
		gate.Logger.Info("no longer waiting for visibility")
		over.Store(true)
		gate.Ready()
	}()
	return func() error {
		if over.Load() {
			return nil
		}
		return errors.New("waiting " + why)
	}
}

func isOlder(a, b string) bool {
	return a != version.Unknown && b != version.Unknown && semver.Compare(a, b) < 0
}
