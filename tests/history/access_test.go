package history_test

import (
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
)

type usageRequest = visibilityv1.GetUsageHistoryRequest

func testTenants(t *testing.T, db *database) {
	log, midnight := newLog(t)
	admin := startReplica(t, log, db.url)
	a, stranger, queues := admin.as("a"), admin.as("stranger"), admin.as("queues")
	twoTenants(log)

	usage := a.usage("pool", midnight, time.Minute)
	want(t, "the series that a sees", namesOf(usage), "a/default /")
	wantPoints(t, "their own", usage.LocalQueues[0].Points, pointsOfA...)
	wantPoints(t, "the others", usage.LocalQueues[1].Points, pointsOfB...)
	want(t, "the series with no namespace", namesOf(queues.usage("pool", midnight, time.Minute)), "/")

	a.timeline("a", "first")
	_, err := a.GetTimeline(a.ctx, &visibilityv1.GetTimelineRequest{Namespace: "b", Name: "second", Uid: "Job:b:second"})
	wantStatus(t, err, codes.NotFound, "history has no")
	_, err = a.GetTimeline(a.ctx, &visibilityv1.GetTimelineRequest{Namespace: "a", Name: "second", Uid: "Job:b:second"})
	wantStatus(t, err, codes.NotFound, "history has no")
	_, err = a.GetUsageHistory(a.ctx, &usageRequest{Namespace: "b", LocalQueue: "default"})
	wantStatus(t, err, codes.NotFound, "history has no")
	_, err = stranger.GetUsageHistory(stranger.ctx, &usageRequest{ClusterQueue: "pool"})
	wantStatus(t, err, codes.PermissionDenied, "no ClusterQueue")

	log.Append(gone("ClusterQueue::pool", false), gone("LocalQueue:a:default", false))
	want(t, "a deleted ClusterQueue", len(queues.usage("pool", midnight, time.Minute).Points), 3)
	wantPoints(t, "a deleted LocalQueue", a.usage("a/default", midnight, time.Minute).Points, pointsOfA...)
	_, err = a.GetUsageHistory(a.ctx, &usageRequest{ClusterQueue: "pool", MinSequence: log.Sequence()})
	wantStatus(t, err, codes.PermissionDenied, "no ClusterQueue")
}

func testBadParameters(t *testing.T, db *database) {
	log, midnight := newLog(t)
	r := startReplica(t, log, db.url)
	r.catchUp()
	at := func(d time.Duration) *timestamppb.Timestamp { return timestamppb.New(midnight.Add(d)) }
	for _, c := range []struct {
		request *usageRequest
		phrase  string
	}{
		{&usageRequest{}, `"clusterQueue" is required`},
		{&usageRequest{Namespace: "a"}, `"localQueue"`},
		{&usageRequest{ClusterQueue: "pool", Namespace: "a", LocalQueue: "default"}, `"clusterQueue" cannot`},
		{&usageRequest{ClusterQueue: "pool", Start: at(0), End: at(0)}, `"start" must be before`},
		{&usageRequest{ClusterQueue: "pool", Start: &timestamppb.Timestamp{Seconds: -1 << 60}}, `"start" must be a time`},
		{&usageRequest{ClusterQueue: "pool", End: &timestamppb.Timestamp{Seconds: 1 << 37}}, `"end" must be a time`},
		{&usageRequest{ClusterQueue: "pool", Step: durationpb.New(0)}, `"step" must be`},
		{&usageRequest{ClusterQueue: "pool", Step: durationpb.New(-time.Minute)}, `"step" must be`},
		{&usageRequest{ClusterQueue: "pool", Step: &durationpb.Duration{Seconds: 1 << 38}}, `"step" must be`},
		{&usageRequest{ClusterQueue: "pool", Start: at(-day), Step: durationpb.New(time.Minute)}, `"step" is too short: 1m0s gives 1440 points`},
	} {
		_, err := r.GetUsageHistory(r.ctx, c.request)
		wantStatus(t, err, codes.InvalidArgument, c.phrase)
	}
	_, err := r.GetUsageHistory(r.ctx, &usageRequest{ClusterQueue: "typo"})
	wantStatus(t, err, codes.NotFound, `no ClusterQueue "typo"`)
	_, err = r.GetUsageHistory(r.ctx, &usageRequest{Namespace: "a", LocalQueue: "typo"})
	wantStatus(t, err, codes.NotFound, `no LocalQueue "typo"`)
	_, err = r.GetTimeline(r.ctx, &visibilityv1.GetTimelineRequest{Namespace: "a"})
	wantStatus(t, err, codes.InvalidArgument, `"name" is required`)
	_, err = r.SearchHistory(r.ctx, &visibilityv1.SearchHistoryRequest{PageToken: "nonsense"})
	wantStatus(t, err, codes.InvalidArgument, `"pageToken"`)

	want(t, "points in the future", len(r.usage("pool", midnight.Add(time.Hour), 0).Points), 0)
	want(t, "points since 1970", len(r.usage("a/default", time.Unix(0, 0), 0).Points)/10, 12)
	want(t, "a step that is rounded up", r.usage("pool", midnight, 90*time.Second).Step.AsDuration(), 2*time.Minute)
}
