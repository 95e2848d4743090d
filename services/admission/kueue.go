package admission

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/metric"

	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/state"
)

// reportKueue has every replica say whether it leaves the decisions to Kueue.
func reportKueue(meter metric.Meter, log *eventlog.Log, observe bool) error {
	live, err1 := meter.Int64ObservableGauge("usher_kueue_lease_live", metric.WithDescription("1 while Kueue's leader Lease is live, and Usher decides nothing."))
	observing, err2 := meter.Int64ObservableGauge("usher_observing", metric.WithDescription("1 in observe mode."))
	asNumber := map[bool]int64{true: 1}
	_, err3 := meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		log.Read(func(s *state.State) {
			o.ObserveInt64(live, asNumber[s.Kueue().GetLiveLease() != ""])
			o.ObserveInt64(observing, asNumber[observe || s.Kueue().GetObserved()])
		})
		return nil
	}, live, observing)
	return errors.Join(err1, err2, err3)
}
