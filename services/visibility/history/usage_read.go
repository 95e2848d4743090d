package history

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
	"usher.dev/usher/services/visibility/access"
)

// maxNamed is how many LocalQueues a ClusterQueue's history tells apart.
const maxNamed = 20

// Usage is a question about a ClusterQueue, or else about a LocalQueue. The caller may see it.
type Usage struct {
	ClusterQueue, Namespace, LocalQueue string
	// Exists says that the queue does now, and so is not ErrUnknown even if it has no past.
	Exists bool
	Range  Range
	// Scope says which of a ClusterQueue's LocalQueues may be named.
	Scope access.Scope
}

// Usage answers, but for the position.
func (h *History) Usage(ctx context.Context, q Usage) (*visibilityv1.GetUsageHistoryResponse, Position, error) {
	out := &visibilityv1.GetUsageHistoryResponse{}
	at, err := h.read(ctx, func(ctx context.Context, db querier, at Position) error {
		w, err := newWindow(q.Range, at.Time)
		if err != nil {
			return err
		}
		out.Step = durationpb.New(w.step)
		all, err := q.series(ctx, db)
		if err != nil || w.steps() == 0 {
			return err
		}
		if err := w.readGaps(ctx, db); err != nil {
			return err
		}
		for _, g := range w.gaps {
			from, to := g.within(w.start(), w.end())
			out.Gaps = append(out.Gaps, &visibilityv1.Gap{Start: timestamppb.New(from), End: timestamppb.New(to)})
		}
		if q.ClusterQueue == "" {
			out.Points, err = w.ofLocalQueue(ctx, db, q, all)
		} else {
			out.Points, out.LocalQueues, err = w.ofClusterQueue(ctx, db, series{ClusterQueue: q.ClusterQueue}, all)
		}
		return err
	})
	return out, at, err
}

// series returns those of the queue that may be named.
func (q Usage) series(ctx context.Context, db querier) ([]series, error) {
	const query = "SELECT cluster_queue, namespace, local_queue FROM visibility.series WHERE "
	var rows pgx.Rows
	if q.ClusterQueue == "" {
		rows, _ = db.Query(ctx, query+"namespace = $1 AND local_queue = $2", q.Namespace, q.LocalQueue)
	} else {
		rows, _ = db.Query(ctx, query+"cluster_queue = $1 AND ($2 OR namespace = ANY($3) OR namespace = '')",
			q.ClusterQueue, q.Scope.Everything, q.Scope.Namespaces)
	}
	all, err := pgx.CollectRows(rows, pgx.RowToStructByPos[series])
	if err == nil && len(all) == 0 && !q.Exists {
		return nil, ErrUnknown
	}
	return all, err
}

func (w *window) ofLocalQueue(ctx context.Context, db querier, q Usage, parts []series) ([]*visibilityv1.Point, error) {
	curves, err := w.curves(ctx, db, parts, w.edges)
	if err != nil {
		return nil, err
	}
	sum := w.flatCurve()
	for _, part := range parts {
		sum.addAll(curves[part], one)
	}
	longest, err := w.longestWaits(ctx, db, "local_queue", "namespace = $5 AND local_queue = $6", q.Namespace, q.LocalQueue)
	return w.points(sum, longest[q.LocalQueue]), err
}

// ofClusterQueue never reads the LocalQueues that it does not name: they are what is left of the whole.
func (w *window) ofClusterQueue(ctx context.Context, db querier, whole series, visible []series) ([]*visibilityv1.Point, []*visibilityv1.Series, error) {
	named, err := w.largest(ctx, db, visible)
	if err != nil {
		return nil, nil, err
	}
	curves, err := w.curves(ctx, db, append([]series{whole}, named...), w.edges)
	if err != nil {
		return nil, nil, err
	}
	paths := make([]string, len(named))
	for i, s := range named {
		paths[i] = s.Namespace + "/" + s.LocalQueue
	}
	longest, err := w.longestWaits(ctx, db,
		"CASE WHEN namespace || '/' || local_queue = ANY($6) THEN namespace || '/' || local_queue ELSE '' END", "cluster_queue = $5", whole.ClusterQueue, paths)
	if err != nil {
		return nil, nil, err
	}

	var parts []*visibilityv1.Series
	others := curves[whole].withShare(shared)
	for i, s := range named {
		parts = append(parts, &visibilityv1.Series{Namespace: s.Namespace, Name: s.LocalQueue, Points: w.points(curves[s], longest[paths[i]])})
		others.addAll(curves[s], minusOne)
	}
	if slices.ContainsFunc(others, figures.busy) {
		parts = append(parts, &visibilityv1.Series{Points: w.points(others, longest[""])})
	}
	points := w.points(curves[whole].withShare(nominal), nil)
	for _, waits := range longest {
		for i, p := range points {
			p.MaxWaitSeconds = max(p.MaxWaitSeconds, waits[i])
		}
	}
	return points, parts, nil
}

// largest ranks one ClusterQueue's LocalQueues by the sum of the fractions that they had of
// what it used of each resource, and then by their lines.
func (w *window) largest(ctx context.Context, db querier, all []series) ([]series, error) {
	curves, err := w.curves(ctx, db, all, []time.Time{w.start(), w.end()})
	if err != nil {
		return nil, err
	}
	var busy []series
	fraction := map[series]float64{}
	for _, s := range all {
		if total := curves[s][0]; s != s.whole() && total.busy() {
			busy = append(busy, s)
			for _, resource := range slices.Sorted(maps.Keys(maps.Collect(total.each(used)))) {
				fraction[s] += ratio(total.get(used.of(resource)), curves[s.whole()][0].get(used.of(resource)))
			}
		}
	}
	slices.SortFunc(busy, func(a, b series) int {
		return cmp.Or(cmp.Compare(fraction[b], fraction[a]), curves[b][0].get(pending).Cmp(curves[a][0].get(pending)),
			cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.LocalQueue, b.LocalQueue))
	})
	return busy[:min(len(busy), maxNamed)], nil
}
