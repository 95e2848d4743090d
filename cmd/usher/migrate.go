package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"usher.dev/usher/libs/leader"
	"usher.dev/usher/libs/readmodel"
	"usher.dev/usher/services/queuesync/ledger"
	"usher.dev/usher/services/visibility/history"
)

func migrateCommand() *cobra.Command {
	var postgresURL string
	cmd := &cobra.Command{
		Use:   "migrate --postgres-url URL",
		Short: "Bring every service's schema in Postgres up to date",
		Long: `Bring every service's schema in Postgres up to date, and exit.

Services do the same by themselves when they start, so this only finds trouble sooner.
It is safe to repeat, and to run beside them: all take turns by an advisory lock.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if postgresURL == "" {
				return errors.New("--postgres-url (or USHER_POSTGRES_URL) is required")
			}
			if err := leader.Check(cmd.Context(), postgresURL); err != nil {
				return fmt.Errorf("--postgres-url (or USHER_POSTGRES_URL): %w", err)
			}
			for _, schema := range []readmodel.Schema{history.Schema, ledger.Schema} {
				if err := migrate(cmd.Context(), schema, postgresURL); err != nil {
					return err
				}
				fmt.Fprintf(cmd.OutOrStdout(), "Schema %s is at version %d.\n", schema.Name, schema.Version)
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&postgresURL, "postgres-url", "", "`URL` of Usher's Postgres database")
	return cmd
}

func migrate(ctx context.Context, schema readmodel.Schema, postgresURL string) error {
	pool, err := schema.NewPool(postgresURL, 1, 0)
	if err != nil {
		return err
	}
	defer pool.Close()
	return schema.Prepare(ctx, pool)
}
