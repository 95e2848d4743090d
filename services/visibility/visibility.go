// Package visibility answers questions about the queues, from its own fold of the log.
// Package api has the answers. This one puts them on the network.
package visibility

import (
	"context"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/health/grpc_health_v1"

	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/host"
	"usher.dev/usher/services/visibility/access"
	"usher.dev/usher/services/visibility/api"
)

// Config is what the service needs.
type Config struct {
	Service *host.Service
	Log     eventlog.Config
	Gate    access.Gate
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

	answers := api.New(api.Config{Log: log, Gate: config.Gate})
	defer answers.Close()
	rpc := newRPCServer(answers, service.Logger)
	defer rpc.health.Shutdown()
	service.Mux.Handle("/", handler(answers, rpc))

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return log.Follow(ctx) })
	group.Go(func() error {
		if log.AwaitCaughtUp(ctx) == nil {
			answers.Open()
			rpc.setHealth(grpc_health_v1.HealthCheckResponse_SERVING)
			service.Ready()
		}
		return nil
	})
	return group.Wait()
}
