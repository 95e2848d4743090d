package ingest

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/config"
	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/podgroup"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// kindPods marks a change to gated pods. In place of a UID it has their podgroup.Key.
const kindPods state.Kind = "Pod"

func podsChange(key podgroup.Key) change { return change{objectKey: objectKey{kindPods, string(key)}} }

// gates reports whether a fact is about gated pods, and those are watched.
func (c *Cluster) gates(o *logv1.Object) bool {
	return o.GetWorkload().GetPodGroup() != nil && c.Jobs.Pods != nil
}

// watchPods also hears of the log, since what a group asks for depends on whether it holds quota.
func (t *Term) watchPods(ctx context.Context) error {
	if t.cluster.Jobs.Pods == nil {
		return nil
	}
	context.AfterFunc(ctx, t.log.Observe(func(_ *state.State, effects state.Effects) {
		for _, w := range effects.Workloads {
			if w.Fact.PodGroup != nil {
				t.backlog.add(podsChange(podgroup.KeyOfFact(w.Object)))
			}
		}
	}))
	if sets := t.cluster.LeaderWorkerSets; sets != nil {
		sets.OnChange(ctx, func(set *unstructured.Unstructured, _ bool) { t.noticeOwner(config.LeaderWorkerSets, set) })
	}
	if sets := t.cluster.StatefulSets; sets != nil {
		if err := sets.OnChange(ctx, func(set *appsv1.StatefulSet, _ bool) { t.noticeOwner(config.StatefulSets, set) }); err != nil {
			return err
		}
	}
	return t.cluster.Jobs.Pods.OnChange(ctx, func(pod *corev1.Pod, _ bool) { t.backlog.add(podsChange(podgroup.KeyOf(pod))) })
}

func (t *Term) noticeOwner(framework string, owner metav1.Object) {
	t.log.Read(func(s *state.State) {
		for w := range s.PodGroups(owner.GetNamespace(), podgroup.GroupPrefix(framework, owner.GetName())) {
			t.backlog.add(podsChange(podgroup.KeyOfFact(w.Object)))
		}
	})
}

// podChanges has one for each key that the cache or the log knows, the longest unchanged first.
func (t *Term) podChanges() (changes []change) {
	if t.cluster.Jobs.Pods == nil {
		return nil
	}
	pods, seen, logged := t.cluster.Jobs.Pods.List(), map[podgroup.Key]bool{}, map[podgroup.Key]bool{}
	add := func(key podgroup.Key) {
		if !seen[key] {
			changes, seen[key] = append(changes, podsChange(key)), true
		}
	}
	slices.SortFunc(pods, func(a, b *corev1.Pod) int { return state.CompareVersions(a.ResourceVersion, b.ResourceVersion) })
	for _, pod := range pods {
		add(podgroup.KeyOf(pod))
	}
	t.log.Read(func(s *state.State) {
		for o := range s.Objects() {
			if t.cluster.gates(o) {
				logged[podgroup.KeyOfFact(o)] = true
			}
		}
	})
	for _, key := range slices.Sorted(maps.Keys(logged)) {
		add(key)
	}
	return changes
}

// pace puts off the large groups that have had their share of looks. A look costs in proportion
// to the pods, each of which brings several, and it holds up every other fact.
func (t *Term) pace(changes []change) []change {
	const large = 100
	return slices.DeleteFunc(changes, func(c change) bool {
		early := c.kind == kindPods && len(t.cluster.Jobs.Pods.FindAll(c.uid)) > large && !t.looks.Allow(c.objectKey, time.Now())
		if early {
			t.postponed.add(c)
		}
		return early
	})
}

// podsDifference returns the events that bring the log up to date about the pods of one key.
func (t *Term) podsDifference(ctx context.Context, key podgroup.Key) (events []*logv1.Event, err error) {
	namespace, name, uid := key.Split()
	if frameworks.OffLimits(&t.cluster.jobRules.settings, namespace) {
		return nil, nil
	}
	var heard time.Time
	t.log.Read(func(s *state.State) {
		heard = s.VouchedAt.Add(-clocks)
		if w := s.PodGroup(namespace, name); w != nil && name != "" {
			uid = w.Object.Uid
		}
	})
	was := t.logged(uid)
	if was.fact != nil && !t.cluster.gates(was.fact) {
		return nil, nil
	}
	pods, version, err := t.cluster.podsAsOf(ctx, key, was.fact.GetVersion())
	if err != nil {
		return nil, err
	}
	ended := ""
	spent := func(uid string) bool { return uid == ended || t.isSpent(uid, version) }
	kueues := t.kueuesUID(namespace, name, was, spent)

	var group *podgroup.Group
	if was.fact != nil {
		group = t.cluster.readGroup(key, uid, pods, was)
		running := slices.DeleteFunc(podgroup.RunningAs(pods), func(other string) bool { return other != uid && (was.defers || spent(other)) })
		// The pods that run may be another use of the name, which a log from a backup has missed.
		if group.Over() || kueues != "" && kueues != uid || len(running) > 0 && !slices.Contains(running, uid) {
			events, ended, group = gone(&logv1.Gone{Uid: uid}), uid, nil
			was = logged{firstSync: was.firstSync, defers: was.defers}
		}
	}
	if group == nil {
		if uid = podgroup.Identify(pods, spent, heard); uid == "" {
			return events, nil
		} else if kueues != "" && !spent(kueues) {
			uid = kueues
		}
		group = t.cluster.readGroup(key, uid, pods, was)
	}
	return append(events, t.describeGroup(group, pods, version, was)...), nil
}

func (t *Term) describeGroup(group *podgroup.Group, pods []*corev1.Pod, version string, was logged) (events []*logv1.Event) {
	fact, stamp := group.Describe(), group.Stamp()
	// A fact shows a stop only once it has reached every pod, but its first stamp is enough to adopt it.
	view, stamped := podgroup.NewView(fact, pods, stamp), proto.CloneOf(fact.GetWorkload())
	stamped.StampEpoch = max(stamped.StampEpoch, stamp.Epoch)
	adopted := t.adoption(view, stamped, was)
	if adopted != nil {
		if adopted.Admission != nil {
			t.place(adopted.Admission) // a pod's stamp has the placement of its own pod set alone
		}
		group.Adopt(adopted, t.workloadOf(view, fact.GetWorkload()))
		fact = group.Describe()
	}
	if fact.Version = version; t.isNews(fact, was) {
		events = append(events, observed(fact))
	}
	if adopted != nil {
		events = append(events, adoptionEvent(adopted))
	}
	return events
}

// isSpent reports whether a UID is that of something else, or of a workload that has ended for good.
func (t *Term) isSpent(uid, version string) (spent bool) {
	t.log.Read(func(s *state.State) {
		spent = s.Object(uid) != nil || !s.IsNews(&logv1.Object{
			Uid: uid, Version: version, Turn: s.NextTurn(uid, version), Kind: &logv1.Object_Workload{Workload: &logv1.Workload{}},
		})
	})
	return spent
}

// kueuesUID returns the UID that goes with a Workload which Kueue made for the group, while Kueue's word counts.
func (t *Term) kueuesUID(namespace, group string, was logged, spent func(string) bool) string {
	w := t.cluster.Workloads.Get(namespace, group)
	if w == nil || !was.defers && !was.firstSync || !isKueuesGroup(w) {
		return ""
	}
	if projected, _ := t.cluster.Jobs.ProjectionOf(w); projected.JobUID == was.fact.GetUid() || !spent(projected.JobUID) {
		return projected.JobUID
	}
	return ""
}

func isKueuesGroup(w *kueue.Workload) bool {
	return w.Annotations[frameworks.GroupWorkloadAnnotation] == "true" && w.Annotations[frameworks.ProjectedAnnotation] == ""
}

// podsAsOf returns the pods of a key, and a version that they are no newer than. A pod that they lack
// was deleted, provided that they are as new as least. If the cache is not, it asks the API server.
func (c *Cluster) podsAsOf(ctx context.Context, key podgroup.Key, least string) (pods []*corev1.Pod, version string, _ error) {
	if cache := c.Jobs.Pods; cache.Version() != "" && state.CompareVersions(cache.Version(), least) >= 0 {
		pods = cache.FindAll(string(key))
		return pods, cache.Version(), nil
	}
	ctx, cancel := context.WithTimeout(ctx, confirmTimeout)
	defer cancel()
	namespace, _, _ := key.Split()
	list, err := c.client.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: podgroup.Selector})
	if err != nil {
		return nil, "", err
	}
	for i := range list.Items {
		if pod := &list.Items[i]; podgroup.KeyOf(pod) == key {
			pods = append(pods, pod)
		}
	}
	return pods, list.ResourceVersion, nil
}

func (c *Cluster) readGroup(key podgroup.Key, uid string, pods []*corev1.Pod, was logged) *podgroup.Group {
	past := podgroup.Past{Fact: was.fact.GetWorkload(), Epoch: was.epoch, Stopped: was.stopped, ByKueue: was.epoch > 0 && was.epoch == was.kueueEpoch}
	if past.Origin = (podgroup.Origin{Framework: past.Fact.GetFramework(), Name: was.fact.GetName()}); !was.stopped && !was.outdated {
		past.Admission = was.admission
	}
	namespace, _, _ := key.Split()
	return podgroup.New(key, uid, pods, past, func(origin podgroup.Origin) (*podgroup.Owner, error) { return c.cachedOwner(namespace, origin) }, c.jobRules.settings.Resources)
}

func (c *Cluster) cachedOwner(namespace string, origin podgroup.Origin) (*podgroup.Owner, error) {
	switch {
	case !c.jobRules.settings.Gates(origin.Framework):
		return nil, fmt.Errorf("the configuration does not enable %s", origin.Framework)
	case origin.Framework == config.StatefulSets:
		if set := c.StatefulSets.Get(namespace, origin.OwnerName()); set != nil {
			return podgroup.StatefulSet(set), nil
		}
	default:
		if set := c.LeaderWorkerSets.Get(namespace, origin.OwnerName()); set != nil {
			return podgroup.LeaderWorkerSet(set, origin)
		}
	}
	return nil, fmt.Errorf("there is no %s %s with the label %s", podgroup.Kinds[origin.Framework].Kind, origin.OwnerName(), frameworks.QueueLabel)
}

// liveOwner asks the API server: a cached owner may be an earlier one of that name, whose group a pod must not join.
func (c *Cluster) liveOwner(ctx context.Context, namespace string, origin podgroup.Origin) (*podgroup.Owner, error) {
	if origin.Framework == config.StatefulSets {
		set, err := c.client.AppsV1().StatefulSets(namespace).Get(ctx, origin.OwnerName(), metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		return podgroup.StatefulSet(set), nil
	}
	set, err := c.LeaderWorkerSets.Fetch(ctx, namespace, origin.OwnerName())
	if err != nil {
		return nil, err
	}
	return podgroup.LeaderWorkerSet(set, origin)
}
