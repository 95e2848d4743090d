package ingest

import (
	"context"

	"google.golang.org/protobuf/proto"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/quota"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// adoption returns the start or stop that a workload shows and the log lacks.
func (t *Term) adoption(object metav1.Object, fact *logv1.Workload, was logged) *logv1.Adopted {
	if fact == nil {
		return nil
	}
	adopted := &logv1.Adopted{Uid: string(object.GetUID())}
	switch {
	case fact.StampEpoch > was.epoch:
		stamp := frameworks.StampOf(object)
		adopted.Epoch, adopted.StopReason = stamp.Epoch, frameworks.Shorten(stamp.Stopped)
		if fact.Finished == nil {
			adopted.Admission = stamp.Admission()
		}
	case was.firstSync && was.epoch == 0 && fact.Finished == nil:
		// Whoever ran before left its admissions in Workload status. Later on, one
		// that is found there without a stamp was not made by a scheduler.
		w := t.cluster.Workloads.Get(object.GetNamespace(), fact.WorkloadName)
		if w == nil || w.Status.Admission == nil {
			return nil
		}
		adopted.Epoch, adopted.Admission = 1, frameworks.AdmissionInStatus(w)
	default:
		return nil
	}
	if proto.Size(adopted) > maxDefinitionBytes {
		adopted.Admission = nil
	}
	return adopted
}

// leftover returns the events that count the pods of a workload that has been deleted,
// and whose admission the log has lost. Only its Workload object still says what it holds.
func (t *Term) leftover(ctx context.Context, w *kueue.Workload) ([]*logv1.Event, error) {
	adopted := &logv1.Adopted{Uid: string(w.UID), Epoch: 1}
	projected, mirrorsJob := frameworks.ProjectionOf(w)
	if mirrorsJob {
		adopted.Uid = projected.JobUID
	}
	var counted bool
	t.log.Read(func(s *state.State) {
		if known := s.Workload(adopted.Uid); known != nil {
			counted, adopted.Epoch = known.Reservation != nil, known.Epoch+1
		}
	})
	if counted {
		return nil, nil
	}
	if adopted.Admission = frameworks.AdmissionInStatus(w); adopted.Admission == nil || proto.Size(adopted) > maxDefinitionBytes {
		return nil, nil
	}
	fact := frameworks.DescribeWorkload(w)
	o := &logv1.Object{Uid: adopted.Uid, Namespace: w.Namespace, Name: w.Name, Kind: &logv1.Object_Workload{Workload: fact}}
	if mirrorsJob {
		fact.Framework = frameworks.BatchJob
		if owner := metav1.GetControllerOfNoCopy(w); owner != nil {
			o.Name = owner.Name
		}
		if left, err := t.cluster.jobLeftPods(ctx, o); !left {
			return nil, err
		}
	} else if w.DeletionTimestamp == nil || !ownerRunsPods(w) {
		return nil, nil
	}
	events := []*logv1.Event{{Kind: &logv1.Event_Observed{Observed: o}}, {Kind: &logv1.Event_Adopted{Adopted: adopted}}}
	return append(events, gone(&logv1.Gone{Uid: o.Uid, PodsRemain: true})...), nil
}

func (c *Cluster) jobLeftPods(ctx context.Context, job *logv1.Object) (bool, error) {
	if !c.seesPods(job) {
		return false, nil
	}
	jobs := c.sources[state.KindJob]
	if cached, _ := jobs.look(job.Uid); cached != nil {
		return cached.GetDeletionTimestamp() != nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, confirmTimeout)
	defer cancel()
	exists, err := jobs.exists(ctx, job)
	return err == nil && !exists, err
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
