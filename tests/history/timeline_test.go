package history_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/timestamppb"

	"usher.dev/usher/libs/eventlog/logtest"
	logv1 "usher.dev/usher/proto/usher/log/v1"
	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
)

func testTimeline(t *testing.T, db *database) {
	log, midnight := newLog(t)
	r := startReplica(t, log, db.url)
	run(log, "low", 6)
	log.Wait(time.Minute)
	log.Observe(job(log, "b", "urgent", 6, 10))
	log.Admit()
	log.Wait(20 * time.Second)
	halt(log, "a", "low")
	log.Admit()
	admission := log.Sequence()
	log.Start("b", "urgent")
	log.Wait(time.Minute)
	log.Finish("b", "urgent")
	log.Admit()
	log.Delete("b", "urgent")

	r.wantStory("a", "low", "Submitted Queued Admitted Started PodsReady Evicted:Preempted Stopped Queued Admitted")
	r.wantStory("b", "urgent", "Submitted Queued Preempting:InClusterQueue Admitted Started PodsReady Finished:Succeeded Deleted")
	low, urgent := r.timeline("a", "low"), r.timeline("b", "job-urgent")
	want(t, "the deleted job", urgent.Workload, &visibilityv1.PastWorkload{
		Namespace: "b", Name: "urgent", Kind: "Job", Uid: "Job:b:urgent", WorkloadName: "job-urgent", LocalQueue: "default",
		CreationTime: timestamppb.New(midnight.Add(time.Minute)), DeletionTime: timestamppb.New(log.Now),
		Outcome: "Succeeded", Pods: 2, TotalRequests: map[string]string{"cpu": "6", "memory": "2Gi"},
	})
	want(t, "its admission", urgent.Events[3], &visibilityv1.TimelineEvent{
		Time: timestamppb.New(midnight.Add(80 * time.Second)), Sequence: admission, Type: "Admitted", ClusterQueue: "pool",
		Message: "It got quota in ClusterQueue pool on flavor standard after waiting 20s",
		Usage:   []*visibilityv1.Usage{{Flavor: "standard", Resource: "cpu", Usage: "6"}, {Flavor: "standard", Resource: "memory", Usage: "2Gi"}},
	})
	want(t, "the preemption", urgent.Events[2].Message, "It preempted a workload of another namespace, and waits for the quota")
	want(t, "the eviction", low.Events[5].Message, "Preempted for a workload of another namespace, which goes before it in their ClusterQueue")
	if message := low.Events[8].Message; !strings.Contains(message, "after waiting 1m20s. Its LocalQueue's score was 0.") {
		t.Errorf("the wait should count from the eviction, and the score be given: %s", message)
	}

	again := job(log, "b", "urgent", 1, 0)
	again.Uid = "second"
	log.Observe(again)
	r.wantStory("b", "urgent", "Submitted Queued")
	first, err := r.GetTimeline(r.ctx, &visibilityv1.GetTimelineRequest{Namespace: "b", Name: "urgent", Kind: "job", Uid: "Job:b:urgent"})
	must(t, err)
	want(t, "the first of that name", first.Events, urgent.Events)
	_, err = r.GetTimeline(r.ctx, &visibilityv1.GetTimelineRequest{Namespace: "b", Name: "urgent", Kind: "RayJob"})
	wantStatus(t, err, codes.NotFound, `no RayJob "urgent"`)
}

func testRareEvents(t *testing.T, db *database) {
	log, _ := newLog(t)
	r := startReplica(t, log, db.url)

	log.Observe(job(log, "a", "refused", 1, 0))
	log.Admit()
	log.Append(&logv1.Event{Kind: &logv1.Event_StartRefused{StartRefused: &logv1.StartRefused{
		Uid: "Job:a:refused", Epoch: 1, Message: "a NUL \x00 and " + strings.Repeat("é", 5000),
	}}})
	log.Wait(time.Minute)
	r.wantStory("a", "refused", "Submitted Queued Admitted StartRefused:FailedToStart Held:FailedToStart Queued")
	log.Delete("a", "refused")

	run(log, "lingers", 1)
	log.Change("a", "lingers", func(w *logv1.Workload) { w.Ready = false })
	log.Append(gone("Job:a:lingers", true))
	deletion := log.Now
	r.catchUp()
	log.Wait(time.Minute)
	log.Delete("a", "lingers")
	r.wantStory("a", "lingers", "Submitted Queued Admitted Started PodsReady PodsNotReady Deleted:PodsRemain Stopped")
	want(t, "its deletion", r.timeline("a", "lingers").Workload.DeletionTime, timestamppb.New(deletion))

	pool := logtest.ClusterQueue("pool", 8)
	pool.GetClusterQueue().AdmissionChecks = []*logv1.CheckRule{{Name: "budget"}}
	check := &logv1.Object{Name: "budget", Kind: &logv1.Object_AdmissionCheck{AdmissionCheck: &logv1.AdmissionCheck{Active: true}}}
	log.Observe(pool, check, job(log, "a", "checked", 1, 0))
	log.Admit()
	log.Observe(&logv1.Object{Namespace: "a", Name: "job-checked", Kind: &logv1.Object_WorkloadEdit{WorkloadEdit: &logv1.WorkloadEdit{
		JobUid: "Job:a:checked", Verdicts: &logv1.Verdicts{Epoch: 1, Checks: []*logv1.Verdict{{Check: "budget", State: logv1.CheckState_CHECK_STATE_READY}}},
	}}})
	log.Admit()
	r.wantStory("a", "checked", "Submitted Queued Reserved:AwaitingChecks Admitted:ChecksPassed")
}

func testEditLoop(t *testing.T, db *database) {
	log, _ := newLog(t)
	r := startReplica(t, log, db.url)
	log.Observe(job(log, "a", "resized", 1, 0))
	for cpus := range int64(5) {
		log.Observe(job(log, "a", "resized", 10+cpus, 0))
	}
	r.wantStory("a", "resized", "Submitted Queued")
	want(t, "its size", r.timeline("a", "resized").Workload.TotalRequests["cpu"], "14")

	log.Wait(time.Minute)
	log.Observe(job(log, "a", "toggled", 1, 0))
	r.catchUp()
	// These stand for most of the loop, in which each record would wait for the disk.
	db.run(`INSERT INTO visibility.events SELECT uid, generate_series(3, 990), time, sequence, type, reason, message, cluster_queue
		FROM visibility.events WHERE uid = 'Job:a:toggled' AND number = 2`)
	for i := range 31 {
		o := job(log, "a", "toggled", 1, 0)
		o.GetWorkload().Inactive = i%2 == 0
		log.Observe(o)
	}
	timeline := r.timeline("a", "toggled")
	want(t, "events kept, omitted and stored", fmt.Sprint(len(timeline.Events), timeline.OmittedEvents,
		db.run("SELECT count(*)::text FROM visibility.events WHERE uid = 'Job:a:toggled'")), "1000 21 [1000]")
	want(t, "the last", timeline.Events[999].Sequence, log.Sequence())

	before := db.rows()
	_, err := openHistory(t, log, db).Rebuild(t.Context())
	must(t, err)
	want(t, "the rows after a rebuild", db.rows(), before)
}

func testSearch(t *testing.T, db *database) {
	log, _ := newLog(t)
	r := startReplica(t, log, db.url)
	log.Observe(append(logtest.Jobs("a", "train", 4, 1), logtest.Job("b", "train1", 1), logtest.Job("b", "eval", 1))...)
	log.Delete("a", "train2")
	log.Wait(time.Second)
	log.Delete("b", "eval")
	log.Wait(time.Second)
	log.Append(gone("Job:a:train1", false), gone("Job:a:train3", false), gone("Job:b:train1", false))
	r.catchUp()

	search := func(r *replica, namespace, text string) string {
		var found []string
		for request := (&visibilityv1.SearchHistoryRequest{Namespace: namespace, Text: text, Limit: 2}); ; {
			page, err := r.SearchHistory(r.ctx, request)
			must(t, err)
			for _, w := range page.Items {
				found = append(found, w.Namespace+"/"+w.Name)
			}
			if request.PageToken = page.NextPageToken; request.PageToken == "" {
				return strings.Join(found, " ")
			}
		}
	}
	want(t, "all", search(r, "", ""), "b/train1 a/train3 a/train1 b/eval a/train2")
	want(t, "a part of a name", search(r, "", "RAIN1"), "b/train1 a/train1")
	want(t, "a Workload's name", search(r, "", "b/job-e"), "b/eval")
	want(t, "a pattern", search(r, "", "tr_in%"), "")
	want(t, "a namespace", search(r, "b", ""), "b/train1 b/eval")
	want(t, "a tenant's", search(r.as("a"), "", ""), "a/train3 a/train1 a/train2")
	want(t, "another tenant's", search(r.as("a"), "b", ""), "")
	want(t, "no namespace's", search(r.as("queues"), "", ""), "")
}
