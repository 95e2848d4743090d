// Package kueuelease tells whether Kueue is running, by the Lease that its leader renews.
//
// It errs toward "live": two schedulers would give the same quota away twice, and a
// needless pause only delays admissions.
package kueuelease

import (
	"context"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"
)

// defaultDuration is that of Kueue's leaderElection.leaseDuration.
const defaultDuration = 15 * time.Second

// Selector is the field selector for Leases of that name. With it, a list or a watch of
// all namespaces is allowed by a rule that has resourceNames.
func Selector(name string) string { return fields.OneTermEqualSelector("metadata.name", name).String() }

// Holder is empty for a Lease that was released.
func Holder(lease *coordinationv1.Lease) string { return ptr.Deref(lease.Spec.HolderIdentity, "") }

// Live reports whether a Lease is live at now, going by the clock of whoever last wrote it.
func Live(lease *coordinationv1.Lease, now time.Time) bool {
	return lease.Spec.RenewTime != nil && now.Before(lease.Spec.RenewTime.Add(patience(lease)))
}

// patience is how long a Lease stays live after a write. A standby takes over only after
// one duration, so Kueue gets two. A leader that shuts down releases the Lease, with a
// duration of a second. That may be a restart too, for which nobody need wait.
func patience(lease *coordinationv1.Lease) time.Duration {
	if seconds := ptr.Deref(lease.Spec.LeaseDurationSeconds, 0); seconds > 0 && Holder(lease) != "" {
		return 2 * time.Duration(seconds) * time.Second
	}
	return defaultDuration
}

// Find returns a live Lease of that name in that namespace, or in any if that is empty. It is nil if there is none.
func Find(ctx context.Context, client kubernetes.Interface, namespace, name string) (*coordinationv1.Lease, error) {
	leases, err := client.CoordinationV1().Leases(namespace).List(ctx, metav1.ListOptions{FieldSelector: Selector(name)})
	if err != nil {
		return nil, fmt.Errorf("look for Kueue's Lease %s: %w", name, err)
	}
	for i := range leases.Items {
		if lease := &leases.Items[i]; Live(lease, time.Now()) {
			return lease, nil
		}
	}
	return nil, nil
}
