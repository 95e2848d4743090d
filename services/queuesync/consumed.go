package queuesync

import (
	"math"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/state"
)

// usageCounts reports whether past usage can order work, so that a rebuilt log needs it.
func usageCounts(s *state.State, lq *state.LocalQueue) bool {
	cq := lq.ClusterQueue
	return s.Policy.GetFairSharing() != nil || cq != nil && cq.Tree != nil && cq.Tree.UsageBased
}

// usageIsDue reports whether the usage in a LocalQueue's status is a sampling interval old.
func usageIsDue(s *state.State, lq *state.LocalQueue, object *kueue.LocalQueue) bool {
	if object == nil || !usageCounts(s, lq) {
		return false
	}
	shown := object.Status.FairSharing
	if shown == nil || shown.AdmissionFairSharingStatus == nil {
		return true
	}
	return !lq.Account.Unused() && s.Time.Sub(shown.AdmissionFairSharingStatus.LastUpdate.Time) >= s.Aging.SamplingInterval
}

func setConsumed(object *kueue.LocalQueue, s *state.State, lq *state.LocalQueue) {
	if !usageCounts(s, lq) {
		return
	}
	consumed, account := corev1.ResourceList{}, lq.Account.At(s.Time, s.Aging)
	for name, amount := range account.Consumed() {
		consumed[corev1.ResourceName(name)] = fineQuantity(amount)
	}
	if f := object.Status.FairSharing; f != nil && f.AdmissionFairSharingStatus != nil &&
		equality.Semantic.DeepEqual(f.AdmissionFairSharingStatus.ConsumedResources, consumed) {
		return // it has decayed to nothing, or is steady
	}
	object.Status.FairSharing = &kueue.LocalQueueFairSharingStatus{AdmissionFairSharingStatus: &kueue.LocalQueueAdmissionFairSharingStatus{
		ConsumedResources: consumed, LastUpdate: metav1.NewTime(s.Time),
	}}
}

// fineQuantity keeps nine decimals of a small amount. With a week's half-life, an
// hour of one GPU is 0.004, and a rebuilt log starts from these figures.
func fineQuantity(amount float64) resource.Quantity {
	if amount >= 1e6 {
		return *resource.NewQuantity(int64(math.Round(amount)), resource.DecimalSI)
	}
	return *resource.NewScaledQuantity(int64(math.Round(amount*1e9)), resource.Nano)
}
