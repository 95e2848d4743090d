// Package client connects a command to whichever visibility replica answers.
//
// # Invariants
//
//   - A token crosses only TLS or loopback, judged by the address that is dialled.
//   - The kubeconfig's token is fetched only once a server has asked for one in gRPC. So
//     `usher dev` needs no kubeconfig, and a mistyped URL starts no login.
//   - No method of the API changes anything, so any call may be repeated on any replica.
//   - An error's text is for people. Its gRPC code, if it has one, is for status.Code.
package client

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// pauses come between the rounds in which every replica is tried.
var pauses = []time.Duration{100 * time.Millisecond, 300 * time.Millisecond, 900 * time.Millisecond}

type onceKey struct{}

// Once makes a call try each replica only once. It is for what a command can do without.
func Once(ctx context.Context) context.Context { return context.WithValue(ctx, onceKey{}, true) }

// Config says where Usher is, and who asks.
type Config struct {
	// Servers is URLs with commas between them.
	Servers              string
	CertificateAuthority string
	// Timeout bounds each call, with all its attempts.
	Timeout time.Duration
	Credentials
}

// Conn carries the calls of a generated client, one at a time.
type Conn struct {
	config   Config
	replicas []*replica // the last that answered comes first
	token    token
}

// Open checks the configuration and looks up the servers' addresses. It connects to none yet.
func Open(ctx context.Context, config Config) (*Conn, error) {
	if config.Timeout <= 0 {
		return nil, errors.New("--request-timeout must be more than zero")
	}
	token, err := config.givenToken()
	if err != nil {
		return nil, err
	}
	replicas, err := findReplicas(ctx, config)
	if err != nil {
		return nil, err
	}
	return &Conn{config: config, replicas: replicas, token: token}, nil
}

// Close ends the connections.
func (c *Conn) Close() {
	for _, r := range c.replicas {
		r.hangUp()
	}
}

// NewStream is there for the generated client. No command watches.
func (*Conn) NewStream(context.Context, *grpc.StreamDesc, string, ...grpc.CallOption) (grpc.ClientStream, error) {
	return nil, errors.ErrUnsupported
}

// Invoke makes one call. A login that it leads to does not count against the timeout.
func (c *Conn) Invoke(ctx context.Context, method string, request, answer any, _ ...grpc.CallOption) error {
	err := c.failOver(ctx, method, request, answer)
	if status.Code(err) == codes.Unauthenticated && c.token.secret == "" {
		if asker := c.replicas[0]; !asker.private {
			return fmt.Errorf("%s asks for a token, but %w", asker, errExposed)
		}
		if c.token, err = c.config.kubeconfigToken(ctx); err != nil {
			return fmt.Errorf("%s asks for a token, and %w.\n%s", c.replicas[0], err, tokenAdvice)
		}
		err = c.failOver(ctx, method, request, answer)
	}
	if refusal, ok := status.FromError(err); ok && err != nil {
		return explainRefusal(refusal, c.token)
	}
	return err
}

// failOver returns the first answer, which may be a refusal, or else what went wrong with each replica.
func (c *Conn) failOver(parent context.Context, method string, request, answer any) error {
	ctx, cancel := context.WithTimeout(parent, c.config.Timeout)
	defer cancel()
	faults := map[*replica]*fault{}
	for round := 0; ; round++ {
		again := false
		for i, r := range c.replicas {
			if ctx.Err() != nil || faults[r] != nil && !faults[r].passing {
				continue
			}
			err := r.invoke(ctx, c.token, method, request, answer)
			failure, failed := errors.AsType[*fault](err)
			if !failed {
				c.replicas[0], c.replicas[i] = r, c.replicas[0]
				return err
			}
			slog.Debug("a replica did not answer", "server", r, "method", method, "cause", failure.cause)
			faults[r], again = failure, again || failure.passing
		}
		if parent.Err() != nil {
			return errors.New("interrupted")
		}
		if !again || round == len(pauses) || ctx.Value(onceKey{}) != nil || ctx.Err() != nil {
			return c.summarize(faults)
		}
		select {
		case <-time.After(pauses[round]):
		case <-ctx.Done():
		}
	}
}

func (c *Conn) summarize(faults map[*replica]*fault) error {
	var lines []string
	for _, r := range c.replicas {
		if faults[r] != nil {
			lines = append(lines, fmt.Sprintf("%s %s", r, faults[r]))
		}
	}
	switch lines = slices.Compact(lines); len(lines) {
	case 0:
		return errors.New("--request-timeout is too short to ask anything")
	case 1:
		return errors.New(lines[0])
	}
	return errors.New("no replica can answer:\n  " + strings.Join(lines, "\n  "))
}
