// Package readmodel has what a service needs to keep tables in Postgres that follow the log:
// connections, a schema that sets itself up, a cursor, and values that are never refused.
package readmodel

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// CheckTimeout is how soon a Postgres that does not answer counts as down.
const CheckTimeout = 5 * time.Second

// Writing lets a writer see what the one before it committed while it waited for the cursor.
var Writing = pgx.TxOptions{IsoLevel: pgx.ReadCommitted}

// NewPool takes a URL that package leader has checked, and does not connect. A timeout of zero is none.
func (s Schema) NewPool(url string, size int32, statementTimeout time.Duration) (*pgxpool.Pool, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		return nil, fmt.Errorf("read the Postgres URL: %w", err)
	}
	config.MaxConns = size
	config.ConnConfig.RuntimeParams["application_name"] = "usher-" + s.Name
	config.ConnConfig.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	if config.ConnConfig.ConnectTimeout == 0 {
		config.ConnConfig.ConnectTimeout = CheckTimeout
	}
	config.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
		// A writer that freezes must let go of the cursor. A plan that was made while the
		// tables were empty must not be kept, and compiling one takes longer than running it.
		_, err := conn.Exec(ctx, `SELECT
			set_config('statement_timeout', $1, false), set_config('idle_in_transaction_session_timeout', '30s', false),
			set_config('plan_cache_mode', 'force_custom_plan', false), set_config('jit', 'off', false)`,
			strconv.FormatInt(statementTimeout.Milliseconds(), 10))
		return err
	}
	return pgxpool.NewWithConfig(context.Background(), config)
}
