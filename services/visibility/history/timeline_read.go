package history

import (
	"context"
	"errors"
	"math"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"google.golang.org/protobuf/types/known/timestamppb"

	"usher.dev/usher/libs/quota"
	"usher.dev/usher/libs/readmodel"
	"usher.dev/usher/libs/timeline"
	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
	"usher.dev/usher/services/visibility/access"
)

// ErrUnknown says that history has nothing of that name.
var ErrUnknown = errors.New("history has nothing of that name")

const selectWorkloads = `
	SELECT uid, namespace, name, kind, workload_name, local_queue, creation_time, deletion_time, outcome, pods, requests, epoch, phase
	FROM visibility.workloads`

// Timeline answers a request that has been checked, but for the position.
func (h *History) Timeline(ctx context.Context, r *visibilityv1.GetTimelineRequest) (*visibilityv1.GetTimelineResponse, Position, error) {
	out := &visibilityv1.GetTimelineResponse{}
	at, err := h.read(ctx, func(ctx context.Context, db querier, _ Position) error {
		rows, _ := db.Query(ctx, selectWorkloads+`
			WHERE namespace = $1 AND $4 IN ('', uid)
				AND (name = $2 AND $3 IN ('', lower(kind)) OR workload_name = $2 AND $3 IN ('', lower(kind), 'workload'))
			ORDER BY name = $2 DESC, deletion_time IS NULL DESC, creation_time DESC, deletion_time DESC, uid LIMIT 1`,
			r.Namespace, r.Name, strings.ToLower(r.Kind), r.Uid)
		w, err := pgx.CollectOneRow(rows, pgx.RowToStructByPos[workload])
		if errors.Is(err, pgx.ErrNoRows) {
			return ErrUnknown
		} else if err != nil {
			return err
		}
		rows, _ = db.Query(ctx, `
			SELECT uid, number, time, sequence, type, reason, message, cluster_queue, grants
			FROM visibility.events WHERE uid = $1 ORDER BY number`, w.UID)
		events, err := pgx.CollectRows(rows, pgx.RowToStructByPos[event])
		out.Workload = w.message()
		for i, e := range events {
			if i == 0 {
				out.OmittedEvents = int32(min(e.Number-1, math.MaxInt32))
			}
			if e.Type == timeline.Submitted && w.CreationTime.Before(e.Time) {
				e.Time = w.CreationTime // the log may have heard of it much later
			}
			out.Events = append(out.Events, e.message())
		}
		return err
	})
	return out, at, err
}

// Search is a question for deleted workloads.
type Search struct {
	// Text is a part of NAMESPACE/NAME.
	Text  string
	Scope access.Scope
	Limit int
	// The last one of the page before, if there was one.
	AfterTime *time.Time
	AfterUID  string
}

// Search returns the last to be deleted first.
func (h *History) Search(ctx context.Context, q Search) (found []*visibilityv1.PastWorkload, at Position, err error) {
	at, err = h.read(ctx, func(ctx context.Context, db querier, _ Position) error {
		rows, _ := db.Query(ctx, selectWorkloads+`
			WHERE deletion_time IS NOT NULL AND ($1 OR namespace = ANY($2))
				AND (strpos(namespace || '/' || name, $3) > 0 OR strpos(namespace || '/' || workload_name, $3) > 0)
				AND ($4::timestamptz IS NULL OR (deletion_time, uid) < ($4, $5))
			ORDER BY deletion_time DESC, uid DESC LIMIT $6`,
			q.Scope.Everything, q.Scope.Namespaces, strings.ToLower(q.Text), q.AfterTime, readmodel.Text(q.AfterUID), q.Limit)
		workloads, err := pgx.CollectRows(rows, pgx.RowToStructByPos[workload])
		for _, w := range workloads {
			found = append(found, w.message())
		}
		return err
	})
	return found, at, err
}

func (w workload) message() *visibilityv1.PastWorkload {
	out := &visibilityv1.PastWorkload{
		Namespace: w.Namespace, Name: w.Name, Kind: w.Kind, Uid: w.UID, WorkloadName: w.WorkloadName, LocalQueue: w.LocalQueue,
		CreationTime: timestamppb.New(w.CreationTime), Outcome: w.Outcome, Pods: w.Pods, TotalRequests: map[string]string{},
	}
	if w.DeletionTime != nil {
		out.DeletionTime = timestamppb.New(*w.DeletionTime)
	}
	for resource, amount := range w.Requests {
		out.TotalRequests[resource] = quota.Format(resource, amount)
	}
	return out
}

func (e event) message() *visibilityv1.TimelineEvent {
	out := &visibilityv1.TimelineEvent{
		Time: timestamppb.New(e.Time), Sequence: e.Sequence, Type: string(e.Type), Reason: e.Reason, Message: e.Message, ClusterQueue: e.ClusterQueue,
	}
	for _, g := range e.Grants {
		out.Usage = append(out.Usage, &visibilityv1.Usage{Flavor: g.Flavor, Resource: g.Resource, Usage: quota.Format(g.Resource, g.Amount)})
	}
	return out
}
