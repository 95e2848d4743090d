package query

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"usher.dev/usher/cmd/usher/query/client"
	"usher.dev/usher/cmd/usher/terminal"
	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
)

// maxSuggestions is how many jobs an error offers in place of the one that was named.
const maxSuggestions = 5

// located is a job that exists, or else one that did.
type located struct {
	live *visibilityv1.GetWorkloadResponse
	past *visibilityv1.GetTimelineResponse
}

// reference is a job as the user named it.
type reference struct{ kind, name string }

func parseReference(text string) (reference, error) {
	ref := reference{name: text}
	if kind, name, found := strings.Cut(text, "/"); found {
		ref.name = name
		ref.kind, _, _ = strings.Cut(kind, ".") // kubectl writes job.batch/NAME
	}
	if ref.name == "" || strings.Contains(ref.name, "/") {
		return ref, fmt.Errorf("%q is not NAME or KIND/NAME", text)
	}
	return ref, nil
}

// names also takes a plural, as kubectl does, and a namespace in place of the kind.
func (ref reference) names(j job) bool {
	is := func(kind string) bool {
		return strings.EqualFold(ref.kind, kind) || strings.EqualFold(ref.kind, kind+"s")
	}
	fits := ref.kind == "" || is(j.GetKind()) || ref.kind == j.GetNamespace()
	return j.GetName() == ref.name && fits || j.GetWorkloadName() == ref.name && (fits || is("Workload"))
}

// locate looks in the namespace that kubectl would, and then in the others.
func (s *session) locate(ctx context.Context, text string) (found located, err error) {
	ref, err := parseReference(text)
	if err != nil {
		return found, err
	}
	home := s.namespace
	if home == "" && !s.allNamespaces {
		if home, err = s.Namespace(); err != nil {
			return found, err
		}
	}
	if home != "" {
		// A context's namespace is often one that the user never chose, and may not see.
		if found, err = s.fetch(ctx, home, ref); status.Code(err) != codes.NotFound && (status.Code(err) != codes.PermissionDenied || s.namespace != "") {
			return found, err
		}
	}

	similar, historyErr, err := s.search(ctx, ref)
	if err != nil {
		return found, err
	}
	exact := slices.DeleteFunc(slices.Clone(similar), func(j job) bool { return !ref.names(j) })
	chosen := slices.DeleteFunc(slices.Clone(exact), func(j job) bool { return j.GetNamespace() != home })
	if len(chosen) == 0 && s.namespace == "" {
		chosen = exact
	}
	switch {
	case len(chosen) == 1:
		return s.fetch(ctx, chosen[0].GetNamespace(), reference{chosen[0].GetKind(), chosen[0].GetName()})
	case len(chosen) > 1:
		return found, fmt.Errorf("%d jobs are named %q. Say which:%s", len(chosen), ref.name, s.suggest(chosen))
	case len(exact) > 0:
		similar = exact
	}
	problem := fmt.Sprintf("Usher knows no job %q%s.", text, cmp.Or(s.within(), " in any namespace that you may see"))
	if historyErr != nil {
		s.remark("Warning: deleted jobs could not be searched: %v", historyErr)
	}
	if len(similar) > 0 {
		return found, fmt.Errorf("%s Did you mean:%s", problem, s.suggest(similar))
	}
	return found, errors.New(problem + "\nIt queues only the jobs that have the label kueue.x-k8s.io/queue-name, and knows the pods of a group by the group's name")
}

// fetch fails with NotFound if history cannot help, for whatever reason.
func (s *session) fetch(ctx context.Context, namespace string, ref reference) (found located, err error) {
	found.live, err = s.api.GetWorkload(ctx, &visibilityv1.GetWorkloadRequest{Namespace: namespace, Name: ref.name, Kind: ref.kind})
	if status.Code(err) == codes.NotFound {
		if past, err := s.api.GetTimeline(client.Once(ctx), &visibilityv1.GetTimelineRequest{Namespace: namespace, Name: ref.name, Kind: ref.kind}); err == nil {
			return located{past: past}, nil
		}
	}
	return found, err
}

// search returns the jobs whose names begin with ref's, each name once. It asks history
// only if none that exists has the very name.
func (s *session) search(ctx context.Context, ref reference) (jobs []job, historyErr, err error) {
	live, err := list(ctx, s.api.SearchWorkloads, &visibilityv1.SearchWorkloadsRequest{Text: "/" + ref.name}, 0)
	if err != nil {
		return nil, nil, err
	}
	seen := map[string]bool{}
	add := func(j job) {
		if key := j.GetNamespace() + "/" + nameOf(j); !seen[key] {
			jobs, seen[key] = append(jobs, j), true
		}
	}
	for _, w := range live.items {
		add(w)
	}
	if !slices.ContainsFunc(jobs, ref.names) {
		past, err := list(client.Once(ctx), s.api.SearchHistory, &visibilityv1.SearchHistoryRequest{Text: "/" + ref.name}, pageSize)
		for _, w := range past.items {
			add(w)
		}
		historyErr = err
	}
	return jobs, historyErr, nil
}

func (s *session) suggest(jobs []job) (lines string) {
	for _, j := range jobs[:min(len(jobs), maxSuggestions)] {
		lines += "\n  " + terminal.Harmless(fmt.Sprintf("%s why %s -n %s", s.program, nameOf(j), j.GetNamespace()))
	}
	if more := len(jobs) - maxSuggestions; more > 0 {
		lines += fmt.Sprintf("\n  and %d more", more)
	}
	return lines
}
