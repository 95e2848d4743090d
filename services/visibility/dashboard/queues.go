package dashboard

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
)

type clusterQueuePage struct {
	*board
	Chart chartPickers
	Lists *lists
}

func readClusterQueue(v *visit) (*page, error) {
	answer, err := v.api.GetClusterQueue(v.Context(), &visibilityv1.GetClusterQueueRequest{Name: v.PathValue("name")})
	if err != nil {
		return nil, err
	}
	p := &clusterQueuePage{board: newBoard(answer.ClusterQueue)}
	if p.Lists, err = readLists(v, p.Name, queueName{}, p.colors); err != nil {
		return nil, err
	}
	p.Chart, err = v.query.chartPickers(resourcesOf(p.Quotas), "clusterQueue", p.Name)
	return &page{template: "clusterqueue", Title: p.Name, Section: "overview", Body: p}, err
}

type localQueuePage struct {
	*visibilityv1.LocalQueue
	// Parent is unset if the ClusterQueue does not exist, or the visitor may not see it.
	Parent  *visibilityv1.ClusterQueue
	Color   string
	Flavors []flavor
	Chart   chartPickers
	Lists   *lists
}

func readLocalQueue(v *visit) (*page, error) {
	name := queueName{v.PathValue("namespace"), v.PathValue("name")}
	answer, err := v.api.GetLocalQueue(v.Context(), &visibilityv1.GetLocalQueueRequest{Namespace: name.Namespace, Name: name.Name})
	if err != nil {
		return nil, err
	}
	p := &localQueuePage{LocalQueue: answer.LocalQueue}
	if p.Parent, err = v.clusterQueueIfSeen(p.ClusterQueue); err != nil {
		return nil, err
	}
	colors := newPalette(p.Parent.GetLocalQueues()...)
	p.Color, p.Flavors = colors.color(p.Namespace, p.Name), flavorsOf(p.Parent.GetQuotas(), colors, p.LocalQueue)
	if p.Lists, err = readLists(v, "", name, colors); err != nil {
		return nil, err
	}
	resources := slices.Concat(resourcesOf(p.Parent.GetQuotas()), resourcesOf(p.Usage), resourcesOf(p.FairShare.GetResources()))
	p.Chart, err = v.query.chartPickers(resources, "namespace", p.Namespace, "localQueue", p.Name)
	return &page{template: "localqueue", Title: p.Namespace + "/" + p.Name, Section: "overview", Body: p}, err
}

// clusterQueueIfSeen returns nil for one that is missing or hidden. Anyone can name any ClusterQueue in a LocalQueue.
func (v *visit) clusterQueueIfSeen(name string) (*visibilityv1.ClusterQueue, error) {
	if name == "" {
		return nil, nil
	}
	answer, err := v.api.GetClusterQueue(v.Context(), &visibilityv1.GetClusterQueueRequest{Name: name})
	if code := status.Code(err); code == codes.NotFound || code == codes.PermissionDenied {
		return nil, nil
	}
	return answer.GetClusterQueue(), err
}

func resourcesOf[T interface{ GetResource() string }](items []T) (resources []string) {
	for _, item := range items {
		resources = append(resources, item.GetResource())
	}
	return resources
}

// chartPickers is the links above a chart, and the panel that they lead to.
type chartPickers struct {
	Resources, Ranges []choice
	Panel             string
}

// chartPickers takes the queue as parameters of the panel.
func (q query) chartPickers(resources []string, queue ...string) (chartPickers, error) {
	span, err := q.chartRange()
	if err != nil {
		return chartPickers{}, err
	}
	resources = slices.Compact(slices.Sorted(slices.Values(resources)))
	// Devices are what people queue for, where there are any.
	usual := "cpu"
	if i := slices.IndexFunc(resources, func(name string) bool { return strings.Contains(name, "/") }); i >= 0 {
		usual = resources[i]
	} else if len(resources) > 0 {
		usual = resources[0]
	}
	resource := cmp.Or(q.Get("chart"), usual)
	return chartPickers{
		Resources: q.choices("chart", resource, resources),
		Ranges:    q.choices("range", span, rangeNames()),
		Panel:     link("/panels/usage", append(queue, "chart", resource, "range", span)...),
	}, nil
}

func rangeNames() []string {
	return slices.SortedFunc(maps.Keys(ranges), func(a, b string) int { return cmp.Compare(ranges[a].length, ranges[b].length) })
}

func (q query) chartRange() (string, error) {
	name := cmp.Or(q.Get("range"), "1h")
	if _, found := ranges[name]; !found {
		return "", status.Errorf(codes.InvalidArgument, `parameter "range" must be one of %s, and is %.50q`, strings.Join(rangeNames(), ", "), name)
	}
	return name, nil
}
