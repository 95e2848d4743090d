// Package visibility answers questions about the queues, from its own fold of the log.
// Package api has the answers. This one puts them on the network.
package visibility

import (
	"context"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/health/grpc_health_v1"

	"usher.dev/usher/libs/config"
	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/host"
	"usher.dev/usher/libs/state"
	"usher.dev/usher/services/visibility/access"
	"usher.dev/usher/services/visibility/api"
	"usher.dev/usher/services/visibility/history"
	"usher.dev/usher/services/visibility/kueueapi"
)

// Config is what the service needs.
type Config struct {
	Service *host.Service
	Log     eventlog.Config
	Gate    access.Gate
	Kueue   config.Config
	// KueueAPI is nil if that is not to be served.
	KueueAPI *kueueapi.Config
	// PostgresURL is where history is kept. Without it there is none.
	PostgresURL string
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
	past, err := history.Open(config.PostgresURL, log, service)
	if err != nil {
		return err
	}
	defer past.Close()

	answers := api.New(api.Config{Log: log, Gate: config.Gate, Kueue: config.Kueue, History: past})
	defer answers.Close()
	rpc := newRPCServer(answers, service.Logger)
	defer rpc.health.Shutdown()
	service.Mux.Handle("/", guard(config.Gate, handler(answers, rpc, service.Logger)))
	var kueue *kueueapi.Server
	if config.KueueAPI != nil {
		if kueue, err = kueueapi.New(*config.KueueAPI, answers.Reader(), service); err != nil {
			return err
		}
	}

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return log.Follow(ctx) })
	if kueue != nil {
		group.Go(func() error { return kueue.Run(ctx) })
	}
	group.Go(func() error { past.Run(ctx); return nil })
	group.Go(func() error {
		if log.AwaitCaughtUp(ctx) == nil && (kueue == nil || kueue.Open(ctx) == nil) {
			log.Read((*state.State).KeepDirectory)
			answers.Open()
			rpc.setHealth(grpc_health_v1.HealthCheckResponse_SERVING)
			service.Ready()
		}
		return nil
	})
	return group.Wait()
}
