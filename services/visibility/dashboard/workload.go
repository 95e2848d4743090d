package dashboard

import (
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
)

// pastTimeout is how long a page waits for history to know a workload that the present does not.
const pastTimeout = 2 * time.Second

type workloadPage struct {
	*visibilityv1.Workload
	Now         *timestamppb.Timestamp
	Explanation *visibilityv1.Explanation
	// Parent is unset if its ClusterQueue does not exist, or the visitor may not see it.
	Parent *visibilityv1.ClusterQueue
	// Fits is Yes, No or Unknown.
	Fits           string
	Shortfalls     []shortfall
	Ahead, Holders crowd
}

// shortfall has the length of the part of the request that is free.
type shortfall struct {
	*visibilityv1.Shortfall
	Free float64
}

// crowd is those ahead of a workload, or those who hold what it lacks.
type crowd struct {
	Groups   []group
	Examples table
}

type group struct {
	*visibilityv1.Group
	Color string
}

func readWorkload(v *visit) (*page, error) {
	r := &visibilityv1.GetWorkloadRequest{Namespace: v.PathValue("namespace"), Name: v.PathValue("name"), Kind: v.query.Get("kind")}
	answer, err := v.api.GetWorkload(v.Context(), r)
	if uid := v.query.Get("uid"); status.Code(err) == codes.NotFound || err == nil && uid != "" && uid != answer.Workload.Uid {
		return readPastWorkload(v, &visibilityv1.GetTimelineRequest{Namespace: r.Namespace, Name: r.Name, Kind: r.Kind, Uid: uid})
	} else if status.Code(err) == codes.InvalidArgument && r.Kind == "" {
		return readNamesakes(v, r, err)
	} else if err != nil {
		return nil, err
	}
	p := &workloadPage{Workload: answer.Workload, Now: answer.Log.Time, Explanation: answer.Explanation, Fits: "Unknown"}
	if p.Parent, err = v.clusterQueueIfSeen(p.ClusterQueue); err != nil {
		return nil, err
	}
	if p.Explanation != nil {
		p.explain(p.Explanation)
	}
	return &page{template: "workload", Title: p.Namespace + "/" + p.Name, Section: "workloads", Body: p}, nil
}

func (p *workloadPage) explain(e *visibilityv1.Explanation) {
	if e.GetCanEverFit() {
		p.Fits = "Yes"
	} else if e.CanEverFit != nil {
		p.Fits = "No"
	}
	p.Shortfalls = each(e.Shortfalls, func(s *visibilityv1.Shortfall) shortfall {
		return shortfall{s, percent(number(s.Available), number(s.Requested))}
	})
	colors := newPalette(p.Parent.GetLocalQueues()...)
	colored := func(g *visibilityv1.Group) group {
		if g.Namespace == "" {
			return group{Group: g}
		}
		return group{g, colors.color(g.Namespace, g.LocalQueue)}
	}
	p.Ahead.Groups, p.Holders.Groups = each(e.Ahead, colored), each(e.Holders, colored)
	p.Ahead.Examples, p.Holders.Examples = newTable(e.NearestAhead, p.Now, colors), newTable(e.LargestHolders, p.Now, colors)
	p.Ahead.Examples.Placed = true
}

// readNamesakes offers a choice if jobs of several kinds have the name, and else fails with cause.
func readNamesakes(v *visit, r *visibilityv1.GetWorkloadRequest, cause error) (*page, error) {
	found, _ := v.api.SearchWorkloads(v.Context(), &visibilityv1.SearchWorkloadsRequest{Namespace: r.Namespace, Text: r.Namespace + "/" + r.Name})
	if len(found.GetItems()) < 2 {
		return nil, cause
	}
	return &page{template: "namesakes", Title: r.Namespace + "/" + r.Name, Section: "workloads", Body: newTable(found.Items, found.Log.Time, nil)}, nil
}

func readPastWorkload(v *visit, r *visibilityv1.GetTimelineRequest) (*page, error) {
	ctx, cancel := context.WithTimeout(v.Context(), pastTimeout)
	defer cancel()
	timeline, err := v.api.GetTimeline(ctx, r)
	switch status.Code(err) {
	case codes.OK:
		return &page{template: "past", Title: r.Namespace + "/" + r.Name, Section: "workloads", Body: timeline}, nil
	case codes.InvalidArgument:
		return nil, err
	case codes.NotFound:
		return nil, status.Errorf(codes.NotFound, "Usher knows no workload %q in namespace %q, now or in the past. "+
			"It sees a job only if that has the label kueue.x-k8s.io/queue-name", r.Name, r.Namespace)
	}
	why := apologize(ctx, "History, which would know a deleted one,", err)
	return nil, status.Errorf(codes.NotFound, "Usher has no workload %q in namespace %q now. %s %s", r.Name, r.Namespace, why.Heading, why.Message)
}

func readTimeline(v *visit) (any, error) {
	timeline, err := v.api.GetTimeline(v.Context(), &visibilityv1.GetTimelineRequest{
		Namespace: v.query.Get("namespace"), Name: v.query.Get("name"), Kind: v.query.Get("kind"), Uid: v.query.Get("uid"),
	})
	if status.Code(err) == codes.NotFound {
		return &visibilityv1.GetTimelineResponse{}, nil // history is a moment behind
	}
	return timeline, err
}

func readEstimate(v *visit) (any, error) {
	return v.api.EstimateStart(v.Context(), &visibilityv1.EstimateStartRequest{
		Namespace: v.query.Get("namespace"), Name: v.query.Get("name"), Kind: v.query.Get("kind"),
	})
}
