// Package kueueapi serves Kueue's visibility API, visibility.kueue.x-k8s.io, which the
// Kubernetes API server passes on to it.
//
// # Invariants
//
//   - Headers name the user only if the client's certificate is the front proxy's, by what
//     the cluster says of that now. Anyone else needs a token.
//   - Each request takes the right that Kueue asks for. As there, the right to a
//     ClusterQueue's line shows the names in it, whoever's they are.
//   - Discovery needs nothing from the log. When it fails, namespaces cannot be deleted
//     anywhere in the cluster.
//   - A line is copied out in one read of the state, and encoded after it.
package kueueapi

import (
	"context"
	"crypto/tls"
	"net"
	"sync"
	"sync/atomic"

	"k8s.io/client-go/rest"

	"usher.dev/usher/libs/host"
	"usher.dev/usher/libs/kube"
	"usher.dev/usher/services/visibility/access"
	"usher.dev/usher/services/visibility/turns"
)

// Config is where the API is served, and for which cluster.
type Config struct {
	// Listener is plain. The server adds TLS.
	Listener net.Listener
	TLS      *tls.Config
	Cluster  *rest.Config
	Reviewer *access.Reviewer
}

// Server answers for one replica.
type Server struct {
	config   Config
	reader   *turns.Reader
	service  *host.Service
	proxy    *frontProxy
	caughtUp atomic.Bool
}

// New returns a server whose lines are unavailable until Open is called.
func New(config Config, reader *turns.Reader, service *host.Service) (*Server, error) {
	proxy, err := newFrontProxy(config.Cluster, service.Logger)
	return &Server{config: config, reader: reader, service: service, proxy: proxy}, err
}

// Open says that the fold has caught up with the log. It returns once the API server can get answers.
func (s *Server) Open(ctx context.Context) error {
	s.caughtUp.Store(true)
	s.service.Waiting("to list and watch the ConfigMap kube-system/" + kube.FrontProxySettings)
	return s.awaitTrust(ctx)
}

func (s *Server) awaitTrust(ctx context.Context) error {
	select {
	case <-s.proxy.settings.WhenFilled():
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Run serves until ctx ends.
func (s *Server) Run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer cancel()
	watching.Go(func() { s.proxy.settings.Run(ctx) })

	// Connections queue up meanwhile. A refusal would make the API server back off.
	if s.awaitTrust(ctx) != nil {
		return nil
	}
	config := s.config.TLS.Clone()
	config.ClientAuth = tls.RequestClientCert // each request verifies it, since a connection can outlast its CA
	return host.ServeHTTP(ctx, tls.NewListener(s.config.Listener, config), s.handler(), s.service.Logger)
}
