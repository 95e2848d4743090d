package scheduler_test

import (
	"strings"

	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

func (s *script) workload(name string) *state.Workload {
	w := s.state.Workload(s.uids[name])
	if w == nil {
		s.t.Fatalf("the state has no workload %s", name)
	}
	return w
}

// framework NAME available|not-installed|forbidden|... [message=(TEXT)] is what ingest says of one.
func (s *script) framework(a *args) {
	name, word := a.name(), a.name()
	value, known := logv1.FrameworkState_value["FRAMEWORK_STATE_"+strings.ToUpper(strings.ReplaceAll(word, "-", "_"))]
	if !known {
		a.failf("unknown state %s", word)
	}
	message, _ := a.value("message")
	s.putFramework(name, &logv1.Framework{State: logv1.FrameworkState(value), Message: message})
}

// access NAME [problem=(TEXT)] is what queue-sync says of a framework.
func (s *script) access(a *args) {
	name := a.name()
	problem, _ := a.value("problem")
	s.putAccess(name, problem)
}

// started NAME... shows the jobs running, stamped with their latest epoch.
func (s *script) started(a *args) {
	for _, name := range a.names() {
		s.changeJob(name, func(job *logv1.Workload) {
			job.StampEpoch, job.Running, job.Draining = s.workload(name).Epoch, true, false
		})
	}
}

// stopped NAME... [pods-remain] shows the jobs suspended, stamped with their latest epoch.
func (s *script) stopped(a *args) {
	podsRemain := a.has("pods-remain")
	for _, name := range a.names() {
		s.changeJob(name, func(job *logv1.Workload) {
			job.StampEpoch, job.Running, job.Draining = s.workload(name).Epoch, false, podsRemain
		})
	}
}

// obey starts or stops a job if a decision asks for that.
func (s *script) obey(name string) {
	w := s.state.Workload(s.uids[name])
	if w == nil || w.Gone || w.Unreachable || w.Fact.StampEpoch >= w.Epoch || w.Stop == nil && (w.Reservation == nil || w.Reservation.AwaitsChecks()) {
		return
	}
	s.changeJob(name, func(job *logv1.Workload) { job.StampEpoch, job.Running, job.Ready = w.Epoch, w.Stop == nil, false })
}

// verdict NAME CHECK ready|retry|rejected [epoch=LATEST] [after=DURATION] [select=(KEY=VALUE, ...)]
// is what an admission check's controller writes on the job's Workload.
func (s *script) verdict(a *args) {
	name := a.name()
	verdict := &logv1.Verdict{Check: a.name(), State: logv1.CheckState(logv1.CheckState_value["CHECK_STATE_"+strings.ToUpper(a.name())])}
	verdicts := &logv1.Verdicts{Epoch: s.workload(name).Epoch, Checks: []*logv1.Verdict{verdict}}
	if epoch, found := a.value("epoch"); found {
		verdicts.Epoch = uint64(a.integer(epoch))
	}
	if wait, found := a.value("after"); found {
		verdict.RequeueAfterSeconds = int32(a.duration(wait).Seconds())
	}
	if labels, found := a.list("select"); found {
		verdict.Updates = []*logv1.PodSetUpdate{{PodSet: "main", NodeSelector: pairs(labels)}}
	}
	if old := s.get(state.KindWorkload, name).GetWorkloadEdit().GetVerdicts(); old.GetEpoch() == verdicts.Epoch {
		verdicts.Checks = append(verdicts.Checks, old.Checks...) // the first for a check counts
	}
	s.editWorkload(name, &logv1.WorkloadEdit{Verdicts: verdicts})
}

// finished NAME...
func (s *script) finished(a *args) {
	for _, name := range a.names() {
		s.changeJob(name, func(job *logv1.Workload) { job.Finished = &logv1.Outcome{Reason: "Succeeded"} })
	}
}

// deleted NAME... [pods-remain]. A second one, without pods-remain, says that they have gone.
func (s *script) deleted(a *args) {
	podsRemain := a.has("pods-remain")
	for _, name := range a.names() {
		delete(s.objects, state.Name{Kind: state.KindJob, Name: name})
		s.gone(&logv1.Gone{Uid: s.uids[name], PodsRemain: podsRemain})
	}
}

// refused NAME [epoch=LATEST] says that the API server rejected a start.
func (s *script) refused(a *args) {
	w := s.workload(a.name())
	refused := &logv1.StartRefused{Uid: w.Object.Uid, Epoch: w.Epoch, Message: "denied by policy"}
	if epoch, found := a.value("epoch"); found {
		refused.Epoch = uint64(a.integer(epoch))
	}
	s.report(&logv1.Event{Kind: &logv1.Event_StartRefused{StartRefused: refused}})
}

// adopt NAME [flavor=NAME] [count=ALL] [stopped=REASON] logs the job's stamp. With a
// flavor, the stamp grants the job's requests from the ClusterQueue main.
func (s *script) adopt(a *args) {
	o := s.get(state.KindJob, a.name())
	job := o.GetWorkload()
	adopted := &logv1.Adopted{Uid: o.Uid, Epoch: job.StampEpoch}
	adopted.StopReason, _ = a.value("stopped")
	if flavor, found := a.value("flavor"); found {
		adopted.Admission = grantAll(job.Demand, "main", flavor)
	}
	if count, found := a.value("count"); found {
		adopted.Admission.PodSets[0].Count = a.integer(count)
	}
	s.report(&logv1.Event{Kind: &logv1.Event_Adopted{Adopted: adopted}})
}

func grantAll(demand *logv1.Demand, clusterQueue, flavor string) *logv1.Admission {
	admission := &logv1.Admission{ClusterQueue: clusterQueue, LocalQueue: demand.Queue}
	for _, podSet := range demand.PodSets {
		assignment := &logv1.PodSetAssignment{Name: podSet.Name, Count: podSet.Count}
		for _, request := range podSet.Requests {
			assignment.Grants = append(assignment.Grants, &logv1.Grant{Resource: request.Resource, Flavor: flavor, PerPod: request.Amount})
		}
		admission.PodSets = append(admission.PodSets, assignment)
	}
	return admission
}

// adopt-usage [NAMESPACE/]NAME RESOURCE=NUMBER... logs the usage in a LocalQueue's status.
func (s *script) adoptUsage(a *args) {
	adopted := &logv1.UsageAdopted{Consumed: map[string]float64{}}
	adopted.Namespace, adopted.Name = splitQueue(a.name())
	for _, arg := range a.remaining() {
		adopted.Consumed[arg.Key] = a.float(arg.Vals[0])
	}
	s.report(&logv1.Event{Kind: &logv1.Event_UsageAdopted{UsageAdopted: adopted}})
}
