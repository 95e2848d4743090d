package main

import (
	"errors"
	"fmt"
	"log/slog"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/klog/v2"

	"usher.dev/usher/libs/telemetry"
)

const (
	logLevelFlag  = "log-level"
	logFormatFlag = "log-format"
)

func addLogFlags(flags *pflag.FlagSet) {
	flags.Var(&levelFlag{slog.LevelInfo}, logLevelFlag, "debug, info, warn or error")
	flags.Var(new(telemetry.Text), logFormatFlag, "text or json")
}

func logFormat(cmd *cobra.Command) telemetry.LogFormat {
	return telemetry.LogFormat(cmd.Flag(logFormatFlag).Value.String())
}

func newLogger(cmd *cobra.Command) *slog.Logger {
	return telemetry.NewLogger(cmd.ErrOrStderr(), logFormat(cmd), cmd.Flag(logLevelFlag).Value.(*levelFlag).level)
}

// startLogging sends the libraries' lines the same way as our own.
func startLogging(cmd *cobra.Command) {
	slog.SetDefault(newLogger(cmd))
	klog.SetSlogLogger(slog.With("library", "client-go"))
}

// reportFailure writes the error that ends the process, which is the line that a collector must not miss.
func reportFailure(root *cobra.Command, err error) {
	if logFormat(root) == telemetry.JSON {
		newLogger(root).Error("exiting", "error", err)
	} else {
		fmt.Fprintln(root.ErrOrStderr(), "usher:", err)
	}
}

type levelFlag struct{ level slog.Level }

func (f *levelFlag) String() string { return f.level.String() }
func (f *levelFlag) Type() string   { return "level" }

func (f *levelFlag) Set(text string) error {
	if f.level.UnmarshalText([]byte(text)) != nil {
		return errors.New("must be debug, info, warn or error")
	}
	return nil
}
