package eventlog

import (
	"context"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"usher.dev/usher/libs/version"
)

// Each reader signs its consumer, so that a later release can tell who has yet to be upgraded.
const (
	serviceKey = "usher.dev/service"
	versionKey = "usher.dev/version"
)

func signature(service string) map[string]string {
	return map[string]string{serviceKey: service, versionKey: version.String()}
}

// ReaderVersions returns the version of each replica of a service that reads the log, or did within consumerLife.
// It tries once, on a connection of its own.
func ReaderVersions(ctx context.Context, config Config, service string) (versions []string, _ error) {
	options, err := config.Options()
	if err != nil {
		return nil, err
	}
	conn, err := nats.Connect(config.URL, options...)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(requestTimeout))
	if err != nil {
		return nil, err
	}
	stream, err := js.Stream(ctx, Stream)
	if err != nil {
		return nil, err
	}
	consumers := stream.ListConsumers(ctx)
	for consumer := range consumers.Info() {
		if consumer.Config.Metadata[serviceKey] == service {
			versions = append(versions, consumer.Config.Metadata[versionKey])
		}
	}
	return versions, consumers.Err()
}
