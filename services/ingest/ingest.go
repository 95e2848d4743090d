// Package ingest is the service that turns the cluster into facts, and serves the
// webhooks.
//
// # Invariants
//
//   - It logs states, not transitions: a fact is the difference between an object
//     as it is cached now and what the log last said of it. So a missed, merged or
//     repeated event changes nothing, and a new leader needs no hand-over.
//   - An object's absence from a cache is believed only after the API server has
//     confirmed it, with a delete event or an answer to a direct request.
//   - Whether the cluster is Kueue's to schedule is logged before a sync mark, and all that
//     Kueue did is logged before it no longer is.
//   - The webhooks read the caches and nothing else, so they outlast an outage of
//     NATS or Postgres.
package ingest

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"

	"usher.dev/usher/libs/catalog"
	"usher.dev/usher/libs/config"
	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/host"
	"usher.dev/usher/libs/kube"
	"usher.dev/usher/libs/leader"
	"usher.dev/usher/libs/state"
	"usher.dev/usher/services/ingest/webhook"
)

// Config is all that the service needs.
type Config struct {
	Service     *host.Service
	Log         eventlog.Config
	PostgresURL string
	Cluster     *rest.Config
	// Kueue says which jobs are managed. Its Namespace must be set.
	Kueue config.Config
	// Observe leaves the cluster to Kueue, and logs what Kueue does.
	Observe bool

	WebhookAddress string
	// ConversionAddress is that of the conversion webhook. It opens before the caches fill, which may take
	// conversions. WebhookAddress cannot: it would draw reviews of Jobs away from replicas that are ready.
	ConversionAddress string
	// WebhookCertDir holds tls.crt and tls.key. Without it no webhooks are served.
	WebhookCertDir string

	// AwaitSync keeps the service unready until the log has caught up with the cluster. A
	// replica behind a Service must not ask for it, or an outage of NATS would end the webhooks.
	AwaitSync bool
}

// Run serves until ctx ends or the log cannot be followed.
func Run(ctx context.Context, c Config) error {
	watches, err := kube.NewWatches(c.Cluster, c.Service)
	if err != nil {
		return err
	}
	views := watchViews(watches)
	if views.ArmadaQueues, err = catalog.Follow(c.Service.Name, c.Cluster, watches.Client, armadaKind); err != nil {
		return err
	}
	if err := views.watchGated(watches, c); err != nil {
		return err
	}
	cluster := NewCluster(watches.Client, views, c.Kueue)
	cluster.jobRules.tracer = c.Service.Tracer
	cluster.kueue = watchKueue(watches, c.Kueue, c.Observe)
	if err := cluster.Jobs.Enable(c.Service.Name, c.Cluster, c.Kueue.Frameworks); err != nil {
		return err
	}
	log, err := eventlog.Open(c.Log, c.Service)
	if err != nil {
		return err
	}
	defer log.Close()
	election, err := leader.New(leader.Config{
		PostgresURL: c.PostgresURL, Role: string(eventlog.Ingest), Shards: 1, Fit: func() error { return cmp.Or(log.Check(), watches.Check()) },
	}, c.Service)
	if err != nil {
		return err
	}
	webhooks, err := webhookTLS(c)
	if err != nil {
		return err
	}

	began := time.Now()
	group, ctx := errgroup.WithContext(ctx)
	if webhooks != nil {
		group.Go(func() error { return serveConversion(ctx, c, webhooks) })
	}
	group.Go(func() error { return log.Follow(ctx) })
	group.Go(func() error { watches.Run(ctx); return nil })
	group.Go(func() error { cluster.Jobs.Run(ctx); return nil })
	group.Go(func() error { cluster.ArmadaQueues.Run(ctx); return nil })
	group.Go(func() error {
		election.Run(ctx, func(ctx context.Context, _ []int) error {
			return log.Lead(ctx, nil, []eventlog.Role{eventlog.Ingest}, func(ctx context.Context, journal *eventlog.Term) error {
				return lead(ctx, journal, cluster, c.Service.Logger)
			})
		})
		return nil
	})
	group.Go(func() error {
		c.Service.Waiting("to list the cluster's objects; are Kueue's CRDs installed?")
		if watches.AwaitFilled(ctx) != nil {
			return nil
		}
		if webhooks != nil {
			listener, err := listenShared(ctx, c.WebhookAddress)
			if err != nil {
				return fmt.Errorf("open --webhook-listen: %w", err)
			}
			group.Go(func() error {
				return host.ServeHTTP(ctx, tls.NewListener(listener, webhooks), webhook.Handler(cluster.reviewJob), c.Service.Logger)
			})
		}
		if c.AwaitSync {
			// The leader may be another process, and an old sync mark will not do.
			c.Service.Waiting("for the log to catch up with the cluster")
			if log.Await(ctx, func(s *state.State) bool { return s.VouchedAt.After(began) }) != nil {
				return nil
			}
		}
		c.Service.Ready()
		return nil
	})
	return group.Wait()
}
