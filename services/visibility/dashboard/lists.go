package dashboard

import (
	"fmt"

	"google.golang.org/protobuf/types/known/timestamppb"

	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
)

const workloadsPerPage = 15

// row is a workload in a table.
type row struct {
	*visibilityv1.Workload
	Color string
	// For is how long it has been in its phase.
	For string
	// Ditto says that the row above has the same message.
	Ditto bool
}

// table is one page of a list of workloads.
type table struct {
	Rows  []row
	Total int32
	Pager pager
	// Placed says that the first column is the place in line, and not the phase.
	Placed bool
}

func newTable(workloads []*visibilityv1.Workload, now *timestamppb.Timestamp, colors palette) table {
	var t table
	for i, w := range workloads {
		r := row{Workload: w, Color: colors[queueName{w.Namespace, w.LocalQueue}], Ditto: i > 0 && w.Message == workloads[i-1].Message}
		if w.Since != nil {
			r.For = formatDuration(now.AsTime().Sub(w.Since.AsTime()))
		}
		t.Rows = append(t.Rows, r)
	}
	return t
}

// lists is the waiting and the running workloads of a queue, or of all queues.
type lists struct {
	Query query
	// AskNamespace is false where the page fixes it.
	AskNamespace     bool
	Filtered         bool
	Waiting, Running table
}

// readLists takes the filters that queue leaves open from the URL.
func readLists(v *visit, clusterQueue string, queue queueName, colors palette) (*lists, error) {
	l := &lists{Query: v.query, AskNamespace: queue.Namespace == ""}
	kind, resource := v.query.Get("kind"), v.query.Get("resource")
	if l.AskNamespace {
		queue.Namespace = v.query.Get("namespace")
	}
	l.Filtered = kind+resource != "" || l.AskNamespace && queue.Namespace != ""
	offset, err := v.query.count("offset")
	if err != nil {
		return nil, err
	}
	waiting, err := v.api.ListPendingWorkloads(v.Context(), &visibilityv1.ListPendingWorkloadsRequest{
		ClusterQueue: clusterQueue, Namespace: queue.Namespace, LocalQueue: queue.Name, Kind: kind, Resource: resource,
		Limit: workloadsPerPage, Offset: offset,
	})
	if err != nil {
		return nil, err
	}
	running, err := v.api.ListRunningWorkloads(v.Context(), &visibilityv1.ListRunningWorkloadsRequest{
		ClusterQueue: clusterQueue, Namespace: queue.Namespace, LocalQueue: queue.Name, Kind: kind, Resource: resource,
		Limit: workloadsPerPage, PageToken: v.query.Get("running"),
	})
	if err != nil {
		return nil, err
	}
	l.Waiting, l.Running = newTable(waiting.Items, waiting.Log.Time, colors), newTable(running.Items, running.Log.Time, colors)
	l.Waiting.Total, l.Waiting.Pager, l.Waiting.Placed = waiting.Total, v.query.linePager(offset, waiting.Total), true
	l.Running.Total, l.Running.Pager = running.Total, v.query.tokenPager("Running workloads", "running", running.NextPageToken)
	l.Running.Pager.Summary = fmt.Sprintf("%d of %d", len(running.Items), running.Total)
	return l, nil
}

// linePager pages by place, so that a page that stays open goes on showing the same part of the line.
func (q query) linePager(offset, total int32) pager {
	next := offset + workloadsPerPage
	p := pager{Label: "Waiting line", Summary: fmt.Sprintf("%d–%d of %d", offset+1, min(next, total), total)}
	if offset >= total {
		p.Summary = fmt.Sprintf("This page is past the end of the %d listed", total)
	}
	if offset > 0 {
		// A line can shrink while a late page is open, so going back must reach its end.
		p.Previous = q.With("offset", fmt.Sprint(max(0, min(offset, total)-workloadsPerPage)))
	}
	if next < total {
		p.Next = q.With("offset", fmt.Sprint(next))
	}
	return p
}

func readWorkloads(v *visit) (*page, error) {
	l, err := readLists(v, "", queueName{}, nil)
	return &page{template: "workloads", Title: "Workloads", Section: "workloads", Body: l}, err
}
