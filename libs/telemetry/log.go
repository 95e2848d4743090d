// Package telemetry is how a process writes its logs and exports its traces, and how a
// job's trace passes from one service to the next.
package telemetry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"

	"go.opentelemetry.io/otel/trace"
)

// LogFormat is how log lines are written. It is a flag's value.
type LogFormat string

// The formats.
const (
	Text LogFormat = "text"
	JSON LogFormat = "json"
)

func (f *LogFormat) String() string { return string(*f) }

// Type implements pflag.Value.
func (f *LogFormat) Type() string { return "format" }

// Set implements pflag.Value.
func (f *LogFormat) Set(text string) error {
	if format := LogFormat(text); format != Text && format != JSON {
		return errors.New("must be text or json")
	}
	*f = LogFormat(text)
	return nil
}

// NewLogger returns a logger that adds trace_id and span_id to a line whose context has a span.
func NewLogger(w io.Writer, format LogFormat, level slog.Level) *slog.Logger {
	if format == JSON {
		return slog.New(traced{slog.NewJSONHandler(w, &slog.HandlerOptions{Level: level, ReplaceAttr: spellOut})})
	}
	return slog.New(traced{slog.NewTextHandler(w, &slog.HandlerOptions{Level: level})})
}

// spellOut keeps durations and addresses as they read in text. In JSON they would be nanoseconds and structs.
func spellOut(_ []string, a slog.Attr) slog.Attr {
	if kind := a.Value.Kind(); kind == slog.KindDuration || kind == slog.KindAny {
		if value, ok := a.Value.Any().(fmt.Stringer); ok {
			return slog.String(a.Key, fmt.Sprint(value))
		}
	}
	return a
}

type traced struct{ slog.Handler }

func (h traced) Handle(ctx context.Context, line slog.Record) error {
	if span := trace.SpanContextFromContext(ctx); span.IsValid() {
		line = line.Clone()
		line.AddAttrs(slog.String("trace_id", span.TraceID().String()), slog.String("span_id", span.SpanID().String()))
	}
	return h.Handler.Handle(ctx, line)
}

func (h traced) WithAttrs(attrs []slog.Attr) slog.Handler { return traced{h.Handler.WithAttrs(attrs)} }

func (h traced) WithGroup(name string) slog.Handler { return traced{h.Handler.WithGroup(name)} }
