// Package localnats runs a private NATS server with JetStream inside this process. It listens on
// loopback only, asks for a password, and syncs every append to disk before acknowledging it.
package localnats

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"usher.dev/usher/libs/serverdir"
	"usher.dev/usher/libs/telemetry"
)

const (
	user = "usher"
	// startLimit is for the listener. Recovering the streams comes before it and has no limit.
	startLimit = 30 * time.Second
)

// Server is a running NATS server.
type Server struct {
	url  string
	stop func() error
}

// Start starts a server that keeps its streams in dir, and returns once it accepts connections.
// Port 0 means any free port.
func Start(dir string, port int) (*Server, error) { return StartLogging(dir, port, telemetry.Text) }

// StartLogging is Start with a format for the server's own log, which is dir/nats.log.
func StartLogging(dir string, port int, format telemetry.LogFormat) (*Server, error) {
	s, err := start(dir, port, format)
	if err != nil {
		return nil, fmt.Errorf("start NATS: %w", err)
	}
	return s, nil
}

// URL returns the server's address, password included.
func (s *Server) URL() string { return s.url }

// Stop shuts the server down. It may be called more than once.
func (s *Server) Stop() error { return s.stop() }

func start(path string, port int, format telemetry.LogFormat) (*Server, error) {
	if port < 0 || port > 65535 {
		return nil, fmt.Errorf("port %d is not between 0 and 65535", port)
	}
	if port == 0 {
		port = server.RANDOM_PORT
	}
	dir, err := serverdir.Open(context.Background(), path)
	if err != nil {
		return nil, err
	}
	nats, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: port, Username: user, Password: dir.Password,
		JetStream: true, StoreDir: dir.Path, SyncAlways: true, NoSigs: true,
	})
	if err != nil {
		dir.Close()
		return nil, err
	}
	file, err := os.OpenFile(filepath.Join(dir.Path, "nats.log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		dir.Close()
		return nil, err
	}
	log := newLogger(telemetry.NewLogger(file, format, slog.LevelInfo))
	nats.SetLogger(log, false, false)
	stop := sync.OnceValue(func() error {
		defer dir.Close()
		nats.Shutdown()
		nats.WaitForShutdown()
		return file.Close()
	})

	nats.Start()
	if err = log.failure(); err == nil && !nats.ReadyForConnections(startLimit) {
		err = fmt.Errorf("not ready after %s; see %s", startLimit, file.Name())
	}
	if err != nil {
		return nil, errors.Join(err, stop())
	}
	address := url.URL{Scheme: "nats", User: url.UserPassword(user, dir.Password), Host: nats.Addr().String()}
	return &Server{url: address.String(), stop: stop}, nil
}
