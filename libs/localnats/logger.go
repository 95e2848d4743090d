package localnats

import (
	"fmt"
	"log/slog"
)

// logger writes the server's log. The server reports a failure to start only by calling Fatalf,
// on which its own logger would end the whole process.
type logger struct {
	out   *slog.Logger
	fatal chan error
}

func newLogger(out *slog.Logger) *logger { return &logger{out: out, fatal: make(chan error, 1)} }

// failure returns the first fatal error, if there has been one.
func (l *logger) failure() error {
	select {
	case err := <-l.fatal:
		return err
	default:
		return nil
	}
}

func (l *logger) Fatalf(format string, args ...any) {
	l.Errorf(format, args...)
	select {
	case l.fatal <- fmt.Errorf(format, args...):
	default:
	}
}

func (l *logger) Errorf(format string, args ...any)  { l.out.Error(fmt.Sprintf(format, args...)) }
func (l *logger) Warnf(format string, args ...any)   { l.out.Warn(fmt.Sprintf(format, args...)) }
func (l *logger) Noticef(format string, args ...any) { l.out.Info(fmt.Sprintf(format, args...)) }
func (l *logger) Debugf(string, ...any)              {}
func (l *logger) Tracef(string, ...any)              {}
