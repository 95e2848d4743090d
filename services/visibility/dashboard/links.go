package dashboard

import (
	"maps"
	"net/url"
	"strconv"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
)

// query is a view's filters, pickers and pages.
type query url.Values

// Get returns a parameter, or nothing.
func (q query) Get(name string) string { return url.Values(q).Get(name) }

// With links to the same view with other values for some parameters. An empty one is left out.
func (q query) With(pairs ...string) string {
	changed := url.Values{}
	maps.Copy(changed, q)
	for i := 0; i < len(pairs); i += 2 {
		changed.Set(pairs[i], pairs[i+1])
	}
	maps.DeleteFunc(changed, func(name string, _ []string) bool { return changed.Get(name) == "" })
	return "?" + changed.Encode()
}

func (q query) count(name string) (int32, error) {
	if q.Get(name) == "" {
		return 0, nil
	}
	n, err := strconv.ParseUint(q.Get(name), 10, 30)
	if err != nil {
		return 0, status.Errorf(codes.InvalidArgument, "parameter %q must be a whole number, and is %.50q", name, q.Get(name))
	}
	return int32(n), nil
}

func link(path string, pairs ...string) string {
	if parameters := query(nil).With(pairs...); parameters != "?" {
		return path + parameters
	}
	return path
}

func clusterQueueLink(name string) string { return "/clusterqueues/" + url.PathEscape(name) }

func localQueueLink(namespace, name string) string {
	if name == "" {
		return link("/workloads", "namespace", namespace)
	}
	return "/namespaces/" + url.PathEscape(namespace) + "/localqueues/" + url.PathEscape(name)
}

func armadaQueueLink(namespace, name string) string {
	return "/namespaces/" + url.PathEscape(namespace) + "/armadaqueues/" + url.PathEscape(name)
}

// queueLink leads to a workload's LocalQueue or, if that does not exist, to its namespace's workloads.
func queueLink(w *visibilityv1.Workload) string {
	if w.ClusterQueue == "" {
		return localQueueLink(w.Namespace, "")
	}
	return localQueueLink(w.Namespace, w.LocalQueue)
}

// named is a workload, live or past.
type named interface {
	GetNamespace() string
	GetName() string
	GetKind() string
	GetUid() string
}

func workloadLink(w named, pairs ...string) string {
	return link("/namespaces/"+url.PathEscape(w.GetNamespace())+"/workloads/"+url.PathEscape(w.GetName()), append(pairs, "kind", w.GetKind())...)
}

// pager is the links below a list. Those that lead nowhere are empty.
type pager struct{ Label, Summary, First, Previous, Next string }

// tokenPager can only go on or start again, since a token leads one way.
func (q query) tokenPager(label, parameter, next string) pager {
	p := pager{Label: label}
	if q.Get(parameter) != "" {
		p.First = q.With(parameter, "")
	}
	if next != "" {
		p.Next = q.With(parameter, next)
	}
	return p
}

// choice is one link of a picker.
type choice struct {
	Text, Link string
	Chosen     bool
}

func (q query) choices(parameter, chosen string, values []string) (choices []choice) {
	for _, value := range values {
		choices = append(choices, choice{value, q.With(parameter, value), value == chosen})
	}
	return choices
}
