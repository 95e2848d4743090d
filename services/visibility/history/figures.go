package history

import (
	"iter"
	"maps"
	"math/big"
	"strings"
	"time"
)

// measure names one number of a series. The names are stored.
type measure string

const (
	pending measure = "pending"
	// weight is in billionths, and counts only while a LocalQueue has workloads.
	weight measure = "weight"

	// These have no level, and grow with each admission. Waits are in microseconds.
	admissions measure = "admissions"
	waited     measure = "waited"
)

// family is a measure that each resource has.
type family string

const (
	used family = "used:"
	// share is a LocalQueue's fair share, times shareScale.
	share family = "share:"

	// A ClusterQueue has a nominal quota, which is shared while any weight counts. perWeight
	// is then the share of each billionth of weight, times shareScale.
	nominal   family = "nominal:"
	shared    family = "shared:"
	perWeight family = "perWeight:"
)

// shareScale leaves perWeight enough digits under any weights.
var shareScale = new(big.Int).Lsh(big.NewInt(1), 128)

func (f family) of(resource string) measure { return measure(string(f) + resource) }

// figures are whole numbers, because a mean is the small difference of two integrals
// that grow for years. None is zero, and none is changed in place.
type figures map[measure]*big.Int

var zero, one, minusOne = new(big.Int), big.NewInt(1), big.NewInt(-1)

func (f figures) get(m measure) *big.Int {
	if n := f[m]; n != nil {
		return n
	}
	return zero
}

// add adds n times factor.
func (f figures) add(m measure, n, factor *big.Int) {
	sum := new(big.Int).Mul(n, factor)
	if f[m] = sum.Add(sum, f.get(m)); sum.Sign() == 0 {
		delete(f, m)
	}
}

func (f figures) addAll(other figures, factor *big.Int) {
	for m, n := range other {
		f.add(m, n, factor)
	}
}

func (f figures) minus(other figures) figures {
	difference := f.clone()
	difference.addAll(other, minusOne)
	return difference
}

func (f figures) clone() figures {
	clone := make(figures, len(f))
	maps.Copy(clone, f)
	return clone
}

func (f figures) equal(other figures) bool {
	return maps.EqualFunc(f, other, func(a, b *big.Int) bool { return a.Cmp(b) == 0 })
}

// each yields a family's figures by resource.
func (f figures) each(of family) iter.Seq2[string, *big.Int] {
	return func(yield func(string, *big.Int) bool) {
		for m, n := range f {
			if resource, found := strings.CutPrefix(string(m), string(of)); found && !yield(resource, n) {
				return
			}
		}
	}
}

// reading is a series from one change to the next. It gives each measure's integral over all
// earlier time, as offset + level × t, so the mean over any span takes only two readings.
//
// A LocalQueue's fair share changes whenever another one's first workload comes or last goes.
// So that this writes nothing for it, its share runs on its ClusterQueue's clock: the level
// is its weight, and t is the integral of the ClusterQueue's perWeight.
type reading struct {
	Levels  figures `json:"levels"`
	Offsets figures `json:"offsets"`
}

// totals returns the integrals up to t. whole is those of its ClusterQueue, or nil if it is one.
func (r reading) totals(t time.Time, whole figures) figures {
	totals := r.Offsets.clone()
	totals.addAll(r.Levels, big.NewInt(t.UnixMicro()))
	delete(totals, weight)
	for resource, clock := range whole.each(perWeight) {
		totals.add(share.of(resource), r.Levels.get(weight), clock)
	}
	return totals
}

// changed returns the reading that has those levels from t on, and the same totals at t.
func (r reading) changed(levels figures, t time.Time, whole figures) reading {
	return reading{levels, r.totals(t, whole).minus(reading{Levels: levels}.totals(t, whole))}
}
