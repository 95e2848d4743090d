// Package armadasync makes Armada's queues match their Queue resources. Package queues decides
// what to do; this one asks Armada, the log and Kubernetes, and tells them.
//
// # Invariants
//
//   - A name belongs to one shard, and is worked on by one worker at a time.
//   - A listing only casts doubt. What is written follows from a reading of that one queue,
//     made after the write was logged and just before it is sent.
//   - A spec is written only while its resource has the finalizer, and is as the log has it.
//   - Status and finalizers follow the log, and cost no call to Armada.
//   - Nothing here holds up a start or a stop, and no failure of Armada's ends a term.
package armadasync

import (
	"context"
	"log/slog"
	"time"

	"k8s.io/client-go/rest"

	"usher.dev/usher/libs/armada"
	"usher.dev/usher/libs/armada/queues"
	"usher.dev/usher/libs/catalog"
	"usher.dev/usher/libs/host"
	"usher.dev/usher/libs/kube"
)

// Config says which Armada to keep, and for whom.
type Config struct {
	// Client is nil if there is no Armada. Resources are then told so.
	Client *armada.Client
	// Namespaces are those whose resources are honoured.
	Namespaces []string
	// Interval is the time between listings.
	Interval time.Duration
}

// Syncer belongs to the process.
type Syncer struct {
	Config
	resources *catalog.Follower
	logger    *slog.Logger
	metrics   *metrics
	reachable *host.Dependency // nil without a Client
}

// New connects to nothing.
func New(config Config, service *host.Service, cluster *rest.Config, client *kube.Client) (_ *Syncer, err error) {
	s := &Syncer{Config: config, logger: service.Logger}
	kind := catalog.Kind{Name: queues.Kind, Resource: queues.Resource, Misfit: queues.Misfit}
	if s.resources, err = catalog.Follow(service.Name, cluster, client, kind, "patch"); err != nil {
		return nil, err
	}
	if s.metrics, err = newMetrics(service.Meter); err != nil {
		return nil, err
	}
	if config.Client != nil {
		s.reachable, err = service.Dependency("armada")
	}
	return s, err
}

// Run keeps the resources at hand until ctx ends.
func (s *Syncer) Run(ctx context.Context) { s.resources.Run(ctx) }
