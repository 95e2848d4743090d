package history

import (
	"context"
	"math/big"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"google.golang.org/protobuf/types/known/timestamppb"

	"usher.dev/usher/libs/quota"
	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
)

// curve is how much each measure's integral grew in each step.
type curve []figures

// curves returns one for each series, and for the whole that each is a part of.
func (w *window) curves(ctx context.Context, db querier, all []series, edges []time.Time) (map[series]curve, error) {
	var wholes, parts []series
	for _, s := range all {
		if !slices.Contains(wholes, s.whole()) {
			wholes = append(wholes, s.whole())
		}
		if s != s.whole() {
			parts = append(parts, s)
		}
	}
	all, edges = slices.Concat(wholes, parts), slices.Clone(edges)
	for i := range edges {
		edges[i] = w.clamp(edges[i])
	}
	readings, err := readingsBefore(ctx, db, all, edges)
	if err != nil {
		return nil, err
	}
	curves, totals := map[series]curve{}, map[series][]figures{}
	for i, s := range all {
		for j, r := range readings[i] {
			var whole figures
			if s != s.whole() {
				whole = totals[s.whole()][j]
			}
			if totals[s] = append(totals[s], r.totals(earlier(edges[j], w.present), whole)); j > 0 {
				curves[s] = append(curves[s], totals[s][j].minus(totals[s][j-1]))
			}
		}
	}
	return curves, nil
}

func (c curve) addAll(other curve, factor *big.Int) {
	for i := range c {
		c[i].addAll(other[i], factor)
	}
}

func (w *window) flatCurve() curve {
	c := make(curve, w.steps())
	for i := range c {
		c[i] = figures{}
	}
	return c
}

// withShare returns a ClusterQueue's curve with that family as its fair share.
func (c curve) withShare(from family) curve {
	out := make(curve, len(c))
	for i, step := range c {
		out[i] = step.clone()
		for resource, total := range step.each(from) {
			out[i].add(share.of(resource), total, shareScale)
		}
	}
	return out
}

// busy reports whether there were any workloads.
func (f figures) busy() bool {
	for range f.each(used) {
		return true
	}
	return f[pending] != nil || f[admissions] != nil
}

// points takes the longest wait of each step, or nil if there was none in any.
func (w *window) points(c curve, longest []float64) []*visibilityv1.Point {
	points := make([]*visibilityv1.Point, len(c))
	for i, step := range c {
		p := &visibilityv1.Point{Time: timestamppb.New(w.edges[i]), Admissions: int32(step.get(admissions).Int64())}
		if points[i] = p; p.Admissions > 0 {
			p.MeanWaitSeconds = ratio(step.get(waited), big.NewInt(int64(p.Admissions)*1e6))
		}
		if longest != nil {
			p.MaxWaitSeconds = longest[i]
		}
		if known := big.NewInt(w.known(i).Microseconds()); known.Sign() > 0 {
			p.PendingWorkloads = ratio(step.get(pending), known)
			p.Usage, p.FairShare = means(step, used, known), means(step, share, new(big.Int).Mul(known, shareScale))
		}
	}
	return points
}

func means(step figures, of family, length *big.Int) map[string]float64 {
	means := map[string]float64{}
	for resource, total := range step.each(of) {
		divisor := length
		if resource == quota.CPU {
			divisor = new(big.Int).Mul(length, big.NewInt(1000))
		}
		// What is left of the shares when all have been taken away is rounding.
		if mean := ratio(total, divisor); mean > 1e-12 {
			means[resource] = mean
		}
	}
	return means
}

func ratio(a, b *big.Int) float64 {
	quotient, _ := new(big.Float).SetPrec(53).Quo(new(big.Float).SetInt(a), new(big.Float).SetInt(b)).Float64()
	return quotient
}

// longestWaits returns each step's, for each value of group among the rows that meet the condition.
// Both are SQL, whose parameters begin at $5.
func (w *window) longestWaits(ctx context.Context, db querier, group, condition string, args ...any) (map[string][]float64, error) {
	rows, _ := db.Query(ctx, `
		SELECT `+group+`, date_bin($4, start_time, $2), max(seconds) FROM visibility.longest_waits
		WHERE span_seconds = $1 AND start_time >= $2 AND start_time < $3 AND `+condition+` GROUP BY 1, 2`,
		append([]any{int(w.span().Seconds()), w.start(), w.end(), w.step}, args...)...)
	longest := map[string][]float64{}
	var name string
	var edge time.Time
	var seconds float64
	_, err := pgx.ForEachRow(rows, []any{&name, &edge, &seconds}, func() error {
		if longest[name] == nil {
			longest[name] = make([]float64, w.steps())
		}
		longest[name][edge.Sub(w.start())/w.step] = seconds
		return nil
	})
	return longest, err
}
