package stores_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync"
	"testing"
	"time"

	"usher.dev/usher/libs/eventlog"
	logv1 "usher.dev/usher/proto/usher/log/v1"
	"usher.dev/usher/tests/rig"
)

// BenchmarkStartUp times a new process's way to the end of the log. The past is jobs that
// were submitted and deleted over an hour ago.
func BenchmarkStartUp(b *testing.B) {
	for _, size := range []struct{ live, past int }{{10_000, 0}, {10_000, 500_000}, {100_000, 0}} {
		b.Run(fmt.Sprintf("live=%d/past=%d", size.live, size.past), func(b *testing.B) {
			url := rig.NATS(b)
			leader, stop := follow(b, url)
			defer stop()
			term, err := leader.Claim(b.Context(), nil, eventlog.Ingest)
			must(b, err)
			submit(b, term, size.past, true)
			submit(b, term, size.live, false)

			startUp := func(b *testing.B) {
				for b.Loop() {
					_, stop := follow(b, url)
					stop()
				}
			}
			b.Run("replay", startUp)
			snapshot(b, leader, url)
			b.Run("snapshot", startUp)
		})
	}
}

func follow(b *testing.B, url string) (log *eventlog.Log, stop func()) {
	service, _ := newService(b)
	log, err := eventlog.Open(eventlog.Config{URL: url, Replicas: 1}, service)
	must(b, err)
	ctx, cancel := context.WithCancel(b.Context())
	var following sync.WaitGroup
	following.Go(func() { _ = log.Follow(ctx) }) // it fails only on a newer Usher's record
	must(b, log.AwaitCaughtUp(ctx))
	return log, func() { cancel(); following.Wait(); log.Close() }
}

func submit(b *testing.B, term *eventlog.Term, jobs int, past bool) {
	var batch eventlog.Batch
	for i := range jobs {
		uid := rand.Text()
		batch.Add(&logv1.Event{Kind: &logv1.Event_Observed{Observed: &logv1.Object{
			Uid: uid, Namespace: fmt.Sprint("team-", i%100), Name: uid[:12], Version: "1",
			Kind: &logv1.Object_Workload{Workload: &logv1.Workload{Framework: "batch/job", WorkloadName: uid[:20], Demand: &logv1.Demand{
				Queue: "main", PodSets: []*logv1.PodSet{{Name: "main", Count: 1, Requests: []*logv1.Request{{Resource: "cpu", Amount: 1000}}}},
			}}},
		}}})
		if past {
			batch.Add(&logv1.Event{Kind: &logv1.Event_Gone{Gone: &logv1.Gone{Uid: uid}}})
		} else {
			batch.Time = time.Now().Add(2 * time.Hour)
		}
		if batch.Full() || i == jobs-1 {
			must(b, term.Append(b.Context(), eventlog.Ingest, batch))
			batch = eventlog.Batch{}
		}
	}
}
