// Package visibility answers questions about the queues, as JSON and as web pages,
// from its own fold of the log.
//
// # Invariants
//
//   - An answer is made in one read of the state, and as of log time. Replicas at
//     one sequence therefore agree on everything but the answer's age.
//   - A read holds up the fold, so it only copies out one page. Encoding, and
//     writing to a client that may be slow, come after it.
//   - The pages are drawn from the messages that the API returns.
package visibility

import (
	"context"
	"sync"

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
	s := &server{logger: service.Logger}
	service.Mux.Handle("/", s.routes())

	log, err := eventlog.Open(config.Log, service)
	if err != nil {
		return err
	}
	defer log.Close()

	var catchingUp sync.WaitGroup
	defer catchingUp.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	catchingUp.Go(func() {
		if log.AwaitCaughtUp(ctx) == nil {
			s.log.Store(log)
			service.Ready()
		}
	})
	return log.Follow(ctx)
}
