package api

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"strings"

	"usher.dev/usher/libs/state"
	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
)

// GetWorkload implements the API.
func (s *Service) GetWorkload(ctx context.Context, r *visibilityv1.GetWorkloadRequest) (*visibilityv1.GetWorkloadResponse, error) {
	return ask(ctx, s, r, func(v *view) (*visibilityv1.GetWorkloadResponse, error) {
		w, err := v.findWorkload(r.Namespace, r.Name, r.Kind)
		if err != nil {
			return nil, err
		}
		workload, explanation := v.explain(w)
		return &visibilityv1.GetWorkloadResponse{Log: v.position, Workload: workload, Explanation: explanation}, nil
	})
}

// findWorkload takes a job's name or its Workload's. Of a deleted job whose pods linger
// and a new one of its name, it takes the new one.
func (v *view) findWorkload(namespace, name, kind string) (*state.Workload, error) {
	if err := requireName(namespace, name); err != nil {
		return nil, err
	}
	ofKind := selection{view: v, kind: kind}.hasWorkload
	var found []*state.Workload
	for w := range v.inNamespace(namespace, name, "") {
		if w.Object.Name != name {
			break
		} else if ofKind(w) {
			found = append(found, w)
		}
	}
	if len(found) == 0 {
		found = slices.Collect(filter(v.inNamespace(namespace, "", ""), func(w *state.Workload) bool {
			return w.Fact.WorkloadName == name && (ofKind(w) || strings.EqualFold(kind, string(state.KindWorkload)))
		}))
	}
	if len(found) == 0 {
		return nil, notFound("Usher has no %s %q in namespace %q", cmp.Or(kind, "job or Workload"), name, namespace)
	}
	if kinds := slices.Compact(slices.Sorted(slices.Values(each(found, v.state.KindOfJob)))); len(kinds) > 1 {
		return nil, invalid(`%q is the name of a %s: parameter "kind" must say which`, name, strings.Join(kinds, " and of a "))
	}
	return slices.MaxFunc(found, func(a, b *state.Workload) int { return cmp.Compare(a.Rank().Arrival, b.Rank().Arrival) }), nil
}

// inNamespace yields a namespace's workloads from that name and UID on, if the caller may see them.
func (v *view) inNamespace(namespace, name, uid string) iter.Seq[*state.Workload] {
	return func(yield func(*state.Workload) bool) {
		if v.scope.Sees(namespace) {
			v.budget.Scan(v.state.WorkloadsFrom(namespace, name, uid))(func(w *state.Workload) bool { return w.Object.Namespace == namespace && yield(w) })
		}
	}
}

// SearchWorkloads implements the API.
func (s *Service) SearchWorkloads(ctx context.Context, r *visibilityv1.SearchWorkloadsRequest) (*visibilityv1.SearchWorkloadsResponse, error) {
	return ask(ctx, s, r, func(v *view) (*visibilityv1.SearchWorkloadsResponse, error) {
		p, err := newPager(r)
		if err != nil {
			return nil, err
		}
		var last [3]string
		copy(last[:], p.after.GetNames())
		candidates := filter(v.budget.Scan(v.state.WorkloadsFrom(last[0], last[1], last[2])), func(w *state.Workload) bool { return v.scope.Sees(w.Object.Namespace) })
		if r.Namespace != "" {
			candidates = v.inNamespace(r.Namespace, last[1], last[2])
		}
		list, text := &visibilityv1.SearchWorkloadsResponse{Log: v.position}, strings.ToLower(r.Text)
		for w := range candidates {
			o := w.Object
			if o.Uid == last[2] || !pathContains(o.Namespace, o.Name, text) && !pathContains(o.Namespace, w.Fact.WorkloadName, text) {
				continue
			}
			if len(list.Items) == p.limit {
				list.NextPageToken = p.encode(&visibilityv1.PageToken{Names: last[:]})
				break
			}
			list.Items, last = append(list.Items, v.describeWorkload(w)), [3]string{o.Namespace, o.Name, o.Uid}
		}
		return list, nil
	})
}

// pathContains looks in NAMESPACE/NAME without building it for every workload.
func pathContains(namespace, name, text string) bool {
	if before, after, found := strings.Cut(text, "/"); found {
		return strings.HasSuffix(namespace, before) && strings.HasPrefix(name, after)
	}
	return strings.Contains(namespace, text) || strings.Contains(name, text)
}
