package frameworks

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// The names and texts are spelt out because clusters have them stored.
func TestTheLaterOfAWorkloadsStampsCounts(t *testing.T) {
	const start, stop = `{"epoch":3,"clusterQueue":"gpus"}`, `{"epoch":2,"stopped":"Preempted"}`
	const laterStop = `{"epoch":4,"stopped":"Preempted"}`
	for _, test := range []struct{ annotation, condition, want string }{
		{start, "", start},
		{"", start, start},
		{stop, start, start},
		{laterStop, start, laterStop},
		{stop, "not JSON", stop},
	} {
		w := &kueue.Workload{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{"usher.dev/stamp": test.annotation}}}
		w.Status.Conditions = []metav1.Condition{{Type: "usher.dev/Stamped", Message: test.condition}}
		if got := StampOf(w).String(); got != test.want {
			t.Errorf("of %q and %q, it took %s", test.annotation, test.condition, got)
		}
	}
}
