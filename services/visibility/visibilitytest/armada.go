// Package visibilitytest puts Armada's queues into a test's log. The test plays ingest and
// Armada's other users, and the real planner plays queue-sync.
package visibilitytest

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"usher.dev/usher/libs/armada/queues"
	"usher.dev/usher/libs/eventlog/logtest"
	"usher.dev/usher/libs/state"
	armadapb "usher.dev/usher/proto/armada"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Server is what the log calls the Armada. Nothing dials it.
const Server = "armada.example:443"

// Armada is the queues that one has, by name. A test edits them to make drift.
type Armada map[string]*armadapb.Queue

// Sync logs what queue-sync would do after one listing, and does it.
func (a Armada) Sync(log *logtest.Log) {
	for written, more := map[string]int{}, true; more; {
		var events []*logv1.Event
		more = false
		log.Read(func(s *state.State) {
			for q := range s.ArmadaQueues() {
				step := queues.Situation{ArmadaQueue: q, Link: s.ArmadaLink(), Cluster: "here"}.Plan(a[q.Name], written[q.Name])
				if more = more || step.Report != nil || step.Writes(); step.Report != nil {
					events = append(events, &logv1.Event{Kind: &logv1.Event_ArmadaReported{ArmadaReported: step.Report}})
				}
				if step.Writes() {
					a[q.Name] = proto.CloneOf(step.Put)
					written[q.Name]++
				} else {
					written[q.Name] = 0
				}
			}
		})
		for batch := range slices.Chunk(events, 500) {
			log.Append(batch...)
		}
	}
}

// Queue returns the fact about a resource that lets the group of its namespace submit. Its
// policies are the defaults, unless the edits change them.
func Queue(namespace, name string, edits ...func(*logv1.ArmadaQueue)) *logv1.Object {
	q := &logv1.ArmadaQueue{Generation: 1, CreatedUnix: 1_700_000_000, RepairDrift: true, DeleteQueue: true, Definition: &logv1.ArmadaDefinition{
		PriorityFactor: 2,
		Permissions:    []*logv1.ArmadaPermission{{Subjects: []*logv1.ArmadaSubject{{Kind: "Group", Name: namespace}}, Verbs: []string{"submit"}}},
	}}
	for _, edit := range edits {
		edit(q)
	}
	return &logv1.Object{Namespace: namespace, Name: name, Kind: &logv1.Object_ArmadaQueue{ArmadaQueue: q}}
}

// OnlyReport is an edit that leaves drift as it is.
func OnlyReport(q *logv1.ArmadaQueue) { q.RepairDrift = false }

// ManageAll is an edit that sets the fields which are otherwise left alone.
func ManageAll(q *logv1.ArmadaQueue) {
	q.Definition.Cordoned = new(false)
	q.Definition.Labels = &logv1.ArmadaLabels{Entries: map[string]string{"tier": "gold"}}
	q.Definition.Limits = &logv1.ArmadaLimits{Entries: []*logv1.ArmadaLimit{{PriorityClass: "usual", Pool: new("gpus"), Resource: "cpu", Fraction: 0.25}}}
}

// CRD returns ingest's fact about the resources' definition.
func CRD(state logv1.FrameworkState, message string) *logv1.Object {
	return &logv1.Object{Kind: &logv1.Object_ArmadaCrd{ArmadaCrd: &logv1.Framework{State: state, Message: message}}}
}

// Link returns queue-sync's fact about its connection to Server.
func Link(problem string, namespaces ...string) *logv1.Object {
	return &logv1.Object{Kind: &logv1.Object_ArmadaLink{ArmadaLink: &logv1.ArmadaLink{Server: Server, Namespaces: namespaces, Problem: problem}}}
}

// Connect logs a CRD and a link that are well, and returns an Armada with no queues.
func Connect(log *logtest.Log, namespaces ...string) Armada {
	log.Observe(CRD(logv1.FrameworkState_FRAMEWORK_STATE_AVAILABLE, ""), Link("", namespaces...))
	return Armada{}
}
