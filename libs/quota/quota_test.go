package quota

import (
	"maps"
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"

	logv1 "usher.dev/usher/proto/usher/log/v1"
)

func TestFromQuantity(t *testing.T) {
	for _, test := range []struct {
		resource, quantity string
		want               int64
		ok                 bool
	}{
		{CPU, "0", 0, true},
		{CPU, "1.5", 1500, true},
		{CPU, "1n", 1, true},
		{CPU, "-1n", 0, false},
		{CPU, "72057594037927936m", MaxAmount, true},
		{CPU, "72057594037927937m", MaxAmount, false},
		{CPU, "64Pi", MaxAmount, false}, // would overflow as millicores
		{"memory", "1Gi", 1 << 30, true},
		{"memory", "100m", 1, true},
		{"memory", "64Pi", MaxAmount, true},
		{"memory", "72057594037927936001m", MaxAmount, false},
		{"memory", "8Ei", MaxAmount, false},
		{"memory", "1e30", MaxAmount, false},
		{"memory", "-1e30", 0, false},
		// Writing these out in full would take minutes and gigabytes.
		{"memory", "1e2000000000", MaxAmount, false},
		{CPU, "0e2000000000", 0, true},
	} {
		if got, ok := FromQuantity(test.resource, resource.MustParse(test.quantity)); got != test.want || ok != test.ok {
			t.Errorf("%s of %s is %d, %v; want %d, %v", test.quantity, test.resource, got, ok, test.want, test.ok)
		}
	}
}

func TestFormatReadsBack(t *testing.T) {
	for _, test := range []struct {
		resource string
		amount   int64
		want     string
	}{
		{CPU, 0, "0"},
		{CPU, 2000, "2"},
		{CPU, 2500, "2500m"},
		{CPU, MaxAmount, "72057594037927936m"},
		{"memory", 3 << 29, "1536Mi"},
		{"memory", 5_000_000, "5M"},
		{"memory", MaxAmount, "64Pi"},
		{"ephemeral-storage", 1 << 30, "1Gi"},
		{"hugepages-2Mi", 4 << 20, "4Mi"},
		{"example.com/gpu", 1024, "1024"},
	} {
		text := Format(test.resource, test.amount)
		if back, _ := FromQuantity(test.resource, resource.MustParse(text)); text != test.want || back != test.amount {
			t.Errorf("%d of %s is written %s and read as %d; want %s", test.amount, test.resource, text, back, test.want)
		}
	}
}

func TestAmountsGivenBackLeaveNoKeys(t *testing.T) {
	grants := []*logv1.Grant{{Flavor: "spot", Resource: CPU, PerPod: 500}, {Flavor: "spot", Resource: "memory"}}
	usage := Amounts{}
	usage.Add(grants, 3)
	if want := (Amounts{{"spot", CPU}: 1500}); !maps.Equal(usage, want) {
		t.Errorf("got %v, want %v", usage, want)
	}
	if usage.Add(grants, -3); len(usage) != 0 {
		t.Errorf("%v remains", usage)
	}
}
