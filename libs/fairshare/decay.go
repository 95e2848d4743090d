// Package fairshare keeps each queue's decayed usage and turns it into a score.
//
// Usage is the exact integral of reserved quota under exponential decay:
//
//	C(t) = C(t0)·k + reserved·(1 − k),   k = 2^(−(t − t0)/halfLife)
//
// Every replica must get the same bits on every CPU, so the core's
// floating-point products are in this package, under three rules: no math.Exp or
// math.Pow, whose results depend on the architecture; every product is wrapped in
// float64(), which forbids the compiler to fuse it with a sum; and sums run in
// the order of resource names.
package fairshare

import (
	"math"
	"time"
)

// Kueue's defaults, except that its half-life of zero turns fair sharing off.
const (
	DefaultHalfLife         = 168 * time.Hour
	DefaultSamplingInterval = 5 * time.Minute
)

// seriesTerms takes the error of 1 − e^(−x) below one bit for x up to ln 2.
const seriesTerms = 18

// decay returns k and 1 − k. It computes both, since 1 − k is tiny over a short
// time and would lose its digits in a subtraction.
func decay(elapsed, halfLife time.Duration) (kept, replaced float64) {
	x := float64(float64(elapsed%halfLife) / float64(halfLife) * math.Ln2)
	for n := seriesTerms; n >= 1; n-- {
		replaced = float64(x / float64(n) * (1 - replaced))
	}
	halvings := elapsed / halfLife
	if halvings == 0 {
		return 1 - replaced, replaced
	}
	kept = math.Ldexp(1-replaced, -int(min(halvings, 2000)))
	return kept, 1 - kept
}
