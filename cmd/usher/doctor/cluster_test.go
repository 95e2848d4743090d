package doctor

import (
	"os"
	"strings"
	"testing"

	apiversion "k8s.io/apimachinery/pkg/version"
)

func TestKubernetesVersions(t *testing.T) {
	for _, test := range []struct {
		version string
		observe bool
		want    status
	}{
		{"v1.28.15", false, problem},
		{"v1.28.15", true, warning},
		{"v1.29.4", false, warning},
		{"v1.30.0-eks-036c24b", false, ok},
		{"v1.34.3+k3s1", false, ok},
		{"nightly", false, unknown},
	} {
		c := &cluster{options: &options{observe: test.observe}}
		if got := c.checkVersion(&apiversion.Info{GitVersion: test.version}); got.Status != test.want {
			t.Errorf("%s, observing %t: got %+v, want %v", test.version, test.observe, got, test.want)
		}
	}
}

func TestTheChartAgreesOnTheOldestKubernetes(t *testing.T) {
	chart, err := os.ReadFile("../../../deploy/helm/usher/Chart.yaml")
	if err != nil {
		t.Fatal(err)
	}
	if want := `kubeVersion: ">=` + oldestForChart.String() + `.0-0"`; !strings.Contains(string(chart), want) {
		t.Errorf("Chart.yaml lacks %s", want)
	}
}
