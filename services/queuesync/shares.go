package queuesync

import (
	"context"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/quota"
	"usher.dev/usher/libs/state"
)

func (t *Term) syncCohort(ctx context.Context, name string) error {
	object := t.Cohorts.Get("", name)
	if object == nil {
		return nil
	}
	next := object.DeepCopy()
	t.log.Read(func(s *state.State) {
		if s.Object(string(object.UID)) != nil {
			tree, node := s.Cohort(name)
			next.Status.FairSharing = shareOf(s, tree, node)
		}
	})
	if equality.Semantic.DeepEqual(object.Status, next.Status) {
		return nil
	}
	_, err := t.Client.Cohorts().UpdateStatus(ctx, next, metav1.UpdateOptions{})
	return err
}

// shareOf returns nil where shares decide nothing.
func shareOf(s *state.State, tree *state.Tree, node *quota.Node) *kueue.FairSharingStatus {
	if len(s.Policy.GetShareStrategies()) == 0 || tree == nil || tree.UsageBased {
		return nil
	}
	return &kueue.FairSharingStatus{WeightedShare: tree.Usage().Share(node).Rounded()}
}
