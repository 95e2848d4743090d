package audit

import (
	"cmp"
	"encoding/json"
	"maps"
	"math"
	"slices"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"usher.dev/usher/libs/quota"
	"usher.dev/usher/libs/scheduler"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Standing is the queues as one record left them.
type Standing struct {
	Sequence      uint64                `json:"sequence"`
	Time          time.Time             `json:"time"`
	Digest        Seal                  `json:"digest"`
	Policy        Logged[*logv1.Policy] `json:"policy"`
	Cohorts       []Cohort              `json:"cohorts"`
	ClusterQueues []ClusterQueue        `json:"clusterQueues"`
	// Outside are those that wait and are in no line.
	Outside Jobs `json:"outside"`
}

// Cohort is one that has a place in a tree.
type Cohort struct {
	Name       string  `json:"name"`
	Parent     string  `json:"parent,omitempty"`
	UsageBased bool    `json:"usageBased"`
	Weight     float64 `json:"weight"`
	// Score is what it is compared with its siblings by, if anything.
	Score *Score  `json:"score,omitempty"`
	Quota []Quota `json:"quota"`
}

// ClusterQueue is one that is defined.
type ClusterQueue struct {
	Name string `json:"name"`
	// Inactive is why it admits nothing, if it does not.
	Inactive    string                      `json:"inactive,omitempty"`
	Definition  Logged[*logv1.ClusterQueue] `json:"definition"`
	FairSharing bool                        `json:"fairSharing"`
	// Score is as a Cohort's.
	Score *Score  `json:"score,omitempty"`
	Quota []Quota `json:"quota"`
	// LocalQueues are by score, the lowest first.
	LocalQueues []LocalQueue `json:"localQueues"`
	// Line is in the order in which the scheduler tries them.
	Line    Jobs `json:"line"`
	Holders Jobs `json:"holders"`
}

// Quota is one resource of one flavor. A cohort's Quota includes what its children lend it.
type Quota struct {
	Flavor   string `json:"flavor"`
	Resource string `json:"resource"`
	Quota    string `json:"quota"`
	Used     string `json:"used"`
	// Free includes what it could borrow.
	Free string `json:"free"`
}

// LocalQueue is one tenant of a ClusterQueue.
type LocalQueue struct {
	Namespace string  `json:"namespace"`
	Name      string  `json:"name"`
	Weight    float64 `json:"weight"`
	Score     *Score  `json:"score,omitempty"`
	// Usage is decayed, in cores, bytes or devices.
	Usage   map[string]float64 `json:"usage"`
	Pending int                `json:"pending"`
	Holding int                `json:"holding"`
}

// Jobs is the first of a list, and how many more it has.
type Jobs struct {
	Items   []Job `json:"items"`
	Omitted int   `json:"omitted"`
}

// Job is a workload that waits or holds quota.
type Job struct {
	Ref
	// Position counts from 1, and is set in a line.
	Position int `json:"position,omitempty"`
	// Since is when it began to wait, or got its quota.
	Since time.Time `json:"since"`
	// Amounts is what it asks for or holds.
	Amounts string `json:"amounts"`
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
}

// Logged is a message of the log, which JSON shows field by field.
type Logged[M proto.Message] struct{ Message M }

// MarshalJSON implements json.Marshaler.
func (l Logged[M]) MarshalJSON() ([]byte, error) { return protojson.Marshal(l.Message) }

// Score is a number, or in JSON "Infinity": that of a queue whose weight is zero.
type Score float64

// MarshalJSON implements json.Marshaler.
func (s Score) MarshalJSON() ([]byte, error) {
	if math.IsInf(float64(s), 0) || math.IsNaN(float64(s)) {
		return []byte(`"Infinity"`), nil
	}
	return json.Marshal(float64(s))
}

// Describe returns what a filter lets through of s, and at most limit jobs of each list.
func Describe(s *state.State, filter *logv1.Filter, limit int) *Standing {
	d := describer{s, scheduler.NewExplainer(s), filter, limit}
	standing := &Standing{
		Sequence: s.Sequence, Time: s.Time, Digest: sealOf(s), Policy: Logged[*logv1.Policy]{s.Policy},
		Cohorts: []Cohort{}, ClusterQueues: []ClusterQueue{}, Outside: Jobs{Items: []Job{}},
	}
	shown := map[*quota.Node]bool{}
	for cq := range s.ClusterQueues() {
		if described := d.clusterQueue(cq); len(described.LocalQueues) > 0 || d.wants("", "", cq.Name) {
			standing.ClusterQueues = append(standing.ClusterQueues, described)
			for node := cq.Node.Parent; node != nil; node = node.Parent {
				shown[node] = true
			}
		}
	}
	for _, name := range s.Cohorts() {
		if tree, node := s.Cohort(name); shown[node] {
			cohort := Cohort{Name: name, UsageBased: tree.UsageBased, Weight: node.Weight, Score: d.score(tree, node), Quota: d.quota(tree, node)}
			if node.Parent != nil {
				cohort.Parent = node.Parent.Name
			}
			standing.Cohorts = append(standing.Cohorts, cohort)
		}
	}
	for w := range s.WorkloadsFrom("", "", "") {
		if lq := w.Queue(); w.Held != nil || lq != nil && (lq.Stopped() || lq.ClusterQueue == nil || lq.ClusterQueue.Spec == nil) {
			d.list(&standing.Outside, w, 0)
		}
	}
	return standing
}

type describer struct {
	state     *state.State
	explainer *scheduler.Explainer
	filter    *logv1.Filter
	limit     int
}

func (d describer) wants(namespace, localQueue, clusterQueue string) bool {
	return matches(d.filter, &logv1.Subject{Namespace: namespace, LocalQueue: localQueue, ClusterQueue: clusterQueue})
}

func (d describer) clusterQueue(cq *state.ClusterQueue) ClusterQueue {
	described := ClusterQueue{
		Name: cq.Name, Definition: Logged[*logv1.ClusterQueue]{cq.Spec}, FairSharing: cq.FairSharing, Score: d.score(cq.Tree, cq.Node), Quota: d.quota(cq.Tree, cq.Node),
		LocalQueues: []LocalQueue{}, Line: Jobs{Items: []Job{}}, Holders: Jobs{Items: []Job{}},
	}
	if cq.Inactive != nil {
		described.Inactive = cq.Inactive.Message
	}
	for lq := range cq.LocalQueues() {
		if d.wants(lq.Namespace, lq.Name, cq.Name) {
			described.LocalQueues = append(described.LocalQueues, d.localQueue(lq))
		}
	}
	if cq.FairSharing {
		slices.SortStableFunc(described.LocalQueues, func(a, b LocalQueue) int { return cmp.Compare(*a.Score, *b.Score) })
	}
	position := 0
	for w := range scheduler.Line(d.state, cq, d.state.Time) {
		position++
		d.list(&described.Line, w, position)
	}
	for w := range cq.Holders() {
		d.list(&described.Holders, w, 0)
	}
	return described
}

func (d describer) localQueue(lq *state.LocalQueue) LocalQueue {
	account := lq.Account.At(d.state.Time, d.state.Aging)
	described := LocalQueue{Namespace: lq.Namespace, Name: lq.Name, Weight: lq.Spec.Weight, Usage: maps.Collect(account.Consumed()), Pending: lq.Pending(), Holding: lq.Reserving()}
	if cq := lq.ClusterQueue; cq.FairSharing {
		described.Score = new(Score(cq.Scale.Score(&account, lq.Spec.Weight)))
	}
	return described
}

func (d describer) score(tree *state.Tree, node *quota.Node) *Score {
	if value, ranked := d.explainer.Standing(tree, node); ranked {
		return new(Score(value))
	}
	return nil
}

func (d describer) quota(tree *state.Tree, node *quota.Node) []Quota {
	usage, all := d.explainer.Usage(tree), []Quota{}
	for _, key := range node.Keys() {
		format := func(amount int64) string { return quota.Format(key.Resource, amount) }
		all = append(all, Quota{key.Flavor, key.Resource, format(node.Quota(key)), format(usage.Of(node, key)), format(usage.Available(node, key))})
	}
	return all
}

func (d describer) list(jobs *Jobs, w *state.Workload, position int) {
	switch {
	case !matches(d.filter, directory{state: d.state}.describe(w.Object)):
	case len(jobs.Items) >= d.limit:
		jobs.Omitted++
	case w.Reservation != nil:
		job := Job{Ref: refOf(d.state, w), Since: w.Reservation.Since, Amounts: describeAmounts(w.Reservation.Amounts())}
		if w.Stop != nil {
			job.Reason, job.Message = w.Stop.Reason, w.Stop.Message
		}
		jobs.Items = append(jobs.Items, job)
	default:
		why := d.explainer.Diagnose(w)
		jobs.Items = append(jobs.Items, Job{refOf(d.state, w), position, w.WaitingSince().UTC(), describeRequests(w), string(why.Obstacle), why.Message})
	}
}
