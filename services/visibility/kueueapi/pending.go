package kueueapi

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/kueue/apis/visibility/v1beta2"

	"usher.dev/usher/libs/state"
	"usher.dev/usher/services/visibility/access"
	"usher.dev/usher/services/visibility/turns"
)

const (
	summaryKind = "PendingWorkloadsSummary"

	defaultLimit, maxLimit = 1000, 100_000
)

// pending lists the line of a ClusterQueue, or a LocalQueue's part of one.
func (s *Server) pending(version schema.GroupVersion, resource string) route {
	return func(r *http.Request, user *access.User) (any, error) {
		namespace, name := r.PathValue("namespace"), r.PathValue("name")
		err := s.authorize(r, user, access.Right{
			Verb: "get", Group: version.Group, Version: version.Version, Resource: resource, Subresource: "pendingworkloads", Namespace: namespace, Name: name,
		})
		if err != nil {
			return nil, err
		}
		wanted, err := readWindow(r.URL.Query())
		if err != nil {
			return nil, err
		}
		if !s.caughtUp.Load() {
			return nil, apierrors.NewServiceUnavailable("this replica has not caught up with the log yet")
		}
		// The two versions differ only in name.
		summary := &v1beta2.PendingWorkloadsSummary{TypeMeta: metav1.TypeMeta{APIVersion: version.String(), Kind: summaryKind}}
		unread := s.reader.Read(r.Context(), user.Username, func(current *state.State, budget *turns.Budget) {
			summary.Annotations = position(current)
			if namespace == "" {
				summary.Items, err = inClusterQueue(current, budget, name, wanted)
			} else {
				summary.Items, err = inLocalQueue(current, budget, namespace, name, wanted)
			}
		})
		return summary, cmp.Or(unread, err)
	}
}

// window is the part of a list that is asked for.
type window struct{ offset, limit int64 }

// readWindow is as lenient as Kueue, which refuses only what is not a number.
func readWindow(query url.Values) (w window, err error) {
	for name, number := range map[string]*int64{"offset": &w.offset, "limit": &w.limit} {
		if !query.Has(name) {
			continue
		}
		if *number, err = strconv.ParseInt(query.Get(name), 10, 64); err != nil {
			return w, apierrors.NewBadRequest(fmt.Sprintf("parameter %q must be a whole number, not %.50q", name, query.Get(name)))
		}
	}
	return window{max(w.offset, 0), min(max(cmp.Or(w.limit, defaultLimit), 0), maxLimit)}, nil
}

func position(s *state.State) map[string]string {
	annotations := map[string]string{"usher.dev/log-sequence": strconv.FormatUint(s.Sequence, 10)}
	if !s.Time.IsZero() {
		annotations["usher.dev/log-age-seconds"] = fmt.Sprintf("%.3f", max(0, time.Since(s.Time)).Seconds())
	}
	return annotations
}

func inClusterQueue(s *state.State, budget *turns.Budget, name string, wanted window) ([]v1beta2.PendingWorkload, error) {
	cq := s.ClusterQueue(name)
	if cq == nil {
		return nil, apierrors.NewNotFound(v1beta2.Resource("clusterqueue"), name)
	}
	return walk(s, budget, cq, nil, wanted, cq.Pending()), nil
}

func inLocalQueue(s *state.State, budget *turns.Budget, namespace, name string, wanted window) ([]v1beta2.PendingWorkload, error) {
	lq := s.LocalQueue(namespace, name)
	switch {
	case lq == nil || lq.Spec == nil || lq.Stopped():
		return nil, apierrors.NewNotFound(v1beta2.Resource("localqueue"), name)
	case lq.ClusterQueue.Spec == nil:
		return []v1beta2.PendingWorkload{}, nil
	}
	return walk(s, budget, lq.ClusterQueue, lq, wanted, lq.Pending()), nil
}

// walk lists a part of a line. Of its workloads, total are in only, or all if that is nil.
func walk(s *state.State, budget *turns.Budget, cq *state.ClusterQueue, only *state.LocalQueue, wanted window, total int) []v1beta2.PendingWorkload {
	items := make([]v1beta2.PendingWorkload, 0, min(wanted.limit, max(0, int64(total)-wanted.offset)))
	if cap(items) == 0 {
		return items
	}
	line := budget.Lineup(s, cq)
	if line == nil {
		return items
	}
	all := line.Walk(nil)
	listed := all
	if only != nil {
		listed = line.Walk(func(lq *state.LocalQueue) bool { return lq == only })
	}
	listed.Skip(int(wanted.offset))
	for w := range listed.Rest {
		all.SkipTo(w)
		item := describeWorkload(s, w)
		item.PositionInClusterQueue, item.PositionInLocalQueue = int32(all.Passed()), int32(all.PassedOf(w.Queue()))
		if items = append(items, item); len(items) == cap(items) {
			break
		}
	}
	return items
}

func describeWorkload(s *state.State, w *state.Workload) v1beta2.PendingWorkload {
	item := v1beta2.PendingWorkload{
		ObjectMeta: metav1.ObjectMeta{Namespace: w.Object.Namespace, Name: cmp.Or(w.Fact.WorkloadName, w.Object.Name), CreationTimestamp: metav1.Unix(w.Fact.CreatedUnix, 0)},
		Priority:   w.Priority, LocalQueueName: kueue.LocalQueueName(w.Queue().Name),
	}
	if group := w.Fact.PodGroup; group.GetOwner() != nil {
		item.OwnerReferences = []metav1.OwnerReference{{APIVersion: group.Owner.ApiVersion, Kind: group.Owner.Kind, Name: group.Owner.Name, UID: types.UID(group.Owner.Uid)}}
	} else if !w.Standalone() && (group == nil || group.Lone) { // no one object stands behind a plain group
		owner := metav1.OwnerReference{APIVersion: s.Framework(w.Fact.Framework).GetApiVersion(), Kind: s.KindOfJob(w), Name: w.Object.Name, UID: types.UID(w.Object.Uid)}
		if w.Fact.Framework == "batch/job" { // of which ingest need not have said anything
			owner.APIVersion = "batch/v1"
		}
		item.OwnerReferences = []metav1.OwnerReference{owner}
	}
	return item
}
