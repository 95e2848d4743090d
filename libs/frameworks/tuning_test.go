package frameworks_test

import (
	"fmt"
	"strings"
	"testing"

	"usher.dev/usher/libs/frameworks"
)

// checkTuning compares what parse makes of each value, or the end of its error, with what is wanted.
func checkTuning[T any](t *testing.T, key string, parse func(map[string]string) (T, error), unset string, want map[string]string) {
	t.Helper()
	if got, err := parse(nil); err != nil || fmt.Sprint(got) != unset {
		t.Errorf("%s unset: got %v and error %v, want %s", key, got, err, unset)
	}
	for text, want := range want {
		got, err := parse(map[string]string{key: text})
		if err == nil && fmt.Sprint(got) != want {
			t.Errorf("%s=%q: got %v, want %s", key, text, got, want)
		}
		if err != nil && !strings.Contains(err.Error(), fmt.Sprintf("%s is %q, but %s", key, text, want)) {
			t.Errorf("%s=%q: got error %q, want %s", key, text, err, want)
		}
	}
}

func TestTuningAnnotations(t *testing.T) {
	const notNumber, notDuration, tooLong = "must be a number", "must be a duration", "must be at most a year"
	price := func(annotations map[string]string) (any, error) {
		price, err := frameworks.Price(annotations)
		if price == nil {
			return "none", err
		}
		return *price, err
	}
	checkTuning(t, frameworks.PriceAnnotation, price, "none", map[string]string{
		"0": "0", "-0": "0", "2.5": "2.5", "1e6": "1e+06",
		"": notNumber, "$3": notNumber, "-1": notNumber, "1000001": notNumber, "NaN": notNumber, "Inf": notNumber,
	})
	checkTuning(t, frameworks.MinRuntimeAnnotation, frameworks.MinRuntime, "0s", map[string]string{
		"0": "0s", "1h30m": "1h30m0s", "2d": "48h0m0s", "365d": "8760h0m0s",
		"": notDuration, "10": notDuration, "1.5d": notDuration, "-1s": "must not be negative", "8760h1s": tooLong, "65535d": tooLong,
	})
	checkTuning(t, frameworks.ReserveAfterAnnotation, frameworks.ReserveAfter, "0s", map[string]string{
		"1s": "1s", "0s": "must be more than zero", "366d": tooLong,
	})
	checkTuning(t, frameworks.FairSharingAnnotation, frameworks.SharesByUsage, "false", map[string]string{
		"usage": "true", "Usage": `must be "usage"`, "": `must be "usage"`,
	})
}
