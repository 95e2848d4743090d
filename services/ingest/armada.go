package ingest

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"usher.dev/usher/libs/armada/queues"
	"usher.dev/usher/libs/catalog"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

var (
	armadaKind = catalog.Kind{Name: queues.Kind, Resource: queues.Resource, Misfit: queues.Misfit}
	armadaCRD  = change{objectKey: objectKey{state.KindArmadaCRD, "armada-crd"}}
)

// armadaSource is the Queue resources of every namespace. Which are honoured is queue-sync's to say.
type armadaSource struct{ *catalog.Follower }

func (s armadaSource) uids() []string { return uidsByVersion(s.List()) }

func (s armadaSource) look(uid string) (metav1.Object, *logv1.Object) {
	object := s.Find(uid)
	if object == nil {
		return nil, nil
	}
	q, err := queues.FromCluster(object)
	if err != nil {
		return nil, nil // another CRD has replaced ours, which the follower is about to see
	}
	return object, identified(&logv1.Object{Kind: &logv1.Object_ArmadaQueue{ArmadaQueue: queues.Describe(q)}}, object)
}

func (s armadaSource) exists(ctx context.Context, o *logv1.Object) (bool, error) {
	return s.Exists(ctx, o.Namespace, o.Name, o.Uid)
}

func (s armadaSource) onChange(ctx context.Context, f func(uid string, deleted bool)) error {
	s.OnChange(ctx, func(object *unstructured.Unstructured, deleted bool) { f(string(object.GetUID()), deleted) })
	return nil
}

func (t *Term) watchArmada(ctx context.Context) {
	if t.cluster.ArmadaQueues != nil {
		t.cluster.ArmadaQueues.OnStatus(ctx, func() {
			t.armadaChanged.Store(true)
			t.backlog.signal()
		})
	}
}

// reviewArmada looks for resources that went while they could not be seen. The CRD comes
// last, so that it is not available in the log while the facts about them are old.
func (t *Term) reviewArmada() {
	t.log.Read(func(s *state.State) {
		for q := range s.ArmadaQueues() {
			for _, resource := range q.Resources {
				t.backlog.add(change{objectKey: objectKey{state.KindArmadaQueue, resource.Uid}})
			}
		}
	})
	t.backlog.add(armadaCRD)
}

// armadaCRDDifference says nothing at all in a cluster that does not have the CRD.
func (t *Term) armadaCRDDifference() []*logv1.Event {
	status, was := t.cluster.ArmadaQueues.Status(), t.logged(armadaCRD.uid)
	absent := status.State == logv1.FrameworkState_FRAMEWORK_STATE_NOT_INSTALLED
	fact := &logv1.Object{Uid: armadaCRD.uid, Version: frameworkVersion, Kind: &logv1.Object_ArmadaCrd{ArmadaCrd: status}}
	switch {
	case was.fact == nil && (absent || status.State == logv1.FrameworkState_FRAMEWORK_STATE_STARTING):
		return nil
	case absent:
		return withdrawn(was.fact)
	case !t.isNews(fact, was):
		return nil
	case status.Message != "":
		t.logger.Warn("Armada's queues are not being managed", "because", status.Message)
	}
	return []*logv1.Event{observed(fact)}
}
