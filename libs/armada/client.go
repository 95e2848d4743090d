// Package armada is the client of Armada's queue service.
//
//   - Every call has a deadline, and every failure is an *Error that is fit to show to a user.
//   - No credential appears in an error or a log, whoever echoes it.
//   - Secret files are read when they are used, so rotation needs no restart.
//   - A queue is absent only if Armada says so: a listing that was cut short says nothing.
package armada

import (
	"context"
	"fmt"
	"net/url"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	armadapb "usher.dev/usher/proto/armada"
)

const (
	callTimeout = 10 * time.Second
	listTimeout = 30 * time.Second
	// Armada takes a queue of up to 4 MiB, and returns it larger if it has owners.
	receiveLimit = 64 << 20
)

// service is api.QueueService or its older twin api.Submit.
type service = armadapb.QueueServiceClient

// Client is safe for concurrent use.
type Client struct {
	server string
	conn   *grpc.ClientConn
	auth   authenticator

	services [2]service
	// preferred is the index of the service that last answered.
	preferred atomic.Int32
}

// Dial checks config and the files that it names. It does not connect, so Armada may be down.
func Dial(config Config) (*Client, error) { return dial(config) }

func dial(config Config, options ...grpc.DialOption) (*Client, error) {
	at, err := parseURL(config.URL)
	if err != nil {
		return nil, err
	}
	auth, err := config.authenticator(at)
	if err != nil {
		return nil, err
	}
	transport, err := config.transport(at)
	if err != nil {
		return nil, err
	}
	// Passthrough looks the name up for each connection. gRPC's own resolver does so at most every 30 s.
	target := url.URL{Scheme: "passthrough", Path: "/" + at.address()}
	conn, err := grpc.NewClient(target.String(), append(options,
		grpc.WithTransportCredentials(transport),
		grpc.WithUserAgent("usher"),
		// Armada hangs up on pings that are less than 10 s apart.
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 30 * time.Second, Timeout: callTimeout}),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: 3 * time.Second},
			MinConnectTimeout: callTimeout,
		}),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(receiveLimit)),
	)...)
	if err != nil {
		return nil, fmt.Errorf("--armada-url: %w", err)
	}
	return &Client{
		server: at.address(), conn: conn, auth: auth,
		services: [2]service{armadapb.NewQueueServiceClient(conn), armadapb.NewSubmitClient(conn)},
	}, nil
}

// Server returns Armada's host and port, the same however the URL spelled them.
func (c *Client) Server() string { return c.server }

// Close ends the connection, and with it any calls in flight.
func (c *Client) Close() error { return c.conn.Close() }

// call runs rpc with a deadline and credentials, on whichever service this Armada has.
func (c *Client) call(ctx context.Context, timeout time.Duration, rpc func(context.Context, service) error) *Error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	login, err := c.auth.credential(ctx)
	if err != nil {
		return newError(err, login.secrets)
	}
	if login.header != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, "authorization", login.header)
	}

	first := c.preferred.Load()
	err = rpc(ctx, c.services[first])
	// This goes both ways, since an Armada that had only Submit can be upgraded to one without it.
	if status.Code(err) == codes.Unimplemented {
		if err = rpc(ctx, c.services[1-first]); status.Code(err) != codes.Unimplemented {
			c.preferred.Store(1 - first)
		}
	}
	if err == nil {
		return nil
	}
	if status.Code(err) == codes.Unauthenticated && login.discard != nil {
		login.discard()
	}
	failure := newError(err, login.secrets)
	failure.Message += advice(failure)
	return failure
}
