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
//   - The webhooks read the caches and nothing else, so they outlast an outage of
//     NATS or Postgres.
package ingest

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"

	"usher.dev/usher/libs/config"
	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/host"
	"usher.dev/usher/libs/kube"
	"usher.dev/usher/libs/leader"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
	"usher.dev/usher/services/ingest/webhook"
)

// Config is all that the service needs.
type Config struct {
	Service     *host.Service
	Log         eventlog.Config
	PostgresURL string
	Cluster     *rest.Config
	// Kueue says which Jobs are managed. Its Namespace must be set.
	Kueue config.Config

	WebhookAddress string
	// WebhookCertDir holds tls.crt and tls.key. Without it no webhooks are served.
	WebhookCertDir string

	// AwaitSync keeps the service unready until the log has caught up with the cluster. A
	// replica behind a Service must not ask for it, or an outage of NATS would end the webhooks.
	AwaitSync bool
}

// Run serves until ctx ends or the log cannot be followed.
func Run(ctx context.Context, c Config) error {
	client, err := kube.NewClient(c.Cluster)
	if err != nil {
		return err
	}
	election, err := leader.New(c.PostgresURL, string(eventlog.Ingest), c.Service)
	if err != nil {
		return err
	}
	log, err := eventlog.Open(c.Log, c.Service)
	if err != nil {
		return err
	}
	defer log.Close()
	listener, err := listenForWebhooks(ctx, c)
	if err != nil {
		return err
	}
	cluster := newCluster(client, c.Kueue)

	group, ctx := errgroup.WithContext(ctx)
	current := whenCurrent(ctx, log)
	group.Go(func() error { return log.Follow(ctx) })
	for _, watcher := range cluster.watchers {
		group.Go(func() error { watcher.Run(ctx); return nil })
	}
	if listener != nil {
		defer listener.Close()
	}
	c.Service.Waiting("to list the cluster's objects; are Kueue's CRDs installed?")
	if kube.AwaitFilled(ctx, cluster.watchers...) != nil {
		return group.Wait()
	}
	if listener != nil {
		group.Go(func() error {
			return host.ServeHTTP(ctx, listener, webhook.Handler(cluster.jobRules.review), c.Service.Logger)
		})
	}
	group.Go(func() error {
		if log.AwaitCaughtUp(ctx) == nil {
			election.Run(ctx, func(ctx context.Context) error { return lead(ctx, log, cluster, c.Service.Logger) })
		}
		return nil
	})
	if c.AwaitSync {
		c.Service.Waiting("for the log to catch up with the cluster")
		if <-current; ctx.Err() != nil {
			return group.Wait()
		}
	}
	c.Service.Ready()
	return group.Wait()
}

// whenCurrent returns a channel that is closed when ctx ends, or once the leader, who
// may be another process, has vouched for the log since now. An old sync mark will not do.
func whenCurrent(ctx context.Context, log *eventlog.Log) <-chan struct{} {
	began := time.Now()
	ctx, vouched := context.WithCancel(ctx)
	context.AfterFunc(ctx, log.Observe(func(s *state.State, effects state.Effects) {
		if s.Time.After(began) && slices.ContainsFunc(effects.Record.Events, vouches) {
			vouched()
		}
	}))
	return ctx.Done()
}

func vouches(e *logv1.Event) bool { return e.GetSynced() != nil || e.GetHeartbeat() != nil }

func listenForWebhooks(ctx context.Context, c Config) (net.Listener, error) {
	if c.WebhookCertDir == "" {
		c.Service.Logger.Warn("this replica serves no webhooks, because --webhook-cert-dir is not set")
		return nil, nil
	}
	certificate, err := tls.LoadX509KeyPair(filepath.Join(c.WebhookCertDir, "tls.crt"), filepath.Join(c.WebhookCertDir, "tls.key"))
	if err != nil {
		return nil, fmt.Errorf("read --webhook-cert-dir: %w", err)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", c.WebhookAddress)
	if err != nil {
		return nil, fmt.Errorf("open --webhook-listen: %w", err)
	}
	return tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{certificate}, NextProtos: []string{"h2", "http/1.1"}}), nil
}
