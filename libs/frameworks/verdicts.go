package frameworks

import (
	"fmt"

	"google.golang.org/protobuf/proto"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	logv1 "usher.dev/usher/proto/usher/log/v1"
)

const (
	// MaxChecks is how many admission checks the status of a Workload can list.
	MaxChecks = 8
	// maxUpdateBytes bounds what one check adds to the log, and to the stamp.
	maxUpdateBytes = 16 << 10
)

// verdicts returns what controllers have said of the reservation of that epoch, or nil.
// Only states beside an admission count: the write that sets one also resets them.
func verdicts(w *kueue.Workload, epoch uint64) *logv1.Verdicts {
	if w.Status.Admission == nil || epoch == 0 {
		return nil
	}
	var checks []*logv1.Verdict
	for _, check := range w.Status.AdmissionChecks[:min(len(w.Status.AdmissionChecks), MaxChecks)] {
		verdict := &logv1.Verdict{Check: Shorten(string(check.Name))}
		switch check.State {
		case kueue.CheckStateReady:
			verdict.State, verdict.Updates = logv1.CheckState_CHECK_STATE_READY, podSetUpdates(check.PodSetUpdates)
			// To start the pods without what the check asked for would be worse than not to.
			if data, err := proto.Marshal(verdict); err != nil || len(data) > maxUpdateBytes {
				verdict.State, verdict.Updates = logv1.CheckState_CHECK_STATE_REJECTED, nil
				verdict.Message = fmt.Sprintf("its podSetUpdates must be valid UTF-8 of at most %d KiB", maxUpdateBytes>>10)
			}
		case kueue.CheckStateRetry:
			verdict.State, verdict.Message = logv1.CheckState_CHECK_STATE_RETRY, Shorten(check.Message)
			verdict.RequeueAfterSeconds = max(0, ptr.Deref(check.RequeueAfterSeconds, 0))
		case kueue.CheckStateRejected:
			verdict.State, verdict.Message = logv1.CheckState_CHECK_STATE_REJECTED, Shorten(check.Message)
		default:
			continue
		}
		checks = append(checks, verdict)
	}
	if len(checks) == 0 {
		return nil
	}
	return &logv1.Verdicts{Epoch: epoch, Checks: checks}
}

func podSetUpdates(updates []kueue.PodSetUpdate) (converted []*logv1.PodSetUpdate) {
	for _, u := range updates {
		converted = append(converted, &logv1.PodSetUpdate{
			PodSet: string(u.Name), Labels: u.Labels, Annotations: u.Annotations, NodeSelector: u.NodeSelector, Tolerations: Tolerations(u.Tolerations),
		})
	}
	return converted
}
