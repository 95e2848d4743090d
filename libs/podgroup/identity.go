package podgroup

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"usher.dev/usher/libs/frameworks"
)

// A group's name can be used again, so each use has a UID of its own. The log remembers it, and so do stamps.

// RunningAs returns the UIDs in the stamps of the pods that run.
func RunningAs(pods []*corev1.Pod) (uids []string) {
	for _, pod := range oldestFirst(pods) {
		if uid := frameworks.StampOf(pod).Group; runs(pod) && uid != "" && !slices.Contains(uids, uid) {
			uids = append(uids, uid)
		}
	}
	return uids
}

// Identify returns the UID for pods that the log has no workload for, or nothing if they need
// none. A group takes the UID in its stamps unless that is spent, or else one from its oldest pod.
//
// The pods of earlier uses of the name may linger for good. So those that have ended count only
// if they are newer than all that the log has heard, and the rest would not make a group.
func Identify(pods []*corev1.Pod, spent func(uid string) bool, heard time.Time) string {
	if len(pods) == 1 && groupOf(pods[0]) == "" {
		if uid := string(pods[0].UID); !isGoing(pods[0]) && !spent(uid) {
			return uid
		}
		return ""
	}
	pods = oldestFirst(pods)
	founder := slices.IndexFunc(pods, isLive)
	whole := founder >= 0 && len(slices.DeleteFunc(slices.Clone(pods), hasEnded)) >= int(totalOf(pods[founder]))
	stamped := RunningAs(pods)
	for _, pod := range slices.Backward(pods) {
		if isLive(pod) || !whole && !isDeleting(pod) && pod.CreationTimestamp.After(heard) {
			stamped = append(stamped, frameworks.StampOf(pod).Group)
		}
	}
	if i := slices.IndexFunc(stamped, func(uid string) bool { return isUID(uid) && !spent(uid) }); i >= 0 {
		return stamped[i]
	} else if founder < 0 {
		return ""
	}
	uid := frameworks.DeriveUID(string(pods[founder].UID))
	for spent(uid) {
		uid = frameworks.DeriveUID(uid)
	}
	return uid
}

func isUID(text string) bool { return len(text) == len(frameworks.DeriveUID("")) }

// isGoing reports whether nothing is left of a pod but an object that is being deleted.
func isGoing(pod *corev1.Pod) bool { return isDeleting(pod) && !isLive(pod) }

// Over reports whether the workload that the log has is at an end. Pods that remain make a new one.
func (g *Group) Over() bool {
	switch {
	case g.lone:
		return len(g.pods) == 0 || isGoing(g.pods[0].Pod)
	case g.any(func(m *member) bool { return isLive(m.Pod) && g.surplus[m.id] }):
		return false // or they would be taken for a new group
	case g.origin.HasOwner():
		return !g.any(live) && (g.owner == nil || !g.owner.wanted)
	case g.past.Fact.GetFinished() != nil && g.any(live):
		return true
	}
	return !g.any(func(m *member) bool { return g.knows(m) && !isGoing(m.Pod) })
}

// knows reports whether a pod has been part of this workload. Kueue leaves no mark on those that were.
func (g *Group) knows(m *member) bool {
	return g.lone || g.past.ByKueue || g.named[m.id] || m.stamp.Epoch > 0
}

// dissolves reports whether a plain group is being deleted, so that new pods are no replacements.
func (g *Group) dissolves() bool {
	return g.past.Fact != nil && !g.origin.HasOwner() && !g.any(func(m *member) bool { return g.knows(m) && !isDeleting(m.Pod) })
}

// Stamp returns the latest start or stop that the pods show. It has an admission only while
// one of the pods that it started runs: the log may have given its quota to others since.
func (g *Group) Stamp() (latest frameworks.Stamp) {
	var started frameworks.Stamp
	for _, m := range g.pods {
		if m.stamp.Epoch > latest.Epoch {
			latest = m.stamp
		}
		if runs(m.Pod) && m.stamp.HasAdmission() && m.stamp.Epoch > started.Epoch {
			started = m.stamp
		}
	}
	started.Epoch, started.Stopped = latest.Epoch, latest.Stopped
	return started
}
