package faults

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	batchv1 "k8s.io/api/batch/v1"

	"usher.dev/usher/tests/rig"
)

// Each keeps one short Job in the cluster. Together they ask for about three times the room in their pool.
const submittersPerTeam = 3

// load is the users of the busy pools. Each is a goroutine that waits for its Job before it goes
// on, so the backlog neither empties nor grows, and a Job that Usher loses holds up its user for good.
type load struct {
	user
	checker *checker

	// gate is locked to hold new short Jobs back.
	gate   sync.RWMutex
	ending atomic.Bool
	active atomic.Int64

	submitted, namesReused, cutShort atomic.Int64
}

func startLoad(c *checker, seed uint64) *load {
	l := &load{user: user{c.client}, checker: c}
	var running sync.WaitGroup
	c.t.Cleanup(running.Wait)
	seeds := rand.New(rand.NewPCG(seed, 1))
	spawn := func(behave func(context.Context, *rand.Rand, string, string) error, team, name string) {
		random := rand.New(rand.NewPCG(seeds.Uint64(), 0))
		l.active.Add(1)
		running.Go(func() {
			if behave(c.t.Context(), random, team, name) == nil { // otherwise the test is over
				l.active.Add(-1)
			}
		})
	}
	for _, p := range busyPools {
		spawn(l.runSteadily, p.teams[0], "steady")
		spawn(l.stopAndGo, p.teams[1], "stop-and-go")
		for _, team := range p.teams {
			for i := range submittersPerTeam {
				spawn(l.runShortJobs, team, fmt.Sprint("short-", i))
			}
		}
	}
	return l
}

// settle waits until every Job that there is now has been served. It holds new ones back meanwhile,
// since small Jobs can overtake a large one for minutes.
func (l *load) settle() {
	l.checker.t.Helper()
	l.gate.Lock()
	defer l.gate.Unlock()
	jobs := l.checker.jobs.now()
	rig.Eventually(l.checker.t, "the load to settle", func() error { return l.checker.served(jobs) })
}

// drain lets every user finish what it has begun, and then has the checker audit what is left.
func (l *load) drain() {
	t := l.checker.t
	t.Helper()
	l.ending.Store(true)
	rig.Eventually(t, "the load to drain", func() error {
		if err := l.checker.audit(); err != nil {
			return err
		}
		return is("the users still at work", l.active.Load(), 0)
	})
	t.Logf("%d short Jobs: %d took the name of the last, %d were deleted unfinished; %d deliberate stops",
		l.submitted.Load(), l.namesReused.Load(), l.cutShort.Load(), l.checker.stops.Load())
}

// runSteadily submits a Job that must run untouched to the end of the test.
func (l *load) runSteadily(ctx context.Context, _ *rand.Rand, team, name string) error {
	_, err := l.submit(ctx, manifest(team, name, 1, 1000, forever))
	return err
}

// stopAndGo stops an endless Job and lets it start again, over and over.
func (l *load) stopAndGo(ctx context.Context, random *rand.Rand, team, name string) error {
	job, err := l.submit(ctx, manifest(team, name, 1, 1000, forever))
	if err != nil {
		return err
	}
	for asked := 0; ; asked++ {
		wanted := []func(*batchv1.Job) bool{ready, suspended}[asked%2]
		if _, err := l.checker.jobs.await(ctx, job.UID, wanted); err != nil {
			return err
		}
		if asked > 0 && asked%2 == 0 && l.ending.Load() {
			return nil
		}
		pause(ctx, upTo(random, 2*time.Second))
		if err := l.ask(ctx, job, asked+1); err != nil {
			return err
		}
	}
}

func (l *load) runShortJobs(ctx context.Context, random *rand.Rand, team, prefix string) error {
	for serial := 0; !l.ending.Load(); {
		pods, cpus, runFor := 1+random.Int32N(2), 1+random.Int64N(2), 100*time.Millisecond+upTo(random, 700*time.Millisecond)
		l.gate.RLock()
		job, err := l.submit(ctx, manifest(team, fmt.Sprint(prefix, "-", serial), pods, 1000*cpus, runFor))
		l.gate.RUnlock()
		if err != nil {
			return err
		}
		l.submitted.Add(1)
		if err := l.seeOut(ctx, random, job); err != nil {
			return err
		}
		if random.IntN(3) == 0 {
			l.namesReused.Add(1)
		} else {
			serial++
		}
	}
	return nil
}

// seeOut deletes a Job: most once they are complete, some as they wait, and some as they run.
//
// None goes between its start and the making of its pods. The Job controller may make them after
// the Job has gone, and no queue can hold quota for pods that nothing announces.
func (l *load) seeOut(ctx context.Context, random *rand.Rand, job *batchv1.Job) error {
	due := complete
	switch fate, patience := random.IntN(8), upTo(random, time.Second); fate {
	case 0:
		pause(ctx, patience)
		if seen := l.checker.jobs.now()[job.UID]; seen != nil && suspended(seen) {
			if gone, err := l.withdraw(ctx, seen); gone || err != nil {
				l.cutShort.Add(1)
				return err
			}
		}
	case 1:
		due = func(job *batchv1.Job) bool { return job.Status.Active == *job.Spec.Parallelism || complete(job) }
	}
	job, err := l.checker.jobs.await(ctx, job.UID, due)
	if err != nil {
		return err
	}
	if !complete(job) {
		l.cutShort.Add(1)
	}
	return l.remove(ctx, job)
}

func upTo(random *rand.Rand, limit time.Duration) time.Duration {
	return time.Duration(random.Int64N(int64(limit)))
}
