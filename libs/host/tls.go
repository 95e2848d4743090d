package host

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"log/slog"
	"path/filepath"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
)

// rereadPeriod is how often, at most, a handshake looks for a new certificate.
const rereadPeriod = time.Second

// Certificate is the tls.crt and tls.key in a directory, such as a mounted Secret. It
// follows them as they are replaced.
type Certificate struct {
	dir    string
	logger *slog.Logger

	mu      sync.Mutex
	pair    *tls.Certificate
	read    time.Time
	problem string // the last one logged
}

// LoadCertificate fails unless dir holds a pair now.
func LoadCertificate(dir string, logger *slog.Logger) (*Certificate, error) {
	c := &Certificate{dir: dir, logger: logger, read: time.Now()}
	var err error
	c.pair, err = c.load()
	return c, err
}

// ReportExpiry says in a metric when the certificate that is being served ends, which is how a
// rotation that has stopped is noticed. use names it there.
func (s *Service) ReportExpiry(use string, c *Certificate) error {
	expiry, err := s.Meter.Int64ObservableGauge("usher_certificate_expiry_timestamp_seconds", metric.WithDescription("When the certificate that is being served expires."))
	if err != nil {
		return err
	}
	_, err = s.Meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		o.ObserveInt64(expiry, c.Leaf().NotAfter.Unix(), metric.WithAttributes(attribute.String("certificate", use)))
		return nil
	}, expiry)
	return err
}

// Config returns a server's configuration. It offers HTTP/2, which gRPC needs.
func (c *Certificate) Config() *tls.Config {
	return &tls.Config{
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return c.current(), nil },
		NextProtos:     []string{"h2", "http/1.1"},
	}
}

// Leaf returns the certificate that is being served.
func (c *Certificate) Leaf() *x509.Certificate { return c.current().Leaf }

// current keeps the last good pair, since the two files may not be replaced at once.
func (c *Certificate) current() *tls.Certificate {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.read) < rereadPeriod {
		return c.pair
	}
	c.read = time.Now()
	pair, err := c.load()
	if err != nil {
		if err.Error() != c.problem {
			c.problem = err.Error()
			c.logger.Warn("cannot read a certificate again, and so serving the previous one", "directory", c.dir, "error", err)
		}
		return c.pair
	}
	if !bytes.Equal(pair.Leaf.Raw, c.pair.Leaf.Raw) {
		c.logger.Info("serving a new certificate", "directory", c.dir, "expires", pair.Leaf.NotAfter)
	}
	c.pair, c.problem = pair, ""
	return pair
}

func (c *Certificate) load() (*tls.Certificate, error) {
	pair, err := tls.LoadX509KeyPair(filepath.Join(c.dir, "tls.crt"), filepath.Join(c.dir, "tls.key"))
	return &pair, err
}
