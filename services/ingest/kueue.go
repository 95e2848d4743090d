package ingest

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	authenticationv1 "k8s.io/api/authentication/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"usher.dev/usher/libs/config"
	"usher.dev/usher/libs/kube"
	"usher.dev/usher/libs/kueuelease"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// No object stands behind the fact about Kueue.
const kueueUID = "kueue"

// kueueWatch says whether the cluster is Kueue's to schedule. With none, it never is.
type kueueWatch struct {
	observe bool
	// home is Kueue's namespace. A tenant can make a Lease in their own, so no other counts.
	home    string
	leases  kube.View[*coordinationv1.Lease]
	tracker kueuelease.Tracker
}

func watchKueue(w *kube.Watches, settings config.Config, observe bool) *kueueWatch {
	return &kueueWatch{observe: observe, home: settings.KueueNamespace, leases: kube.WatchSome(w, w.Client.CoordinationV1().Leases(metav1.NamespaceAll),
		kube.CacheOptions[*coordinationv1.Lease]{FieldSelector: kueuelease.Selector(settings.KueueLease)})}
}

// fact is nil if the cluster is Usher's.
func (k *kueueWatch) fact() *logv1.Kueue {
	if k == nil {
		return nil
	}
	if lease := k.liveLease(); lease != nil {
		return &logv1.Kueue{Observed: k.observe, LiveLease: leaseName(lease)}
	}
	if k.observe {
		return &logv1.Kueue{Observed: true}
	}
	return nil
}

func (k *kueueWatch) liveLease() *coordinationv1.Lease {
	return k.tracker.Look(k.atHome(), time.Now())
}

func (k *kueueWatch) atHome() []*coordinationv1.Lease {
	return slices.DeleteFunc(k.leases.List(), func(lease *coordinationv1.Lease) bool { return lease.Namespace != k.home })
}

// missed returns the fact that would have been logged, if Kueue has run since then and Usher was down.
func (k *kueueWatch) missed(since time.Time) *logv1.Kueue {
	if k == nil || since.IsZero() {
		return nil
	}
	for _, lease := range k.atHome() {
		if renewed := lease.Spec.RenewTime; renewed != nil && renewed.After(since) && renewed.Time.Before(time.Now()) {
			return &logv1.Kueue{LiveLease: leaseName(lease)}
		}
	}
	return nil
}

func leaseName(lease *coordinationv1.Lease) string { return lease.Namespace + "/" + lease.Name }

// watchLease also speaks up about a Lease elsewhere, which may be that of a Kueue that Usher was not told of.
func (t *Term) watchLease(ctx context.Context) error {
	k := t.cluster.kueue
	if k == nil {
		return nil
	}
	var warned sync.Map // by namespace
	return k.leases.OnChange(ctx, func(lease *coordinationv1.Lease, _ bool) {
		if lease.Namespace == k.home {
			t.backlog.signal()
		} else if kueuelease.Live(lease, time.Now()) {
			if _, again := warned.Swap(lease.Namespace, true); !again {
				t.logger.Warn("ignoring a Lease outside Kueue's namespace; if Kueue runs there, set leaderElection.resourceNamespace", "lease", leaseName(lease), "expected_in", k.home)
			}
		}
	})
}

// reviewKueue logs a change in who schedules. A change of hands, either way, takes a whole sync.
func (t *Term) reviewKueue(ctx context.Context) error {
	switch now, was := t.cluster.kueue.fact(), t.logged(kueueUID).fact.GetKueue(); {
	case proto.Equal(now, was):
		return nil
	case now == nil && t.cluster.Check() != nil:
		return nil // the Lease may only seem to be silent
	case now != nil && was != nil:
		return t.logKueue(ctx, now)
	}
	return t.Sync(ctx)
}

// deferDuring runs a comparison of the whole cluster. If Kueue has scheduled since the last, that
// happens in deference, so that all that Kueue did is logged before Usher decides anything.
func (t *Term) deferDuring(ctx context.Context, compare func() error) error {
	now := t.cluster.kueue.fact()
	during := now
	if now == nil {
		t.log.Read(func(s *state.State) {
			if during = s.Kueue(); during == nil {
				during = t.cluster.kueue.missed(s.VouchedAt)
			}
		})
	}
	if err := t.logKueue(ctx, during); err != nil {
		return err
	}
	if err := compare(); err != nil {
		return err
	}
	return t.logKueue(ctx, now)
}

// logKueue appends at once, since it changes how every workload is read.
func (t *Term) logKueue(ctx context.Context, k *logv1.Kueue) error {
	fact, was := &logv1.Object{Uid: kueueUID, Version: frameworkVersion, Kind: &logv1.Object_Kueue{Kueue: k}}, t.logged(kueueUID)
	switch {
	case k == nil && was.fact != nil:
		t.logger.Info("taking over from Kueue, whose Lease is not live")
		t.batch.Add(withdrawn(was.fact)...)
	case k == nil || !t.isNews(fact, was):
		return nil
	case k.Observed:
		t.logger.Info("observing Kueue", "lease_live", k.LiveLease != "", "lease", k.LiveLease)
		t.batch.Add(observed(fact))
	default:
		t.logger.Warn("Kueue's Lease is live, so Usher starts and stops nothing; stop Kueue, or run with --observe", "lease", k.LiveLease)
		t.batch.Add(observed(fact))
	}
	return t.flush(ctx)
}

// reviewJob stays out of Kueue's way for as long as that runs.
func (c *Cluster) reviewJob(ctx context.Context, user authenticationv1.UserInfo, old, job metav1.Object) (warnings []string, err error) {
	if k := c.kueue; k.observe || strings.HasPrefix(user.Username, "system:serviceaccount:"+k.home+":") && k.liveLease() != nil {
		return nil, nil
	}
	return c.jobRules.reviewAny(ctx, user, old, job)
}
