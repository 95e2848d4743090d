package ingest

import (
	"google.golang.org/protobuf/proto"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/quota"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// adoption returns the start or stop that a workload shows and the log lacks.
func (t *Term) adoption(object metav1.Object, fact *logv1.Workload, was logged) *logv1.Adopted {
	switch uid := string(object.GetUID()); {
	case fact == nil:
	case fact.StampEpoch > was.epoch:
		adopted := adoptionOf(uid, frameworks.StampOf(object))
		if fact.Finished != nil {
			adopted.Admission = nil
		}
		return adopted
	case was.firstSync && was.epoch == 0 && fact.Finished == nil:
		// Whoever ran before left its admissions in Workload status. Later on, one
		// that is found there without a stamp was not made by a scheduler.
		if w := t.cluster.Workloads.Get(object.GetNamespace(), fact.WorkloadName); w != nil && w.Status.Admission != nil {
			return adoptionInStatus(uid, w)
		}
	}
	return nil
}

func adoptionOf(uid string, stamp frameworks.Stamp) *logv1.Adopted {
	return bounded(&logv1.Adopted{Uid: uid, Epoch: stamp.Epoch, StopReason: frameworks.Shorten(stamp.Stopped), Admission: stamp.Admission()})
}

func adoptionInStatus(uid string, w *kueue.Workload) *logv1.Adopted {
	return bounded(&logv1.Adopted{Uid: uid, Epoch: 1, Admission: frameworks.AdmissionInStatus(w)})
}

func bounded(adopted *logv1.Adopted) *logv1.Adopted {
	if proto.Size(adopted) > maxDefinitionBytes {
		adopted.Admission = nil
	}
	return adopted
}

func adoptionEvent(adopted *logv1.Adopted) *logv1.Event {
	return &logv1.Event{Kind: &logv1.Event_Adopted{Adopted: adopted}}
}

func usageInStatus(lq *kueue.LocalQueue) *logv1.UsageAdopted {
	f := lq.Status.FairSharing
	if f == nil || f.AdmissionFairSharingStatus == nil || len(f.AdmissionFairSharingStatus.ConsumedResources) == 0 {
		return nil
	}
	usage := &logv1.UsageAdopted{Namespace: lq.Namespace, Name: lq.Name, Consumed: map[string]float64{}}
	for resource, consumed := range f.AdmissionFairSharingStatus.ConsumedResources {
		usage.Consumed[string(resource)] = min(max(0, consumed.AsApproximateFloat64()), quota.MaxAmount)
	}
	if proto.Size(usage) > maxDefinitionBytes {
		return nil
	}
	return usage
}
