package podgroup

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"usher.dev/usher/libs/config"
	"usher.dev/usher/libs/frameworks"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

const testUID = "00000000-0000-0000-0000-000000000000"

// scene is one group, with a log that keeps each fact and decides as it is told.
type scene struct {
	t     testing.TB
	total int
	pods  []*corev1.Pod
	owner *Owner
	past  Past
	names map[uint64]string
}

func newScene(t testing.TB, total int) *scene {
	return &scene{t: t, total: total, names: map[uint64]string{}}
}

func template(cpu string) corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{
		Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": resource.MustParse(cpu)}},
	}}}}
}

// add creates a pod with that many CPUs, and annotations as keys and values.
func (s *scene) add(name, cpu string, annotations ...string) *corev1.Pod {
	s.t.Helper()
	pod := &corev1.Pod{Spec: template(cpu).Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: "team", Name: name, UID: types.UID(fmt.Sprint(name, len(s.names))), CreationTimestamp: metav1.NewTime(time.Unix(int64(len(s.names)), 0)),
		Labels: map[string]string{frameworks.QueueLabel: "main", GroupLabel: "g"}, Annotations: map[string]string{TotalAnnotation: strconv.Itoa(s.total)},
	}}
	for pair := range slices.Chunk(annotations, 2) {
		pod.Annotations[pair[0]] = pair[1]
	}
	if s.owner != nil {
		pod.Annotations[ParentAnnotation] = s.owner.origin.Framework
		Enrol(pod, s.owner)
	}
	if _, faults := Hold(pod); faults != nil {
		s.t.Fatal(faults)
	}
	s.pods, s.names[newMember(pod, "").id] = append(s.pods, pod), name
	return pod
}

func (s *scene) remove(pods ...*corev1.Pod) {
	s.pods = slices.DeleteFunc(s.pods, func(pod *corev1.Pod) bool { return slices.Contains(pods, pod) })
}

func (s *scene) group() *Group {
	key := GroupKey("team", "g")
	if s.owner != nil {
		key = GroupKey("team", s.owner.group())
	}
	return New(key, testUID, s.pods, s.past, func(Origin) (*Owner, error) {
		if s.owner == nil {
			return nil, errors.New("there is none")
		}
		return s.owner, nil
	}, config.Resources{})
}

// expect logs a fact, which must be as summed up, and must not change when it is looked at again.
func (s *scene) expect(want string) {
	s.t.Helper()
	for range 2 {
		o := s.group().Describe()
		s.past.Fact, s.past.Origin = o.GetWorkload(), Origin{o.GetWorkload().Framework, o.Name}
		if got := s.summary(); got != want {
			s.t.Fatalf("\n got %s\nwant %s", got, want)
		}
	}
}

// summary has each pod set as PODS×MILLICORES, its reclaimable pods after a minus, and its seated pods.
func (s *scene) summary() string {
	fact, words := s.past.Fact, []string{}
	named := func(ids []uint64) (names []string) {
		for _, id := range ids {
			names = append(names, s.names[id])
		}
		slices.Sort(names)
		return names
	}
	for i, podSet := range fact.Demand.PodSets {
		word := fmt.Sprintf("%d×%d", podSet.Count, podSet.Requests[0].Amount)
		if _, reclaimable := findPodSet(fact, podSet.Name); reclaimable > 0 {
			word += fmt.Sprint("-", reclaimable)
		}
		if i < len(fact.PodGroup.Seats) {
			word += fmt.Sprint(named(fact.PodGroup.Seats[i].Pods))
		}
		words = append(words, word)
	}
	slices.Sort(words)
	for _, note := range []struct {
		holds bool
		text  string
	}{
		{fact.PodGroup.Unseated != nil, fmt.Sprint("unseated", named(fact.PodGroup.Unseated))},
		{fact.PodGroup.Surplus != nil, fmt.Sprint("surplus", named(fact.PodGroup.Surplus))},
		{fact.StampEpoch > 0, fmt.Sprint("@", fact.StampEpoch)}, {fact.Running, "running"}, {fact.Draining, "draining"},
		{fact.Blocked != nil && !fact.Running && !fact.Draining, "blocked: " + fact.Blocked.GetMessage()},
		{fact.Finished != nil, fact.Finished.GetReason() + ": " + fact.Finished.GetMessage()},
	} {
		if note.holds {
			words = append(words, note.text)
		}
	}
	return strings.Join(words, " ")
}

// admit grants what the last fact asks for.
func (s *scene) admit() {
	admission := &logv1.Admission{ClusterQueue: "pool", LocalQueue: "main"}
	for _, podSet := range s.past.Fact.Demand.PodSets {
		admission.PodSets = append(admission.PodSets, &logv1.PodSetAssignment{
			Name: podSet.Name, Count: podSet.Count, Grants: []*logv1.Grant{{Resource: "cpu", Flavor: "spot", PerPod: podSet.Requests[0].Amount}},
		})
	}
	s.past.Epoch, s.past.Stopped, s.past.Admission = s.past.Epoch+1, false, admission
}

func (s *scene) stop() { s.past.Epoch, s.past.Stopped, s.past.Admission = s.past.Epoch+1, true, nil }

// stamp does to pods what the latest epoch calls for.
func (s *scene) stamp(pods ...*corev1.Pod) {
	for _, pod := range pods {
		stamp := frameworks.StampOf(pod)
		if stamp.Epoch, stamp.Stopped = s.past.Epoch, "Preempted"; !s.past.Stopped {
			order := Order{Fact: s.past.Fact}
			stamp, pod.Spec.SchedulingGates, pod.Spec.NodeName = frameworks.NewStartStamp(s.past.Epoch, s.past.Admission), nil, "node"
			pod.Labels[frameworks.PodSetLabel] = s.past.Fact.Demand.PodSets[order.seatOf(newMember(pod, ""))].Name
		}
		stamp.Group = testUID
		pod.Annotations[frameworks.StampAnnotation] = stamp.String()
	}
}

// run admits the group and starts all its pods.
func (s *scene) run() {
	s.past.Fact = s.group().Describe().GetWorkload()
	s.past.Origin = OriginOf(s.pods[0])
	s.admit()
	s.stamp(s.pods...)
}
