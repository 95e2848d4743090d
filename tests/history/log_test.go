package history_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"usher.dev/usher/libs/eventlog/logtest"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

const day = 24 * time.Hour

// newLog has the ClusterQueue "pool" of 8 CPUs, which preempts by priority, and the LocalQueues
// a/default and b/default, of weights 1 and 3. Its time is a midnight, which it also returns.
func newLog(t testing.TB) (*logtest.Log, time.Time) {
	t.Helper()
	log := logtest.New(t)
	log.Wait(log.Now.Truncate(day).Add(day).Sub(log.Now))
	log.Observe(queues()...)
	return log, log.Now
}

func queues() []*logv1.Object {
	pool := logtest.ClusterQueue("pool", 8)
	pool.GetClusterQueue().Preemption = &logv1.Preemption{WithinClusterQueue: logv1.PreemptionPolicy_PREEMPTION_POLICY_LOWER_PRIORITY}
	return []*logv1.Object{pool, logtest.LocalQueue("a", "default", "pool", 1), logtest.LocalQueue("b", "default", "pool", 3)}
}

// job was created just now.
func job(log *logtest.Log, namespace, name string, cpus int64, priority int32) *logv1.Object {
	o := logtest.Job(namespace, name, cpus)
	o.GetWorkload().CreatedUnix, o.GetWorkload().Priority = log.Now.Unix(), &logv1.Workload_PriorityValue{PriorityValue: priority}
	return o
}

// run submits a job in namespace a, and starts it.
func run(log *logtest.Log, name string, cpus int64) {
	log.Observe(job(log, "a", name, cpus, 0))
	log.Admit()
	log.Start("a", name)
}

func halt(log *logtest.Log, namespace, name string) {
	log.Change(namespace, name, func(w *logv1.Workload) { w.Running, w.Ready = false, false })
}

func gone(uid string, podsRemain bool) *logv1.Event {
	return &logv1.Event{Kind: &logv1.Event_Gone{Gone: &logv1.Gone{Uid: uid, PodsRemain: podsRemain}}}
}

// churn plays a cluster at random, a record each turn. tick, unless nil, is told before time moves.
func churn(log *logtest.Log, seed uint64, turns int, tick func(time.Duration)) {
	random := rand.New(rand.NewPCG(seed, 0))
	for turn := range turns {
		namespace := []string{"a", "b"}[random.IntN(2)]
		var act func()
		log.Read(func(s *state.State) {
			var acts []func()
			for w := range s.WorkloadsFrom("", "", "") {
				switch o := w.Object; {
				case w.Gone, w.Fact.Finished != nil:
					acts = append(acts, func() { log.Append(gone(o.Uid, false)) })
				case w.Stopping():
					acts = append(acts, func() { halt(log, o.Namespace, o.Name) })
				case w.Fact.Running && random.IntN(4) == 0:
					acts = append(acts, func() { log.Append(gone(o.Uid, true)) })
				case w.Fact.Running:
					acts = append(acts, func() { log.Finish(o.Namespace, o.Name) })
				case w.Reservation != nil:
					acts = append(acts, func() { log.Start(o.Namespace, o.Name) })
				}
			}
			if act = func() { log.Wait(0) }; len(acts) > 0 {
				act = acts[random.IntN(len(acts))]
			}
		})
		switch n := random.IntN(20); {
		case n < 3:
			log.Observe(job(log, namespace, fmt.Sprintf("job-%d-%d", seed, turn), 1+random.Int64N(5), random.Int32N(3)))
		case n < 8:
			log.Admit()
		case n < 9:
			log.Observe(logtest.LocalQueue(namespace, "default", "pool", float64(1+random.IntN(5))/2))
		default:
			act()
		}
		if random.IntN(2) == 0 {
			passed := time.Duration(random.IntN(6000)) * time.Millisecond
			if tick != nil {
				tick(passed)
			}
			log.Now = log.Now.Add(passed)
		}
	}
	log.Wait(0)
}
