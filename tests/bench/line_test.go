package bench

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/eventlog/logtest"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
	"usher.dev/usher/services/visibility/access"
	"usher.dev/usher/services/visibility/api"
)

var (
	lineTenants = flag.Int("line.tenants", 20, "how many LocalQueues share the line of BenchmarkScaleLine")
	lineShapes  = flag.Int("line.shapes", 6, "how many shapes each of them has")
)

const (
	lineWaiting = 100_000
	// linePace is the time between two rounds, in each of which lineTurnover jobs end and as many arrive.
	linePace, lineTurnover = 10 * time.Millisecond, 2
	lineAsking             = 25 * time.Second
)

// BenchmarkScaleLine asks the API about one long line, with no network between. The replica has its own
// fold of a log in NATS, in which jobs keep ending, being admitted and arriving.
func BenchmarkScaleLine(b *testing.B) {
	line := newLongLine(b)
	replica, err := eventlog.Open(line.log.Config, logtest.NewHost(b).Service("visibility"))
	must(b, err)
	b.Cleanup(replica.Close)
	logtest.Background(b, replica.Follow)
	must(b, replica.AwaitCaughtUp(b.Context()))
	service := api.New(api.Config{Log: replica, Gate: access.Open{}})
	service.Open()
	runtime.GC()

	var took map[string][]time.Duration
	var asking sync.WaitGroup
	ctx, stop := context.WithTimeout(b.Context(), lineAsking)
	defer asking.Wait()
	defer stop()
	asking.Go(func() { took, err = askAboutLine(ctx, service) })
	admitted, began := 0, time.Now()
	for pace := time.Tick(linePace); ctx.Err() == nil; <-pace {
		admitted += line.turnOver()
	}
	rate := float64(admitted) / time.Since(began).Seconds()
	asking.Wait()
	must(b, err)

	for _, question := range lineQuestions {
		atMost("100,000 in one line: "+question+", p99", "ms", percentile(took[question], 0.99), 5)
		b.Logf("%s: median %s of %d", question, figure(percentile(took[question], 0.5), "ms"), len(took[question]))
	}
	note("100,000 in one line: admissions meanwhile", "/s", rate)
}

var lineQuestions = []string{"page of 100 at any offset", "next page by token", "a LocalQueue's page", "a position, explained"}

// askAboutLine puts each question in turn, about a random place, until ctx ends.
func askAboutLine(ctx context.Context, service *api.Service) (took map[string][]time.Duration, err error) {
	took = map[string][]time.Duration{}
	random, patient := rand.New(rand.NewPCG(3, 4)), context.WithoutCancel(ctx)
	timed := func(question int, ask func()) {
		if err == nil {
			time.Sleep(time.Millisecond) // or the questions would fall in step with the fold
			began := time.Now()
			ask()
			took[lineQuestions[question]] = append(took[lineQuestions[question]], time.Since(began))
		}
	}
	page := func(question int, r *visibilityv1.ListPendingWorkloadsRequest) (list *visibilityv1.ListPendingWorkloadsResponse) {
		timed(question, func() { list, err = service.ListPendingWorkloads(patient, r) })
		return list
	}
	for ctx.Err() == nil && err == nil {
		deep := page(0, &visibilityv1.ListPendingWorkloadsRequest{ClusterQueue: "main", Offset: random.Int32N(lineWaiting - 500)})
		if err == nil && len(deep.Items) != 100 {
			return nil, fmt.Errorf("a page has %d of %d", len(deep.Items), deep.Total)
		}
		page(1, &visibilityv1.ListPendingWorkloadsRequest{ClusterQueue: "main", PageToken: deep.GetNextPageToken()})
		page(2, &visibilityv1.ListPendingWorkloadsRequest{
			Namespace: fmt.Sprint("team", random.IntN(*lineTenants)), LocalQueue: "default", Offset: random.Int32N(int32(lineWaiting / *lineTenants / 2)),
		})
		timed(3, func() {
			_, err = service.GetWorkload(patient, &visibilityv1.GetWorkloadRequest{Namespace: deep.Items[99].Namespace, Name: deep.Items[99].Name})
		})
	}
	return took, err
}

// longLine plays ingest and admission.
type longLine struct {
	log       *logtest.Log
	random    *rand.Rand
	submitted int
}

func newLongLine(b *testing.B) *longLine {
	l := &longLine{log: logtest.New(b), random: rand.New(rand.NewPCG(1, 2))}
	cq := logtest.ClusterQueue("main", 400)
	cq.GetClusterQueue().ResourceGroups[0].Flavors[0].Nominal[1] = 1 << 50
	queues := []*logv1.Object{cq}
	for team := range *lineTenants {
		queues = append(queues, logtest.LocalQueue(fmt.Sprint("team", team), "default", "main", float64(1+team%3)))
	}
	for objects := range slices.Chunk(append(queues, l.jobs(lineWaiting+200)...), 2500) {
		l.log.Observe(objects...)
	}
	l.log.Admit()
	return l
}

// jobs have three sizes and two priorities. Further shapes differ in memory.
func (l *longLine) jobs(n int) (jobs []*logv1.Object) {
	for range n {
		l.submitted++
		shape := int64(l.random.IntN(*lineShapes))
		job := logtest.Job(fmt.Sprint("team", l.random.IntN(*lineTenants)), fmt.Sprint("job", l.submitted), 1+shape%3)
		job.GetWorkload().Priority = &logv1.Workload_PriorityValue{PriorityValue: int32(shape / 3 % 2)}
		job.GetWorkload().Demand.PodSets[0].Requests[1].Amount += shape / 6
		jobs = append(jobs, job)
	}
	return jobs
}

// turnOver ends the oldest jobs, submits others, and returns how many were then admitted.
func (l *longLine) turnOver() int {
	var ended []*logv1.Object
	l.log.Read(func(s *state.State) {
		for w := range s.ClusterQueue("main").Holders() {
			if ended = append(ended, proto.CloneOf(w.Object)); len(ended) == lineTurnover {
				break
			}
		}
	})
	for _, job := range ended {
		job.GetWorkload().Finished = &logv1.Outcome{Reason: "Succeeded"}
	}
	l.log.Now = l.log.Now.Add(linePace)
	l.log.Observe(append(ended, l.jobs(lineTurnover)...)...)
	return len(l.log.Admit())
}
