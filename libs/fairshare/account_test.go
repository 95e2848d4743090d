package fairshare

import (
	"maps"
	"math"
	"testing"
	"time"

	"usher.dev/usher/libs/quota"
)

var (
	noon   = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	weekly = Policy{HalfLife: DefaultHalfLife, SamplingInterval: DefaultSamplingInterval}
)

// running returns an account that took some quota at noon.
func running() *Account {
	a := &Account{}
	a.Settle(noon, weekly)
	for resource, amount := range map[string]int64{quota.CPU: 2500, "memory": 3 << 30, "gpu": 1} {
		a.Reserve(resource, "any", amount, 1)
		a.ChargeEntry(resource, amount, 1, weekly)
	}
	return a
}

func TestConstantsAreQuotas(t *testing.T) {
	if cpu != quota.CPU || maxAmount != quota.MaxAmount {
		t.Error("the copies of quota's constants are out of date")
	}
}

func TestSettlingOftenLosesNothing(t *testing.T) {
	often, end := running(), noon.Add(time.Hour)
	once := often.At(end, weekly)
	for now := noon; !now.After(end); now = now.Add(10 * time.Millisecond) {
		often.Settle(now, weekly)
	}
	got := maps.Collect(often.Consumed())
	for resource, want := range once.Consumed() {
		if math.Abs(got[resource]-want) > 1e-9*want {
			t.Errorf("%s is %g in small steps and %g in one", resource, got[resource], want)
		}
	}
}

func TestOnlyALaterSettleChangesAnAccount(t *testing.T) {
	a := running()
	later := a.At(noon.Add(time.Hour), weekly)
	later.ChargeEntry("gpu", 8, 1, weekly)
	a.Settle(noon.Add(-time.Hour), weekly)
	a.Settle(noon, weekly)
	if got, want := maps.Collect(a.Consumed()), maps.Collect(running().Consumed()); !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestScoreBitsArePinned(t *testing.T) {
	a := running().At(noon.Add(100*time.Hour), weekly)
	whole := map[string]int64{quota.CPU: 96_000, "memory": 384 << 30, "gpu": 7}
	weighted := Policy{Weights: map[string]float64{"memory": 1e-9, "gpu": 35}}
	for _, test := range []struct {
		scale Scale
		want  float64
	}{{weekly.Scale(whole), 0x1.467a9d45223ffp-06}, {weighted.Scale(whole), 0x1.25e19304f075dp+02}} {
		if got := test.scale.Score(&a, 3); got != test.want {
			t.Errorf("with weights %v the score is %x, want %x", test.scale.weights, got, test.want)
		}
	}
}

func TestSwamping(t *testing.T) {
	whole := map[string]int64{quota.CPU: 64_000, "memory": 256 << 30, "gpu": 8}
	for _, test := range []struct {
		weights map[string]float64
		want    bool
	}{
		{nil, false},
		{map[string]float64{"gpu": 35}, true}, // memory is left at 1 a byte
		{map[string]float64{"gpu": 35, "memory": 0x1p-30}, false},
		{map[string]float64{"gpu": 0, quota.CPU: 0}, false}, // memory alone is meant to count
	} {
		if resource, got := (Policy{Weights: test.weights}).Scale(whole).Swamping(); got != test.want || got && resource != "memory" {
			t.Errorf("with weights %v: got %s, %v", test.weights, resource, got)
		}
	}
}
