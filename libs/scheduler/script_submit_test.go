package scheduler_test

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// submit NAME... [queue=[NAMESPACE/]NAME] [age=DURATION] [standalone | framework=batch/job] [JOB FIELDS]
//
// The queue defaults to the name's first letters: a1 and a-big go to a.
func (s *script) submit(a *args) {
	fact := &logv1.Workload{
		Framework: "batch/job", CreatedUnix: s.now.Unix(),
		Demand: &logv1.Demand{PodSets: []*logv1.PodSet{{Name: "main", Count: 1}}},
	}
	if a.has("standalone") {
		fact.Framework = ""
	}
	if name, found := a.value("framework"); found {
		fact.Framework = name
	}
	if age, found := a.value("age"); found {
		fact.CreatedUnix = s.now.Add(-a.duration(age)).Unix()
	}
	queue, queueGiven := a.value("queue")
	for _, name := range jobFields(a, fact) {
		if !queueGiven {
			queue = name[:strings.IndexAny(name+"-", "-0123456789")]
		}
		s.put(state.KindJob, name, func(o *logv1.Object) {
			job := proto.CloneOf(fact)
			o.Namespace, job.Demand.Queue = splitQueue(queue)
			o.Kind, job.WorkloadName = &logv1.Object_Workload{Workload: job}, "job-"+name
			s.uids[name] = o.Uid
		})
	}
}

// change NAME [queue=NAME] [JOB FIELDS] is an update by the job's owner or controller.
func (s *script) change(a *args) {
	s.changeJob(a.name(), func(fact *logv1.Workload) {
		if queue, found := a.value("queue"); found {
			fact.Demand.Queue = queue
		}
		if names := jobFields(a, fact); names != nil {
			a.failf("unknown argument %s", names[0])
		}
	})
}

// jobFields reads these, and returns the names that stand before them:
//
//	[priority=N | class=NAME | podclass=NAME] [running] [only-reserved] [ready] [inactive] [topology] [blocked=(TEXT)]
//	[limit=DURATION] [charged=(RESOURCE=PER POD, ...)] [stamp=EPOCH] [reclaimable=(N, ...)] [POD SET FIELDS | podset=(NAME, POD SET FIELDS)...]
func jobFields(a *args, fact *logv1.Workload) (names []string) {
	a.flag("running", &fact.Running)
	a.flag("ready", &fact.Ready)
	a.flag("only-reserved", &fact.OnlyReserved)
	a.flag("inactive", &fact.Inactive)
	a.flag("topology", &fact.WantsTopology)
	names = a.names()
	if value, found := a.value("priority"); found {
		fact.Priority = &logv1.Workload_PriorityValue{PriorityValue: a.integer(value)}
	}
	if name, found := a.value("class"); found {
		fact.Priority = &logv1.Workload_WorkloadPriorityClass{WorkloadPriorityClass: name}
	}
	if name, found := a.value("podclass"); found {
		fact.Priority = &logv1.Workload_PodPriorityClass{PodPriorityClass: name}
	}
	if message, found := a.value("blocked"); found {
		fact.Blocked = &logv1.Outcome{Reason: state.ReasonInadmissible, Message: message}
	}
	if epoch, found := a.value("stamp"); found {
		fact.StampEpoch = uint64(a.integer(epoch))
	}
	if limit, found := a.value("limit"); found {
		fact.MaxExecutionSeconds = int32(a.duration(limit).Seconds())
	}
	if items, found := a.list("charged"); found {
		charged := &logv1.PodSet{}
		_, fields := parseArgs(a.t, a.where, "charged "+strings.Join(items, " "))
		podSetFields(fields, charged)
		fact.Charges = []*logv1.Charge{{Requests: charged.Requests}}
	}
	if counts, found := a.list("reclaimable"); found {
		fact.Reclaimable = nil
		for _, count := range counts {
			fact.Reclaimable = append(fact.Reclaimable, a.integer(count))
		}
	}
	var podSets []*logv1.PodSet
	for items, found := a.list("podset"); found; items, found = a.list("podset") {
		name, fields := parseArgs(a.t, a.where, strings.Join(items, " "))
		podSets = append(podSets, &logv1.PodSet{Name: name, Count: 1})
		podSetFields(fields, podSets[len(podSets)-1])
	}
	if podSets != nil {
		fact.Demand.PodSets = podSets
	} else {
		podSetFields(a, fact.Demand.PodSets[0])
	}
	return names
}

// podSetFields reads these, of which each affinity is one term:
//
//	[count=1] [at-least=N] [select=(KEY=VALUE, ...)] [affinity=(REQUIREMENT, ...)]... [tolerate=(...)] [RESOURCE=PER POD]...
func podSetFields(a *args, podSet *logv1.PodSet) {
	if count, found := a.value("count"); found {
		podSet.Count = a.integer(count)
	}
	if count, found := a.value("at-least"); found {
		podSet.MinCount = a.integer(count)
	}
	if labels, found := a.list("select"); found {
		podSet.NodeSelector = pairs(labels)
	}
	if items, found := a.list("tolerate"); found {
		podSet.Tolerations = tolerations(items)
	}
	for term, found := a.list("affinity"); found; term, found = a.list("affinity") {
		podSet.Affinity = append(podSet.Affinity, selector(term))
	}
	if len(a.rest) > 0 {
		podSet.Requests = nil
	}
	for _, arg := range a.remaining() {
		podSet.Requests = append(podSet.Requests, &logv1.Request{Resource: arg.Key, Amount: a.amount(arg.Key, strings.Join(arg.Vals, ","))})
	}
	slices.SortFunc(podSet.Requests, func(x, y *logv1.Request) int { return strings.Compare(x.Resource, y.Resource) })
}

// edit NAME [priority=N] [inactive] [deleting] [was-deactivated] | undo changes a job's
// Workload object. With was-deactivated it shows that Usher has set active to false.
func (s *script) edit(a *args) {
	name := a.name()
	if a.has("undo") {
		s.editWorkload(name, nil)
		return
	}
	edit := &logv1.WorkloadEdit{Inactive: a.has("inactive"), Deleting: a.has("deleting")}
	if a.has("was-deactivated") {
		edit.DeactivatedEpoch = s.workload(name).Epoch
	}
	if value, found := a.value("priority"); found {
		edit.Priority = new(a.integer(value))
	}
	s.editWorkload(name, edit)
}
