package telemetry

import (
	"errors"
	"log/slog"
	"net"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/trace"
)

func TestALineNamesItsSpan(t *testing.T) {
	span := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{15: 1}, SpanID: trace.SpanID{7: 2}})
	for format, want := range map[LogFormat]string{
		Text: `level=WARN msg=late service=ingest after=1.5s at=127.0.0.1:80 error=refused trace_id=00000000000000000000000000000001 span_id=0000000000000002`,
		JSON: `"level":"WARN","msg":"late","service":"ingest","after":"1.5s","at":"127.0.0.1:80","error":"refused","trace_id":"00000000000000000000000000000001","span_id":"0000000000000002"}`,
	} {
		var out strings.Builder
		logger := NewLogger(&out, format, slog.LevelInfo).With("service", "ingest")
		logger.WarnContext(trace.ContextWithSpanContext(t.Context(), span), "late",
			"after", 1500*time.Millisecond, "at", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 80}, "error", errors.New("refused"))
		logger.InfoContext(t.Context(), "untraced")
		if first, second, _ := strings.Cut(out.String(), "\n"); !strings.HasSuffix(first, want) || strings.Contains(second, "trace_id") {
			t.Errorf("in %s:\n%s", format, &out)
		}
	}
}
