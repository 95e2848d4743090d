package eventlog

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"usher.dev/usher/libs/host"
)

// connection redials for ever, and remembers why it is down, which the client forgets.
type connection struct {
	*nats.Conn
	failure atomic.Pointer[error]
	// onLoss, if set, is called when the connection breaks.
	onLoss atomic.Pointer[context.CancelCauseFunc]
}

func connect(config Config, service *host.Service) (*connection, error) {
	options, err := config.Options()
	if err != nil {
		return nil, err
	}
	c := &connection{}
	c.failure.Store(&nats.ErrNoServers)
	c.Conn, err = nats.Connect(config.URL, append(options,
		nats.Name("usher-"+service.Name),
		nats.RetryOnFailedConnect(true),
		nats.IgnoreAuthErrorAbort(),
		nats.MaxReconnects(-1),
		nats.ReconnectWait(250*time.Millisecond),
		nats.ReconnectBufSize(-1), // an append must fail now, not land much later
		nats.PingInterval(2*time.Second),
		nats.ReconnectErrHandler(func(_ *nats.Conn, err error) { c.failure.Store(&err) }),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			// A refused password comes with every redial. Follow reports it, less often.
			if !errors.Is(err, nats.ErrAuthorization) {
				service.Logger.Warn("NATS reports an error", "error", err)
			}
		}),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) {
			if err != nil {
				c.failure.Store(&err)
			}
			if cancel := c.onLoss.Load(); cancel != nil {
				(*cancel)(fmt.Errorf("lost the connection to NATS: %w", *c.failure.Load()))
			}
		}),
	)...)
	if err != nil {
		return nil, fmt.Errorf("connect to NATS: %w", err)
	}
	return c, nil
}

// check says why the connection is down, if it is.
func (c *connection) check() error {
	if c.IsConnected() {
		return nil
	}
	return fmt.Errorf("not connected to NATS: %w", *c.failure.Load())
}

// whileUp returns a context that ends when the connection next breaks. There is one at a time.
func (c *connection) whileUp(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	c.onLoss.Store(&cancel)
	return ctx, func() { cancel(nil) }
}

// checkURL quotes nothing, unlike the client: in a malformed URL any part may be the password.
func checkURL(server string) error {
	scheme, rest, found := strings.Cut(server, "://")
	if !found {
		rest = server
	} else if !slices.Contains([]string{"nats", "tls", "ws", "wss"}, strings.ToLower(scheme)) {
		return errors.New("it must begin with nats://, tls://, ws:// or wss://")
	}
	at := strings.LastIndex(rest, "@") + 1
	credentials, address := rest[:at], rest[at:]
	if _, err := url.Parse("//" + credentials + "host"); err != nil || strings.ContainsAny(credentials, "/?#") {
		return errors.New("percent-encode the special characters in its user and password")
	}
	if parsed, err := url.Parse("//" + address); err != nil || parsed.Hostname() == "" {
		return errors.New("its host or port is missing or malformed (commas separate servers, so write one in a password as %2C)")
	}
	return nil
}
