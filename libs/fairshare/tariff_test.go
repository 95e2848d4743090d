package fairshare

import (
	"math"
	"testing"
)

func TestTariffAgreesWithEntriesChargedOneByOne(t *testing.T) {
	policy := Policy{HalfLife: DefaultHalfLife, SamplingInterval: DefaultSamplingInterval}
	scale := policy.Scale(map[string]int64{cpu: 8000, "memory": maxAmount})
	tariff, totals := Tariff{scale.Rate(cpu, 3, policy), scale.Rate("memory", 1, policy)}, make([]Total, 2)
	var account Account
	account.Inherit(cpu, 2)
	before := scale.Score(&account, 1)
	for range 1000 { // so that the memory is beyond 64 bits
		account.ChargeEntry(cpu, 1500, 3, policy)
		account.ChargeEntry("memory", maxAmount, 1, policy)
	}
	totals[0].Add(1500, 1000)
	totals[1].Add(maxAmount, 1300)
	totals[1].Add(maxAmount, -300)
	if got, want := tariff.Score(before, totals, 0.5), scale.Score(&account, 0.5); math.Abs(got/want-1) > 1e-12 {
		t.Errorf("the score is %v, want %v", got, want)
	}
}
