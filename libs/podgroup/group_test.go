package podgroup

import (
	"fmt"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"usher.dev/usher/libs/config"
	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/state"
)

func TestFastAdmissionAsksForTheWholeGroupAtItsFirstPod(t *testing.T) {
	s := newScene(t, 3)
	s.add("a", "1", fastAnnotation, "true")
	s.expect("3×1000[a]")
	s.run()
	s.add("b", "1")
	s.add("large", "2")
	s.expect("3×1000[a b] @1 running")
}

func TestPodsThatDisagreeBlockTheirGroupAndAreKept(t *testing.T) {
	s := newScene(t, 1)
	s.add("a", "1")
	b := s.add("b", "1", TotalAnnotation, "2")
	s.expect(`1×1000[a] blocked: Pod b has kueue.x-k8s.io/pod-group-total-count "2", and its group 1`)
	b.Annotations[TotalAnnotation], b.Labels[frameworks.QueueLabel] = "1", "other"
	s.expect(`1×1000[a] blocked: Pod b names the queue "other", and its group "main"`)
	b.Labels[frameworks.QueueLabel] = "main"
	s.expect("1×1000[a] surplus[b]")
}

func TestAGroupHasAtMostEighteenShapes(t *testing.T) {
	s := newScene(t, 19)
	for i := range 19 {
		s.add(fmt.Sprint("p", i), fmt.Sprint(i+1))
	}
	s.past.Fact, s.past.Origin = s.group().Describe().GetWorkload(), OriginOf(s.pods[0])
	if g := s.group(); g.Over() || g.Describe().GetWorkload().Blocked.GetMessage() != "Its pods come in 19 shapes, and a Workload can have 18" {
		t.Errorf("got %v, over: %v", g.Describe(), g.Over())
	}
}

func TestASeatThatSucceededIsNotGivenAgainEvenIfItsPodIsDeleted(t *testing.T) {
	s := newScene(t, 2)
	a, b := s.add("a", "1"), s.add("b", "1")
	s.run()
	a.Status.Phase = corev1.PodSucceeded
	s.expect("2×1000-1[b] @1 running")
	s.remove(a)
	c := s.add("c", "1")
	s.expect("2×1000-1[b] surplus[c] @1 running")
	s.remove(c)
	b.Status.Phase = corev1.PodSucceeded
	s.expect("2×1000-2 @1 Succeeded: Pods succeeded: 2/2.")
}

func TestAReplacementWaitsForThePodThatItReplaces(t *testing.T) {
	s := newScene(t, 2)
	a, _ := s.add("a", "1"), s.add("b", "1")
	s.run()
	a.DeletionTimestamp = new(metav1.Now())
	s.add("c", "1")
	s.expect("2×1000[a b] @1 running")
	a.Status.Phase = corev1.PodSucceeded // as a process does that heeds SIGTERM
	s.expect("2×1000[b c] @1 running")
}

func TestHowAGroupEnds(t *testing.T) {
	for name, c := range map[string]struct{ annotation, value, want string }{
		"it awaits replacements":   {retriableAnnotation, "true", "2×1000-1[] @1 running"},
		"unless it says otherwise": {retriableAnnotation, "false", "2×1000-1 @1 Failed: Pods succeeded: 1/2."},
		"one that serves never":    {servingAnnotation, "true", "2×1000[] @1 running"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, 2)
			a, b := s.add("a", "1", c.annotation, c.value), s.add("b", "1")
			s.run()
			a.Status.Phase, b.Status.Phase = corev1.PodFailed, corev1.PodSucceeded
			s.expect(c.want)
		})
	}
}

func TestAStopMustReachEveryPodThatHadASeat(t *testing.T) {
	s := newScene(t, 2)
	a, b := s.add("a", "1"), s.add("b", "1")
	s.expect("2×1000[a b]")
	s.admit()
	s.stamp(a)
	s.expect("2×1000[a b] @1 running")
	s.stop()
	s.stamp(a)
	s.expect("2×1000 unseated[a b] @1 draining")
	s.remove(a)
	const incomplete = " blocked: The pod group has 1 of its 2 pods, and waits for 1 more"
	s.expect("1×1000[b] @1" + incomplete)
	s.stamp(b)
	s.expect("1×1000[b] @2" + incomplete)
}

func TestOnlyARunningPodVouchesForAnAdmission(t *testing.T) {
	s := newScene(t, 1)
	a := s.add("a", "1")
	s.run()
	if stamp := s.group().Stamp(); !stamp.Started() {
		t.Errorf("while it runs, got %s", stamp)
	}
	a.Status.Phase = corev1.PodFailed
	if stamp := s.group().Stamp(); stamp.HasAdmission() || stamp.Epoch != 1 {
		t.Errorf("once it has failed, got %s", stamp)
	}
}

func TestAnOrderReachesOnlyThePodsThatItsFactNames(t *testing.T) {
	s := newScene(t, 2)
	a, b := s.add("a", "1"), s.add("b", "1")
	s.expect("2×1000[a b]")
	s.admit()
	start := Order{UID: testUID, Fact: s.past.Fact, Epoch: 1, Admission: s.past.Admission}
	later := s.add("later", "1")
	moves := func(o Order) [3]Move { return [3]Move{o.Next(a), o.Next(b), o.Next(later)} }
	if got := moves(start); got != [3]Move{Start, Stay, Stay} {
		t.Errorf("before the first has started, got %v", got)
	}
	s.stamp(a)
	start.Fact.Running = true
	stop := Order{UID: testUID, Fact: start.Fact, Epoch: 2, Stop: &state.Stop{}}
	if got := [2][3]Move{moves(start), moves(stop)}; got != [2][3]Move{{Stay, Start, Stay}, {Stop, Stop, Stay}} {
		t.Errorf("after that, got %v", got)
	}
	s.stop()
	s.stamp(a, b)
	if got := [2][3]Move{moves(start), moves(stop)}; got != [2][3]Move{{Stay, Stay, Stay}, {Delete, Stay, Stay}} {
		t.Errorf("once they are stamped with the stop, got %v", got)
	}
}

func database(replicas int32) *appsv1.StatefulSet {
	return &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{Name: "db", Labels: map[string]string{frameworks.QueueLabel: "main"}},
		Spec:       appsv1.StatefulSetSpec{Replicas: &replicas, Template: template("1")},
	}
}

func TestAPodThatIsScaledAwayKeepsNoOtherFromItsSeat(t *testing.T) {
	s := newScene(t, 0)
	s.owner = StatefulSet(database(3))
	first, _, last := s.add("db-0", "1"), s.add("db-1", "1"), s.add("db-2", "1")
	s.run()
	s.remove(first)
	s.owner = StatefulSet(database(2))
	s.expect("3×1000[db-1 db-2] @1 running")
	s.add("db-0", "1")
	s.expect("3×1000[db-0 db-1 db-2] @1 running")
	s.remove(last)
	s.expect("3×1000-1[db-0 db-1] @1 running")
}

func TestAPodOfAnOlderTemplateMustSelectTheSameNodes(t *testing.T) {
	set, s := database(2), newScene(t, 0)
	set.Spec.Template.Spec.NodeSelector = map[string]string{"gpu": "h100"}
	s.owner = StatefulSet(set)
	s.add("db-0", "1").Spec.NodeSelector = map[string]string{"gpu": "a100"}
	s.expect("2×1000[db-0] blocked: Pod db-0 and its template select different nodes by gpu; a partition cannot span two kinds of node")
}

func TestPodsOfAnotherCountDoNotStartOnAFailedGroupsQuota(t *testing.T) {
	s := newScene(t, 2)
	a, b := s.add("a", "1"), s.add("b", "1")
	s.run()
	a.Status.Phase, b.Status.Phase, s.total = corev1.PodFailed, corev1.PodFailed, 3
	s.add("c", "1")
	s.add("d", "1")
	s.expect("2×1000[] @1 running")
}

func TestAGroupThatComesBackLargerQueuesAgain(t *testing.T) {
	s := newScene(t, 2)
	a, b := s.add("a", "1"), s.add("b", "1")
	s.run()
	a.Status.Phase, b.Status.Phase = corev1.PodFailed, corev1.PodFailed
	s.add("c", "1")
	s.add("d", "2")
	if demand := s.group().Describe().GetWorkload().Demand; len(demand.PodSets) != 2 {
		t.Errorf("it asks for %v", demand)
	}
}

func TestOnlyALostLogGoesByPodsThatHaveEnded(t *testing.T) {
	s := newScene(t, 2)
	a, b := s.add("a", "1"), s.add("b", "1")
	s.run()
	a.Status.Phase, b.Status.Phase = corev1.PodSucceeded, corev1.PodFailed
	revives := func(heard time.Time) bool {
		return Identify(s.pods, func(string) bool { return false }, heard) == testUID
	}
	s.add("c", "1")
	if !revives(time.Time{}) || revives(time.Unix(100, 0)) {
		t.Error("a replacement must join its group after a lost log, and at no other time")
	}
	if s.add("d", "1"); revives(time.Time{}) {
		t.Error("a whole group has joined an earlier one")
	}
}

func TestAPodIsReadyWhileItsStepsEndOneByOne(t *testing.T) {
	exited := func(code int32) corev1.ContainerStatus {
		return corev1.ContainerStatus{State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: code}}}
	}
	for code, want := range []bool{true, false} {
		pod := &corev1.Pod{Spec: corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever}}
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{exited(int32(code)), {Ready: true}}
		if Trim(pod); isReady(pod) != want {
			t.Errorf("after an exit with %d, ready is %v", code, !want)
		}
	}
}

func TestAStatefulSetAsksForWhatItsPodsTurnOutToNeed(t *testing.T) {
	s := newScene(t, 0)
	s.owner = StatefulSet(database(3))
	first := s.add("db-0", "1100m", sizeAnnotation, "8") // with a sidecar, and a size that only a LeaderWorkerSet goes by
	s.expect("3×1100[db-0]")
	s.run()
	s.expect("3×1100[db-0] @1 running")
	s.remove(first)
	s.expect("3×1100[] @1 running")
	if s.group().Over() {
		t.Error("it is over between two pods")
	}
	s.add("db-0", "1200m")
	s.expect("3×1200[db-0] @1 running")
}

func TestAReplicaRemembersWhatItsWorkersNeeded(t *testing.T) {
	s := newScene(t, 0)
	s.owner = &Owner{
		Object: &metav1.ObjectMeta{Name: "llm", Labels: map[string]string{frameworks.QueueLabel: "main"}}, origin: Origin{config.LeaderWorkerSets, "llm-0"},
		wanted: true, size: 3, leader: new(template("1")), worker: new(template("2")), outdates: never, condemns: never,
	}
	leader := s.add("llm-0", "1")
	s.expect("1×1000[llm-0] 2×2000[]")
	worker := s.add("llm-0-1", "3", leaderAnnotation, "llm-0")
	s.expect("1×1000[llm-0] 2×3000[llm-0-1]")
	s.remove(leader, worker)
	s.expect("1×1000[] 2×3000[] blocked: It waits for its LeaderWorkerSet to make a pod")
	s.owner.SetGeneration(2)
	s.add("llm-0", "1", sizeAnnotation, "2")
	s.expect("1×1000[llm-0] 1×2000[]")
}
