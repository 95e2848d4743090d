package install

import "testing"

func TestOnlyAServerThatKnowsSelectableFieldsIsSentThem(t *testing.T) {
	for server, want := range map[string]int{"v1.29.15-eks-4096722": 0, "v1.30.0": 1, "v1.34.3+k3s1": 1} {
		all, err := embeddedCRDs(Converter{})
		if err != nil {
			t.Fatal(err)
		}
		fitTo(server, all)
		got := 0
		for _, crd := range all {
			for _, version := range crd.Spec.Versions {
				got += len(version.SelectableFields)
			}
		}
		if got != want {
			t.Errorf("%s is sent %d, want %d", server, got, want)
		}
	}
}
