package simulation

import (
	"errors"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

const (
	readyTimeout = 5 * time.Second
	// timeLimit outlasts a minimum runtime and then a wait for rest, so that a Job which has one can still finish.
	timeLimit = 10 * time.Second
	// healthyLag is how far a watch can be behind and still pass for healthy.
	healthyLag = time.Second
	// rounding is what a time loses in an object's status, which a rebuilt log goes by.
	rounding = time.Second
)

// run is how a workload's latest start has gone.
type run struct {
	firstBegan, began time.Time
	going             bool
	readyInTime       bool
}

func (w *world) noteRun(o object, deleted bool) {
	var going, ready bool
	switch o := o.(type) {
	case *batchv1.Job:
		going, ready = isRunning(o), ptr.Deref(o.Status.Ready, 0) >= *o.Spec.Parallelism
	case *kueue.Workload:
		going, ready = isAdmitted(o), meta.IsStatusConditionTrue(o.Status.Conditions, kueue.WorkloadPodsReady)
	}
	r := w.runs[o.GetUID()]
	if going && !r.going {
		if r.began = time.Now(); r.firstBegan.IsZero() {
			r.firstBegan = r.began
		}
		r.readyInTime = false
	}
	r.going = going && !deleted
	r.readyInTime = r.going && ready && (r.readyInTime || time.Since(r.began) < readyTimeout-healthyLag)
	w.runs[o.GetUID()] = r
}

// checkWatches is ingest's check of its health. Without it a slow watch could excuse any timeout.
func (p *process) checkWatches() error {
	for _, c := range p.caches {
		if p.uses.policy.PodsReady != nil && c.lag() > healthyLag {
			return errors.New("a watch is behind")
		}
	}
	return nil
}

// noteOutage counts the workloads that only ingest's silence keeps from being evicted.
func (w *world) noteOutage() {
	for uid, r := range w.runs {
		if logged := w.log.replay.Workload(string(uid)); r.readyInTime && logged != nil && logged.Fact.Running && !logged.Fact.Ready {
			w.reached["ready unseen during an outage"]++
		}
	}
}

// checkTimeout judges an eviction by what the pods did, whatever Usher was able to see.
func (w *world) checkTimeout(d *logv1.Evicted) {
	uid := types.UID(d.Uid)
	switch r := w.runs[uid]; d.Reason {
	case state.StopNotReady, state.StopNeverReady:
		if r.readyInTime {
			w.violate("%s is evicted, though its pods were ready in time", uid)
		}
	case state.StopOutOfTime:
		if !w.limited[uid] || r.firstBegan.IsZero() || time.Since(r.firstBegan) < timeLimit-rounding {
			w.violate("%s is evicted, though it has time left", uid)
		}
	default:
		return
	}
	w.grounds[ground{uid, d.Reason}] = true
}
