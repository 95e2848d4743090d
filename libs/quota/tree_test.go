package quota

import (
	"math"
	"testing"

	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// The formulas are compared with a reference in libs/scheduler. Here are their edges.

var gpu = Key{"f", "gpu"}

func gpus(nominal int64) []*logv1.ResourceGroup {
	return []*logv1.ResourceGroup{{Resources: []string{"gpu"}, Flavors: []*logv1.FlavorQuota{{Flavor: "f", Nominal: []int64{nominal}}}}}
}

func TestManyUnlimitedQueuesDoNotOverflow(t *testing.T) {
	var queues []*Node
	for range 1000 {
		queues = append(queues, NewNode("q", 1, gpus(MaxAmount)))
	}
	usage := NewTree(NewNode("root", 1, nil, NewNode("branch", 1, nil, queues...))).NewUsage()
	usage.Add(queues[0], Amounts{gpu: 2 * MaxAmount})
	if got := usage.Available(queues[1], gpu); got != maxTotal-2*MaxAmount {
		t.Errorf("%d are available, want %d", got, int64(maxTotal-2*MaxAmount))
	}
	if got := usage.Share(queues[0]).Rounded(); got != 16 {
		t.Errorf("the share is %d, want a 64th rounded up", got)
	}
}

func TestWhatAQueueNoLongerDefinesStillCounts(t *testing.T) {
	dropped, other := NewNode("dropped", 1, nil), NewNode("other", 1, gpus(4))
	usage := NewTree(NewNode("root", 1, nil, dropped, other)).NewUsage()
	usage.Add(dropped, Amounts{gpu: 3})
	if got := usage.Available(other, gpu); got != 1 || !usage.Borrows(dropped, gpu, 0) {
		t.Errorf("%d are available, want 1, and the 3 should count as borrowed", got)
	}
	usage.Remove(dropped, Amounts{gpu: 3})
	if got := usage.Available(other, gpu); got != 4 || usage.Available(dropped, gpu) != 0 {
		t.Errorf("%d are available, want 4, and none to the queue that does not list them", got)
	}
}

func TestWeightZero(t *testing.T) {
	idle, little, much := Share{0, 0}, Share{1, 0}, Share{2, 0}
	if idle.Rounded() != 0 || little.Rounded() != math.MaxInt64 {
		t.Errorf("an idle queue shows %d and a borrower %d", idle.Rounded(), little.Rounded())
	}
	if little.Compare(Share{1000, 1e-9}) <= 0 || little.Compare(much) >= 0 {
		t.Error("borrowers of weight zero must come after all others, in the order of what they borrow")
	}
}
