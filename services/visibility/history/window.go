package history

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	defaultLength = time.Hour
	usualPoints   = 120
	maxPoints     = 1000
	day           = 24 * time.Hour
)

// roundSteps are those that a clock's face suggests.
var roundSteps = []time.Duration{
	slot, 10 * time.Second, 15 * time.Second, 30 * time.Second,
	time.Minute, 2 * time.Minute, 5 * time.Minute, 10 * time.Minute, 15 * time.Minute, 30 * time.Minute,
	time.Hour, 2 * time.Hour, 3 * time.Hour, 6 * time.Hour, 12 * time.Hour,
}

// Range is the time that was asked about. Whatever is zero gets its default.
type Range struct {
	Start, End time.Time
	Step       time.Duration
}

// RangeError says which parameter is at fault.
type RangeError struct{ error }

// window is a Range cut into steps.
type window struct {
	step time.Duration
	// edges has the beginning of each step, and the end of the last. They are multiples of
	// the step, so that a chart which is drawn again keeps its shape.
	edges   []time.Time
	present time.Time
	gaps    []gap
}

type gap struct {
	// Start is nil for all time before the end.
	Start *time.Time
	End   time.Time
}

func newWindow(r Range, present time.Time) (window, error) {
	end := r.End
	if end.IsZero() {
		end = present
	}
	start := r.Start
	if start.IsZero() {
		start = end.Add(-defaultLength)
	}
	w, length := window{step: r.Step, present: present}, end.Sub(start)
	if w.step == 0 {
		w.step = length / usualPoints
		if i, _ := slices.BinarySearch(roundSteps, w.step); i < len(roundSteps) {
			w.step = roundSteps[i]
		} else {
			w.step = max(w.step, day)
		}
	}
	w.step = (w.step + w.span() - 1).Truncate(w.span())
	if points := (length + w.step - 1) / w.step; points > maxPoints {
		return w, RangeError{fmt.Errorf(`parameter "step" is too short: %s gives %d points, and the most is %d`, w.step, points, maxPoints)}
	}
	end = earlier(end, present)
	w.edges = []time.Time{start.UTC().Truncate(w.step)}
	for edge := w.edges[0]; start.Before(end) && edge.Before(end); {
		edge = edge.Add(w.step)
		w.edges = append(w.edges, edge)
	}
	return w, nil
}

// span is the longest of the spans that fits in a step.
func (w *window) span() time.Duration {
	i, exact := slices.BinarySearch(spans, w.step)
	if exact {
		return spans[i]
	}
	return spans[max(0, i-1)]
}

func (w *window) steps() int       { return len(w.edges) - 1 }
func (w *window) start() time.Time { return w.edges[0] }
func (w *window) end() time.Time   { return w.edges[w.steps()] }

func (w *window) readGaps(ctx context.Context, db querier) (err error) {
	rows, _ := db.Query(ctx, `
		SELECT start_time, end_time FROM visibility.gaps
		WHERE end_time > $1 AND (start_time IS NULL OR start_time < $2) ORDER BY end_time`, w.start(), w.end())
	w.gaps, err = pgx.CollectRows(rows, pgx.RowToStructByPos[gap])
	return err
}

// clamp moves an edge up to the horizon, before which readings may have been deleted.
func (w *window) clamp(edge time.Time) time.Time {
	if len(w.gaps) > 0 && w.gaps[0].Start == nil {
		return later(edge, w.gaps[0].End.Truncate(slot))
	}
	return edge
}

// known returns how much of a step history knows.
func (w *window) known(step int) time.Duration {
	start, end := w.edges[step], earlier(w.edges[step+1], w.present)
	known := end.Sub(start)
	for _, g := range w.gaps {
		from, to := g.within(start, end)
		known -= max(0, to.Sub(from))
	}
	return known
}

func (g gap) within(start, end time.Time) (from, to time.Time) {
	if g.Start != nil {
		start = later(start, *g.Start)
	}
	return start, earlier(end, g.End)
}

func earlier(a, b time.Time) time.Time { return slices.MinFunc([]time.Time{a, b}, time.Time.Compare) }
func later(a, b time.Time) time.Time   { return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare) }
