// Package visibility answers questions about the queues, from its own fold of the log.
package visibility

import (
	"context"

	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/host"
)

// Config is what the service needs.
type Config struct {
	Service *host.Service
	Log     eventlog.Config
}

// Run follows the log and answers on the service's Mux until ctx ends.
func Run(ctx context.Context, config Config) error {
	service := config.Service
	service.Waiting("for the log")
	log, err := eventlog.Open(config.Log, service)
	if err != nil {
		return err
	}
	defer log.Close()

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		if log.AwaitCaughtUp(ctx) == nil {
			service.Ready()
		}
	}()
	return log.Follow(ctx)
}
