package logtest

import (
	"testing"
	"time"

	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Submit logs a Job that is created now.
func (l *Script) Submit(namespace, name string, cpus int64, priority int32) {
	l.t.Helper()
	job := Job(namespace, name, cpus)
	job.GetWorkload().CreatedUnix, job.GetWorkload().Priority = l.Now.Unix(), &logv1.Workload_PriorityValue{PriorityValue: priority}
	l.Observe(job)
}

// NewYear is a day in the ClusterQueue "main", with 8 CPUs, that spans the turn of 2029:
//
//	12:00  a/first starts, on 8 CPUs
//	13:00  a/train arrives, and at 14:00 b/quick; each needs 6
//	18:00  a/first ends, and b/quick passes a/train because b has used nothing
//	20:00  b/quick ends, and a/train starts
//	02:00  b/urgent, of a higher priority, preempts a/train
//	03:00  a/train has stopped, and b/urgent starts on 4 CPUs
//	04:00  b/urgent ends, and a/train starts again
//	09:00  a/train ends, and at 10:00 it is deleted
//	12:00  the log ends
func NewYear(t testing.TB) *Tape {
	t.Helper()
	l := NewTape(t)
	main := ClusterQueue("main", 8)
	main.GetClusterQueue().Preemption = &logv1.Preemption{WithinClusterQueue: logv1.PreemptionPolicy_PREEMPTION_POLICY_LOWER_PRIORITY}
	l.Observe(main, LocalQueue("a", "default", "main", 1), LocalQueue("b", "default", "main", 1))
	run := func(namespace, name string, hours int) {
		l.Admit()
		l.Start(namespace, name)
		l.Wait(time.Duration(hours) * time.Hour)
	}
	l.Submit("a", "first", 8, 0)
	run("a", "first", 1)
	l.Submit("a", "train", 6, 0)
	l.Wait(time.Hour)
	l.Submit("b", "quick", 6, 0)
	l.Wait(4 * time.Hour)
	l.Finish("a", "first")
	run("b", "quick", 2)
	l.Finish("b", "quick")
	run("a", "train", 6)
	l.Submit("b", "urgent", 4, 100)
	l.Admit()
	l.Wait(time.Hour)
	l.Change("a", "train", func(w *logv1.Workload) { w.Running, w.Ready = false, false })
	run("b", "urgent", 1)
	l.Finish("b", "urgent")
	run("a", "train", 5)
	l.Finish("a", "train")
	l.Wait(time.Hour)
	l.Delete("a", "train")
	l.Wait(2 * time.Hour)
	return l
}
