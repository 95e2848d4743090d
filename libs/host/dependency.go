package host

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
)

const (
	// reminderPeriod is how often an outage that lasts is logged again.
	reminderPeriod = 30 * time.Second
	// earlyLines is how many different errors are logged without that wait. The first is often only a broken
	// connection, and the next names the cause. But one that has a port number is different every time.
	earlyLines = 5
)

// Dependency is something that a service needs and may lose. Its state shows in the
// metric usher_dependency_up and in the log, but never in readiness.
type Dependency struct {
	logger *slog.Logger

	mu     sync.Mutex
	err    error
	since  time.Time // when the outage was first reported
	logged time.Time
	lines  int // logged of this outage
}

// Dependency adds one. It counts as down until it is reported up.
func (s *Service) Dependency(name string) (*Dependency, error) {
	d := &Dependency{logger: s.Logger.With("dependency", name), err: fmt.Errorf("%s has not been reached yet", name)}
	up, err := s.Meter.Int64ObservableGauge("usher_dependency_up", metric.WithDescription("1 while the service can use the dependency."))
	if err != nil {
		return nil, err
	}
	labels := metric.WithAttributes(attribute.String("service", s.Name), attribute.String("dependency", name))
	_, err = s.Meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		if d.Err() == nil {
			o.ObserveInt64(up, 1, labels)
		} else {
			o.ObserveInt64(up, 0, labels)
		}
		return nil
	}, up)
	return d, err
}

// Report notes how the latest use went. Nil means well.
func (d *Dependency) Report(err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	previous := d.err
	d.err = err
	switch {
	case err == nil && !d.since.IsZero():
		d.logger.Info("a dependency is back", "after", time.Since(d.since).Round(time.Millisecond))
		d.since = time.Time{}
	case err == nil:
	case d.since.IsZero():
		d.since, d.lines = time.Now(), 0
		d.logOutage()
	case time.Since(d.logged) > reminderPeriod, d.lines < earlyLines && err.Error() != previous.Error():
		d.logOutage()
	}
}

func (d *Dependency) logOutage() {
	d.logged = time.Now()
	d.lines++
	d.logger.Error("a dependency is down", "error", d.err)
}

// Err says why it is down, or is nil.
func (d *Dependency) Err() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.err
}
