package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/spf13/cobra"

	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/host"
	"usher.dev/usher/services/visibility/history"
)

func historyCommand() *cobra.Command {
	var log eventlog.Config
	var postgresURL string
	rebuild := &cobra.Command{
		Use:   "rebuild",
		Short: "Write history anew from the log",
		Long: `Write anew the span of history that the log can still give, and leave the rest.

It is safe while Usher runs. History stops growing meanwhile, and nothing changes unless it succeeds.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch done, err := rebuildHistory(cmd.Context(), log, postgresURL); {
			case err != nil:
				return err
			case done.Records == 0:
				fmt.Fprintln(cmd.OutOrStdout(), "The log has nothing that history could be rebuilt from yet.")
			default:
				fmt.Fprintf(cmd.OutOrStdout(), "Rebuilt history from %s to %s (%d records).\n",
					done.From.UTC().Format(time.RFC3339), done.To.Format(time.RFC3339), done.Records)
			}
			return nil
		},
	}
	log.AddFlags(rebuild.Flags(), "`URL` of the NATS server that keeps the log")
	rebuild.Flags().StringVar(&postgresURL, "postgres-url", "", "`URL` of the Postgres database that keeps history")
	command := &cobra.Command{
		Use: "history", Short: "Look after the history in Postgres", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	command.AddCommand(rebuild)
	return command
}

func rebuildHistory(ctx context.Context, config eventlog.Config, postgresURL string) (done history.Rebuilt, err error) {
	switch {
	case config.URL == "":
		return done, errors.New("--nats-url (or USHER_NATS_URL) is required")
	case postgresURL == "":
		return done, errors.New("--postgres-url (or USHER_POSTGRES_URL) is required")
	}
	process, err := host.New(slog.Default())
	if err != nil {
		return done, err
	}
	service := process.Service("history")
	log, err := eventlog.Open(config, service)
	if err != nil {
		return done, err
	}
	defer log.Close()
	past, err := history.Open(postgresURL, log, service)
	if err != nil {
		return done, err
	}
	defer past.Close()
	return past.Rebuild(ctx)
}
