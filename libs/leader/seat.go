package leader

import (
	"context"
	"errors"
	"hash/fnv"
	"slices"

	"github.com/jackc/pgx/v5"
)

// memberLock is the number of the lock that every candidate for a sharded role shares,
// so that they can count one another. Shards have the numbers from zero.
const memberLock = 1 << 30

// seat is one session's locks.
type seat struct {
	conn *pgx.Conn
	// class is the first half of each lock's key. It must never change for a role, since
	// old and new versions contend during an upgrade.
	class  int32
	shards int
	joined bool
	held   []int
}

func newSeat(conn *pgx.Conn, role string, shards int) *seat {
	hash := fnv.New32a()
	hash.Write([]byte("usher/" + role))
	return &seat{conn: conn, class: int32(hash.Sum32() >> 1), shards: shards}
}

// renew keeps the lease alive and, if compete is set, takes what is free of this
// process's share. It returns the shards to keep, which may be fewer than it holds.
func (s *seat) renew(ctx context.Context, compete bool) ([]int, error) {
	ctx, cancel := context.WithTimeout(ctx, leaseTime-renewPeriod)
	defer cancel()
	if !compete || s.shards == 1 && len(s.held) == 1 {
		return s.held, s.conn.Ping(ctx)
	}
	members, err := s.survey(ctx)
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(members, func(m member) bool { return m.Self }) {
		return nil, errors.New("its locks are gone; a pooler must be in session mode")
	}
	most := allowance(members, s.shards)
	for shard := 0; shard < s.shards && len(s.held) < most; shard++ {
		if slices.ContainsFunc(members, func(m member) bool { return slices.Contains(m.Shards, shard) }) {
			continue
		}
		var won bool
		if err := s.conn.QueryRow(ctx, "SELECT pg_try_advisory_lock($1, $2)", s.class, shard).Scan(&won); err != nil {
			return nil, err
		}
		if won {
			s.held = append(s.held, shard)
		}
	}
	slices.Sort(s.held)
	return slices.Clone(s.held[:min(most, len(s.held))]), nil
}

// survey lists the candidates, those with the most shards first.
func (s *seat) survey(ctx context.Context) ([]member, error) {
	joining := !s.joined
	if s.joined = true; s.shards == 1 {
		return []member{{Self: true}}, nil // there is nothing to divide
	}
	if joining {
		if _, err := s.conn.Exec(ctx, "SELECT pg_advisory_lock_shared($1, $2)", s.class, memberLock); err != nil {
			return nil, err
		}
	}
	rows, _ := s.conn.Query(ctx, `
		SELECT pid = pg_backend_pid(), array_remove(array_agg(objid::int), $2) FROM pg_locks
		WHERE locktype = 'advisory' AND granted AND objsubid = 2 AND classid::bigint = $1
			AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
		GROUP BY pid ORDER BY count(*) DESC, pid`, s.class, memberLock)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[member])
}

func (s *seat) keepOnly(ctx context.Context, kept []int) error {
	ctx, cancel := context.WithTimeout(ctx, leaseTime)
	defer cancel()
	for _, shard := range s.held {
		if !slices.Contains(kept, shard) {
			if _, err := s.conn.Exec(ctx, "SELECT pg_advisory_unlock($1, $2)", s.class, shard); err != nil {
				return err
			}
		}
	}
	s.held = slices.Clone(kept)
	return nil
}

type member struct {
	Self   bool
	Shards []int
}

// allowance returns how many shards this process may hold. The remainder of an even
// division goes to those who hold the most already, so that as few as possible move.
func allowance(members []member, shards int) int {
	rank := slices.IndexFunc(members, func(m member) bool { return m.Self })
	if rank < shards%len(members) {
		return shards/len(members) + 1
	}
	return shards / len(members)
}
