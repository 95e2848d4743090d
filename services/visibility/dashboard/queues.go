package dashboard

import (
	"slices"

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
