package host

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
)

func TestAnErrorThatKeepsChangingDoesNotFloodTheLog(t *testing.T) {
	var log strings.Builder
	d := &Dependency{logger: slog.New(slog.NewTextHandler(&log, nil))}
	for outage := 1; outage <= 2; outage++ {
		for port := range 100 {
			d.Report(fmt.Errorf("read tcp 127.0.0.1:%d: connection reset by peer", port))
		}
		d.Report(nil)
		if lines := strings.Count(log.String(), "is down"); lines != outage*earlyLines {
			t.Errorf("%d outages have logged %d lines", outage, lines)
		}
	}
}
