package leader

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// Check says why that database could not hold an election now, if it could not.
func Check(ctx context.Context, postgresURL string) error {
	config, err := Configure(postgresURL)
	if err != nil {
		return err
	}
	conn, err := openSession(ctx, config)
	if err == nil {
		closeSession(ctx, conn)
	}
	return err
}

// Configure reads a URL as a candidate does, for a host that takes writes. Its errors quote no password.
func Configure(url string) (*pgx.ConnConfig, error) {
	config, err := parseURL(url)
	if err != nil {
		return nil, fmt.Errorf("read the Postgres URL: %w", err)
	}
	// A hot standby grants locks of its own.
	config.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = leaseTime
	}
	return config, nil
}

// parseURL first refuses the mistakes after which pgx would take the password for
// something else, and so quote it in an error or send it to DNS.
func parseURL(url string) (*pgx.ConnConfig, error) {
	scheme, rest, _ := strings.Cut(url, "://")
	if scheme != "postgres" && scheme != "postgresql" {
		return nil, errors.New("it must begin with postgres:// or postgresql://")
	}
	if at := strings.LastIndex(rest, "@"); at >= 0 && strings.ContainsAny(rest[:at], "/@") {
		return nil, errors.New("percent-encode each / in its user and password, and each @ but the one before its host")
	}
	return pgx.ParseConfig(url)
}

// openSession returns a session that Postgres ends once it has been idle for leaseTime.
func openSession(ctx context.Context, config *pgx.ConnConfig) (*pgx.Conn, error) {
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return nil, fmt.Errorf("connect to Postgres: %w", err)
	}
	lease := strconv.FormatInt(leaseTime.Milliseconds(), 10)
	if _, err := conn.Exec(ctx, `SELECT
		set_config('idle_session_timeout', $1, false), set_config('idle_in_transaction_session_timeout', $1, false),
		set_config('statement_timeout', '0', false), set_config('lock_timeout', '0', false)`, lease); err != nil {
		closeSession(ctx, conn)
		return nil, fmt.Errorf("set up the lease, which needs Postgres 14 or later, and no pooler in transaction mode: %w", err)
	}
	return conn, nil
}

func closeSession(ctx context.Context, conn *pgx.Conn) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = conn.Close(ctx) // the lease frees the lock if this does not
}
