package eventlog

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// Stream is the name of the JetStream stream.
const Stream = "USHER"

const (
	identityKey = "usher.dev/log-id"
	// requestTimeout is short, since a cluster drops the requests that it gets during an election.
	requestTimeout = 3 * time.Second
)

// Subject holds the log's identity, so that an append that was meant for a lost log
// cannot land in the next one.
func Subject(identity string, role Role) string { return "usher.log." + identity + "." + string(role) }

// IsLog reports whether a stream has the identity and the subjects that Usher gave it.
func IsLog(config *jetstream.StreamConfig) bool {
	identity := config.Metadata[identityKey]
	return identity != "" && slices.Contains(config.Subjects, Subject(identity, ">"))
}

func identityOf(stream jetstream.Stream) string {
	return stream.CachedInfo().Config.Metadata[identityKey]
}

func (l *Log) stream(ctx context.Context) (jetstream.Stream, error) {
	if err := l.conn.check(); err != nil {
		return nil, err
	}
	stream, err := l.js.Stream(ctx, Stream)
	if err != nil {
		return nil, fmt.Errorf("ask JetStream for stream %s: %w", Stream, err)
	}
	return stream, nil
}

func (l *Log) ensureStream(ctx context.Context) (jetstream.Stream, error) {
	stream, err := l.stream(ctx)
	if !errors.Is(err, jetstream.ErrStreamNotFound) {
		return stream, err
	}
	identity := rand.Text()[:12]
	stream, err = l.js.CreateStream(ctx, jetstream.StreamConfig{
		Name:        Stream,
		Description: "Usher's facts and decisions",
		Subjects:    []string{Subject(identity, ">")},
		Retention:   jetstream.LimitsPolicy,
		Discard:     jetstream.DiscardNew, // when full, refuse writes and keep history
		Storage:     jetstream.FileStorage,
		Compression: jetstream.S2Compression,
		Replicas:    max(l.config.Replicas, l.replicas),
		DenyDelete:  true,
		Metadata:    map[string]string{identityKey: identity},
	})
	switch {
	case errors.Is(err, jetstream.ErrStreamNameAlreadyInUse):
		return l.stream(ctx) // another service was quicker
	case err != nil:
		return nil, fmt.Errorf("create stream %s: %w", Stream, err)
	}
	l.service.Logger.Info("created an empty log", "stream", Stream, "identity", identity)
	return stream, nil
}
