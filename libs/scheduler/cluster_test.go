package scheduler_test

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// failer is what testing.T, testing.B and rapid.T have in common.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// cluster stands in for Kubernetes and ingest: it keeps objects, and appends each
// change to a log of marshalled records, which it folds.
type cluster struct {
	t       failer
	now     time.Time
	objects map[state.Name]*logv1.Object // by kind and name, which may be namespace/name
	version int
	facts   []loggedFact
	records [][]byte
	state   *state.State
}

type loggedFact struct {
	event *logv1.Event
	time  time.Time
}

// decision is a pass that has not reached the log yet.
type decision struct {
	basis  *logv1.Basis
	events []*logv1.Event
}

func newCluster(t failer) *cluster {
	return &cluster{t: t, now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), objects: map[state.Name]*logv1.Object{}, state: state.New()}
}

func (c *cluster) append(basis *logv1.Basis, events ...*logv1.Event) state.Effects {
	c.t.Helper()
	data, err := proto.Marshal(&logv1.Record{Format: state.Format, TimeUnixNano: c.now.UnixNano(), Basis: basis, Events: events})
	if err != nil {
		c.t.Fatalf("marshal: %v", err)
	}
	c.records = append(c.records, data)
	effects, err := c.state.Apply(uint64(len(c.records)), data)
	if err != nil {
		c.t.Fatalf("apply: %v", err)
	}
	return effects
}

// report appends a fact, and remembers it so that it can be sent again.
func (c *cluster) report(event *logv1.Event) {
	c.facts = append(c.facts, loggedFact{event, c.now})
	c.append(nil, event)
}

// nextVersion leaves gaps, as coalescing does, for versions that the log never saw.
func (c *cluster) nextVersion() string {
	c.version += 2
	return strconv.Itoa(c.version)
}

func (c *cluster) get(kind state.Kind, name string) *logv1.Object {
	return c.objects[state.Name{Kind: kind, Name: name}]
}

// put creates or changes an object. Its UID is its name and a number.
func (c *cluster) put(kind state.Kind, name string, change func(*logv1.Object)) {
	o := proto.CloneOf(c.get(kind, name))
	if o == nil {
		o = &logv1.Object{Uid: fmt.Sprintf("%s#%d", name, c.version), Name: name}
		if kind == state.KindLocalQueue {
			o.Namespace, o.Name = splitQueue(name)
		}
	}
	o.Version = c.nextVersion()
	change(o)
	c.objects[state.Name{Kind: kind, Name: name}] = o
	c.report(&logv1.Event{Kind: &logv1.Event_Observed{Observed: o}})
}

// forget deletes an object without telling the log, and returns its UID.
func (c *cluster) forget(kind state.Kind, name string) string {
	o := c.get(kind, name)
	if o == nil {
		c.t.Fatalf("there is no %s %s", kind, name)
	}
	delete(c.objects, state.Name{Kind: kind, Name: name})
	return o.GetUid()
}

func (c *cluster) gone(gone *logv1.Gone) {
	c.report(&logv1.Event{Kind: &logv1.Event_Gone{Gone: gone}})
}

func (c *cluster) changeJob(name string, change func(*logv1.Workload)) {
	if c.get(state.KindJob, name) == nil {
		c.t.Fatalf("there is no job %s", name)
	}
	c.put(state.KindJob, name, func(o *logv1.Object) { change(o.GetWorkload()) })
}

// editWorkload changes a job's Workload object. A nil edit undoes all changes.
func (c *cluster) editWorkload(name string, edit *logv1.WorkloadEdit) {
	if edit == nil {
		c.gone(&logv1.Gone{Uid: c.get(state.KindWorkload, name).GetUid(), Version: c.nextVersion()})
		return
	}
	job := c.get(state.KindJob, name)
	edit.JobUid = job.Uid
	c.put(state.KindWorkload, name, func(o *logv1.Object) {
		o.Namespace, o.Name, o.Kind = job.Namespace, job.GetWorkload().WorkloadName, &logv1.Object_WorkloadEdit{WorkloadEdit: edit}
	})
}

func (c *cluster) putFramework(name string, framework *logv1.Framework) {
	c.put(state.KindFramework, name, func(o *logv1.Object) { o.Kind = &logv1.Object_Framework{Framework: framework} })
}

func (c *cluster) putAccess(name, problem string) {
	c.put(state.KindFrameworkAccess, name, func(o *logv1.Object) {
		o.Kind = &logv1.Object_FrameworkAccess{FrameworkAccess: &logv1.FrameworkAccess{Problem: problem}}
	})
}

// away reports whether the objects say that a framework is not available.
func (c *cluster) away(name string) bool {
	f := c.get(state.KindFramework, name).GetFramework()
	return f != nil && (f.State != logv1.FrameworkState_FRAMEWORK_STATE_AVAILABLE || c.get(state.KindFrameworkAccess, name).GetFrameworkAccess().GetProblem() != "")
}

// flipJobSet makes one of four changes to that framework, of which two bring it nearer to available.
func (c *cluster) flipJobSet(change int) {
	const name = "jobset"
	switch change {
	case 0:
		c.putFramework(name, &logv1.Framework{State: logv1.FrameworkState_FRAMEWORK_STATE_AVAILABLE})
	case 1:
		c.putAccess(name, "")
	case 2:
		c.putFramework(name, &logv1.Framework{State: logv1.FrameworkState_FRAMEWORK_STATE_FAILING, Message: strconv.Itoa(c.version)})
	case 3:
		c.putAccess(name, "it may not patch")
	}
}

func (c *cluster) startTerm(policy *logv1.Policy) {
	c.append(nil, &logv1.Event{Kind: &logv1.Event_TermStarted{TermStarted: &logv1.TermStarted{Role: "admission", Policy: policy}}})
}

func (c *cluster) sync() {
	c.append(nil, &logv1.Event{Kind: &logv1.Event_Synced{Synced: &logv1.Synced{}}})
}

func (c *cluster) wait(d time.Duration) {
	c.now = c.now.Add(d)
	c.append(nil, &logv1.Event{Kind: &logv1.Event_Heartbeat{Heartbeat: &logv1.Heartbeat{}}})
}

func nameOf(uid string) string {
	name, _, _ := strings.Cut(uid, "#")
	return name
}

const defaultNamespace = "ns"

func splitQueue(queue string) (namespace, name string) {
	if namespace, name, found := strings.Cut(queue, "/"); found {
		return namespace, name
	}
	return defaultNamespace, queue
}
