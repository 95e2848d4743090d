package fairshare

import (
	"math"
	"math/bits"
)

// Tariff scores an account after any number of entry penalties at once. It takes them as
// whole amounts, so the order in which they were added up cannot show in the score. That
// may differ in its last bits from what ChargeEntry, which rounds each time, leads to.
type Tariff []Rate

// Rate is what the entry of a core, byte or device of one flavor costs.
type Rate struct {
	perUnit float64 // of an amount as quota counts it
	cost    float64
}

// Rate returns the one for a resource at a flavor's price.
func (s Scale) Rate(resource string, price float64, p Policy) Rate {
	_, fraction := decay(p.SamplingInterval, p.HalfLife)
	rate := Rate{perUnit: 1, cost: s.Cost(resource, float64(price*fraction))}
	if resource == cpu {
		rate.perUnit = 1000
	}
	return rate
}

// Score takes an account's score at weight one, and a total for each rate. It never
// falls when a total rises.
func (t Tariff) Score(unweighted float64, totals []Total, queueWeight float64) float64 {
	if queueWeight <= 0 {
		return math.Inf(1)
	}
	for i, total := range totals {
		if total != (Total{}) {
			amount := float64(float64(total.high)*(1<<64)) + float64(total.low)
			unweighted += float64(amount / t[i].perUnit * t[i].cost)
		}
	}
	return unweighted / queueWeight
}

// Total is a sum of amounts that cannot overflow.
type Total struct{ high, low uint64 }

// Add adds an amount n times. A negative n takes back what was added.
func (t *Total) Add(amount int64, n int) {
	high, low := bits.Mul64(uint64(amount), uint64(max(n, -n)))
	var carry uint64
	if n >= 0 {
		t.low, carry = bits.Add64(t.low, low, 0)
		t.high += high + carry
	} else {
		t.low, carry = bits.Sub64(t.low, low, 0)
		t.high -= high + carry
	}
}
