// Command usher decides which batch jobs on a Kubernetes cluster may start.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/klog/v2"

	"usher.dev/usher/libs/config"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	if err := rootCommand().ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "usher:", err)
		os.Exit(1)
	}
}

func rootCommand() *cobra.Command {
	level := levelFlag{slog.LevelInfo}
	root := &cobra.Command{
		Use:           "usher",
		Short:         "Usher decides which batch jobs on a Kubernetes cluster may start",
		SilenceUsage:  true,
		SilenceErrors: true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			if err := config.BindEnv(cmd.Flags()); err != nil {
				return err
			}
			slog.SetDefault(slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: level.level})))
			klog.SetSlogLogger(slog.With("library", "client-go"))
			return nil
		},
	}
	root.PersistentFlags().Var(&level, "log-level", "debug, info, warn or error")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	root.AddCommand(devCommand(), frameworksCommand(), historyCommand(), serveCommand())
	nameVariables(root)
	return root
}

// nameVariables adds each flag's environment variable to its help.
func nameVariables(cmd *cobra.Command) {
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) { flag.Usage += " [$" + config.EnvName(flag.Name) + "]" })
	for _, child := range cmd.Commands() {
		nameVariables(child)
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
