package history

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"usher.dev/usher/libs/readmodel"
)

// ErrOvertaken ends a writer that finds the cursor moved by another.
var ErrOvertaken = errors.New("another writer has moved history's cursor")

// cursor names the last record that history holds.
type cursor struct {
	readmodel.Cursor
	// The log has been read without a break since this record.
	JoinedSequence uint64
	JoinedTime     time.Time
}

func (c cursor) begun() bool { return c.Log != "" }

func (c cursor) position() Position {
	if !c.begun() {
		return Position{}
	}
	return Position{c.Sequence, c.Time}
}

func readCursor(ctx context.Context, db querier) (cursor, error) {
	rows, _ := db.Query(ctx, "SELECT log, sequence, digest, time, joined_sequence, joined_time FROM visibility.cursor")
	c, err := pgx.CollectExactlyOneRow(rows, pgx.RowToStructByPos[cursor])
	if err != nil {
		return c, fmt.Errorf("read history's cursor: %w", err)
	}
	c.Time, c.JoinedTime = c.Time.UTC(), c.JoinedTime.UTC()
	return c, nil
}

// moveCursor also keeps every other writer out until the transaction ends.
func moveCursor(ctx context.Context, tx pgx.Tx, from, to cursor) error {
	moved, err := tx.Exec(ctx, `
		UPDATE visibility.cursor SET log = $4, sequence = $5, digest = $6, time = $7, joined_sequence = $8, joined_time = $9
		WHERE log = $1 AND sequence = $2 AND digest = $3`,
		from.Log, from.Sequence, from.Digest, to.Log, to.Sequence, to.Digest, to.Time, to.JoinedSequence, to.JoinedTime)
	if err == nil && moved.RowsAffected() == 0 {
		return ErrOvertaken
	}
	return err
}
