package kueuelease_test

import (
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"usher.dev/usher/libs/kueuelease"
)

func at(second int) time.Time { return time.Unix(1_800_000_000+int64(second), 0) }

func lease(holder string, seconds int32, renewed int) *coordinationv1.Lease {
	return &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: "kueue-system", Name: "leader"},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: &holder, LeaseDurationSeconds: &seconds, RenewTime: new(metav1.NewMicroTime(at(renewed)))},
	}
}

func TestALeaseOutlastsAFailover(t *testing.T) {
	for name, c := range map[string]struct {
		lease    *coordinationv1.Lease
		lastLive int
	}{"held": {lease("a", 60, 0), 119}, "released": {lease("", 1, 0), 14}} {
		if !kueuelease.Live(c.lease, at(c.lastLive)) || kueuelease.Live(c.lease, at(c.lastLive+1)) {
			t.Errorf("one that is %s should be live for %d s and no longer", name, c.lastLive)
		}
	}
	if kueuelease.Live(&coordinationv1.Lease{}, at(0)) {
		t.Error("one that nobody has ever held is live")
	}
}

func TestTracker(t *testing.T) {
	type look struct {
		second int
		lease  *coordinationv1.Lease
		live   bool
	}
	for name, looks := range map[string][]look{
		"left by an old Kueue":      {{0, lease("a", 15, -3600), false}},
		"a clock a little behind":   {{0, lease("a", 15, -60), true}, {30, lease("a", 15, -60), false}},
		"a clock far behind":        {{0, lease("a", 15, -3600), false}, {2, lease("a", 15, -3598), true}},
		"a clock ahead":             {{0, lease("a", 15, 3600), true}, {30, lease("a", 15, 3600), false}},
		"released, and taken again": {{0, lease("a", 15, 0), true}, {2, lease("", 1, 2), true}, {16, lease("", 1, 2), true}, {17, lease("", 1, 2), false}, {40, lease("b", 15, 40), true}},
		"deleted":                   {{0, lease("a", 15, 0), true}, {29, nil, true}, {30, nil, false}},
	} {
		var tracker kueuelease.Tracker
		for _, l := range looks {
			var leases []*coordinationv1.Lease
			if l.lease != nil {
				leases = append(leases, l.lease)
			}
			if live := tracker.Look(leases, at(l.second)) != nil; live != l.live {
				t.Errorf("%s: live at %d s is %t", name, l.second, live)
			}
		}
	}
}
