package doctor

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5/pgconn"
)

// poolerRounds is for a busy pool, where other clients may by chance leave each of ours its own backend.
const poolerRounds = 10

// checkPooler looks for the very thing that breaks a lock: a session whose backend is not its own.
//
// An idle pool gives a lone client the same backend every time. So a second client holds a transaction
// open, and then either it has the first one's backend, or the first is given another.
func (db *database) checkPooler(ctx context.Context, t topic) (finding, error) {
	shared := func(mode string) finding {
		return t.says(problem, "A pooler in %s mode passes sessions from client to client, and the leaders' locks with them", mode).
			fix("Connect directly, or through a pool with pool_mode = session")
	}
	own, err := db.backend(ctx)
	if err != nil {
		return finding{}, err
	}
	second := &database{config: db.config, timeout: db.timeout}
	if err := second.open(ctx); errors.Is(err, context.DeadlineExceeded) {
		return t.says(problem, "A second connection got no answer, as when a pool in session mode is full").
			fix("Raise the pool's size to %d or more", 2*connectionsPerSet), nil
	} else if err != nil {
		return finding{}, fmt.Errorf("a second connection failed: %w", err)
	}
	defer second.close(ctx)

	for range poolerRounds {
		err := second.run(ctx, "BEGIN")
		if refusal, refused := errors.AsType[*pgconn.PgError](err); refused && refusal.Code == protocolViolation {
			return shared("statement"), nil
		} else if err != nil {
			return finding{}, err
		}
		theirs, err := second.backend(ctx)
		now := own
		if err == nil && theirs != own { // or there might be no other to wait for
			now, err = db.backend(ctx)
		}
		if err = errors.Join(err, second.run(ctx, "ROLLBACK")); err != nil {
			return finding{}, err
		}
		if theirs == own || now != own {
			return shared("transaction"), nil
		}
	}
	// A pooler makes up the process ID that it gives at login.
	if db.conn.PgConn().PID() != own {
		return t.says(ok, "There is one, in session mode; two of each service need a pool of %d", 2*connectionsPerSet), nil
	}
	return t.says(ok, "There is none: each connection has its own session"), nil
}

// protocolViolation is how PgBouncer refuses a transaction.
const protocolViolation = "08P01"

func (db *database) backend(ctx context.Context) (pid uint32, err error) {
	err = db.ask(ctx, "SELECT pg_backend_pid()", nil, &pid)
	return pid, err
}

func (db *database) run(ctx context.Context, sql string) error {
	ctx, cancel := context.WithTimeout(ctx, db.timeout)
	defer cancel()
	_, err := db.conn.Exec(ctx, sql)
	return err
}
