package fairshare

import (
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"regexp"
	"testing"
	"time"
)

func TestDecayAgreesWithTheLibrary(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 100_000 {
		// From nanoseconds to years, evenly in the exponent.
		elapsed, halfLife := time.Duration(math.Exp2(55*random.Float64())), time.Duration(math.Exp2(55*random.Float64()))
		kept, replaced := decay(elapsed, halfLife)
		// The whole halvings are split off, or the reference would be the less precise.
		wantKept := math.Exp2(-float64(elapsed%halfLife)/float64(halfLife)) * math.Exp2(-float64(elapsed/halfLife))
		wantReplaced := -math.Expm1(-float64(elapsed) / float64(halfLife) * math.Ln2)
		if math.Abs(kept-wantKept) > 1e-15*wantKept+1e-320 || math.Abs(replaced-wantReplaced) > 1e-15*wantReplaced {
			t.Fatalf("decay(%d, %d) = %g, %g; want %g, %g", elapsed, halfLife, kept, replaced, wantKept, wantReplaced)
		}
	}
}

// Replicas must agree to the bit, across processors and releases. A change to these
// figures changes how existing logs fold.
func TestDecayBitsArePinned(t *testing.T) {
	for _, test := range []struct {
		elapsed, halfLife time.Duration
		kept, replaced    float64
	}{
		{0, time.Hour, 1, 0},
		{time.Hour, time.Hour, 0.5, 0.5},
		{math.MaxInt64, 1, 0, 1},
		{1, DefaultHalfLife, 0x1.ffffffffffff6p-01, 0x1.4a55888ac9d24p-50},
		{DefaultSamplingInterval, DefaultHalfLife, 0x1.ffd2f13288906p-01, 0x1.68766bbb7d005p-12},
		{5 * time.Minute, time.Hour, 0x1.e3437e7101344p-01, 0x1.cbc818efecbc4p-05},
		{time.Hour - 1, time.Hour, 0x1.0000000000363p-01, 0x1.ffffffffff93ap-02},
		{1000 * time.Minute, time.Hour, 0x1.428a2f98d728cp-17, 0x1.fffebd75d0673p-01},
	} {
		if kept, replaced := decay(test.elapsed, test.halfLife); kept != test.kept || replaced != test.replaced {
			t.Errorf("decay(%v, %v) = %x, %x; want %x, %x", test.elapsed, test.halfLife, kept, replaced, test.kept, test.replaced)
		}
	}
}

// On arm64 the compiler fuses x*y + z wherever the language lets it, and a fused
// operation rounds once where amd64 rounds twice.
func TestNoFusedMultiplyAddOnArm64(t *testing.T) {
	build := exec.CommandContext(t.Context(), "go", "build", "-gcflags=-S", ".")
	build.Env = append(os.Environ(), "GOOS=linux", "GOARCH=arm64", "CGO_ENABLED=0")
	listing, err := build.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, listing)
	}
	if !regexp.MustCompile(`\tFMULD\t`).Match(listing) {
		t.Fatalf("this is not arm64 code with a multiplication in it:\n%.500s", listing)
	}
	for _, line := range regexp.MustCompile(`.*\tFN?M(ADD|SUB)[DS]\t.*`).FindAll(listing, -1) {
		t.Errorf("wrap this product in float64(): %s", line)
	}
}
