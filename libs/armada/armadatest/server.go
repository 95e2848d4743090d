// Package armadatest is Armada's queue service for tests: a gRPC server on loopback, with the real
// one's oddities and with faults on demand. Every method is safe for concurrent use.
package armadatest

import (
	"maps"
	"net"
	"slices"
	"sync"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/protobuf/proto"

	"usher.dev/usher/libs/armada"
	armadapb "usher.dev/usher/proto/armada"
)

// Server is one Armada. It stops when its test ends.
type Server struct {
	// URL is the value for --armada-url.
	URL string

	t        testing.TB
	listener *gate

	mu sync.Mutex
	settings
	// A stored queue is replaced and never changed, so it can be sent without the lock.
	queues         map[string]*armadapb.Queue
	calls          []Call
	hook           Hook
	databaseFailed bool
	cut            *cut
}

// New starts an Armada with no queues. Without options it is the current release, and anyone may do anything.
func New(t testing.TB, options ...Option) *Server {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	s := &Server{URL: "grpc://" + listener.Addr().String(), t: t, listener: &gate{Listener: listener}, queues: map[string]*armadapb.Queue{}}
	s.Reconfigure(options...)
	var transport []grpc.ServerOption
	if s.tls {
		s.URL = "grpcs://" + listener.Addr().String()
		transport = append(transport, grpc.Creds(credentials.NewTLS(serverTLS(t))))
	}
	server := grpc.NewServer(transport...)
	armadapb.RegisterQueueServiceServer(server, &service{server: s, name: QueueService})
	armadapb.RegisterSubmitServer(server, &service{server: s, name: Submit})
	go server.Serve(s.listener) //nolint:errcheck // it ends with Stop
	t.Cleanup(server.Stop)
	return s
}

// Config returns what a client needs to reach the server and log in, in new files.
func (s *Server) Config() armada.Config {
	s.mu.Lock()
	defer s.mu.Unlock()
	config := armada.Config{URL: s.URL}
	if s.tls || s.issuer != nil {
		config.CAFile = caFile(s.t)
	}
	switch {
	case s.user != "":
		config.BasicAuthDir = Secret(s.t, map[string]string{"username": s.user, "password": s.password})
	case s.token != "":
		config.TokenFile = Secret(s.t, map[string]string{"token": s.token}) + "/token"
	case s.issuer != nil:
		config.OIDCIssuer, config.OIDCClientDir = s.issuer.URL, s.issuer.clientDir(s.t)
	}
	return config
}

// Queue returns a copy of a queue, or nil. Like Queues, Set, Edit and Delete it goes behind the
// client's back: it is not a call, and no fault touches it.
func (s *Server) Queue(name string) *armadapb.Queue {
	s.mu.Lock()
	defer s.mu.Unlock()
	return proto.CloneOf(s.queues[name])
}

// Queues returns a copy of every queue, by name.
func (s *Server) Queues() []*armadapb.Queue {
	s.mu.Lock()
	defer s.mu.Unlock()
	queues := s.sorted()
	for i, queue := range queues {
		queues[i] = proto.CloneOf(queue)
	}
	return queues
}

// Set creates or replaces a queue. The test fails if Armada would refuse it.
func (s *Server) Set(queue *armadapb.Queue) {
	s.t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.set(queue)
}

// Edit changes a queue in one step, so edit must not use the server. The test fails if there is no such queue.
func (s *Server) Edit(name string, edit func(*armadapb.Queue)) {
	s.t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	queue := proto.CloneOf(s.queues[name])
	if queue == nil {
		s.t.Errorf("Armada has no queue %q to edit", name)
		return
	}
	edit(queue)
	s.set(queue)
}

// Delete removes a queue.
func (s *Server) Delete(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.queues, name)
}

func (s *Server) set(queue *armadapb.Queue) {
	s.t.Helper()
	queue, err := s.normalise(queue)
	if err == nil {
		err = s.checkPolicies(queue)
	}
	if err != nil {
		s.t.Errorf("Armada would refuse this queue: %v", err)
		return
	}
	s.queues[queue.GetName()] = queue
}

func (s *Server) sorted() []*armadapb.Queue {
	queues := make([]*armadapb.Queue, 0, len(s.queues))
	for _, name := range slices.Sorted(maps.Keys(s.queues)) {
		queues = append(queues, s.queues[name])
	}
	return queues
}
