package ingest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"usher.dev/usher/libs/config"
	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/kinds"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// shelf has the built-in kinds, and jobs whose names are their UIDs.
type shelf map[string]*unstructured.Unstructured

func (shelf) Definition(framework string) *kinds.Definition {
	all := config.BuiltinFrameworks()
	if i := slices.IndexFunc(all, func(d *kinds.Definition) bool { return d.Name() == framework }); i >= 0 {
		return all[i]
	}
	return nil
}

func (s shelf) Read(object *unstructured.Unstructured) (*frameworks.Custom, string) {
	noRuntime := func(_, _, _ string) *unstructured.Unstructured { return nil }
	return frameworks.NewCustom(object, s.Definition(frameworks.NameOf(object.GroupVersionKind().GroupKind())), noRuntime), ""
}

func (s shelf) Find(uid string) frameworks.Job {
	if s[uid] == nil || uid == "uncached" {
		return nil
	}
	job, _ := s.Read(s[uid])
	return job
}

func (s shelf) Get(_ context.Context, _, _, name string) (frameworks.Job, error) {
	switch {
	case name == "unreadable":
		return nil, errors.New("it is forbidden")
	case s[name] == nil:
		return nil, apierrors.NewNotFound(batchv1.Resource("jobs"), name)
	}
	job, _ := s.Read(s[name])
	return job, nil
}

const (
	jobSetController  = "system:serviceaccount:jobset-system:jobset-controller-manager"
	trainerController = "system:serviceaccount:kubeflow-system:kubeflow-trainer-controller-manager"
	queued            = `labels: {~queue-name: a}, `
)

func ownedBy(kind, name string) string {
	apiVersion := map[string]string{"JobSet": "jobset.x-k8s.io/v1alpha2", "TrainJob": "trainer.kubeflow.org/v1alpha1", "CronJob": "batch/v1"}[kind]
	return fmt.Sprintf(`ownerReferences: [{apiVersion: %s, kind: %s, name: %s, uid: %[3]s, controller: true}], `, apiVersion, kind, name)
}

func partOf(mark string) string { return `annotations: {usher.dev/part-of: ` + mark + `}, ` }

func jobSet(t *testing.T, metadata string, replicas int) *unstructured.Unstructured {
	return parse[unstructured.Unstructured](t, fmt.Sprintf(`{apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, metadata: {%s}, spec: {replicatedJobs: [
  {name: a, replicas: %d, template: {spec: {template: {spec: {containers: [{name: a, resources: {limits: {cpu: 1}}}]}}}}}]}}`, metadata, replicas))
}

func rulesWithOwners(t *testing.T) jobRules {
	const started = `{"epoch":1,"clusterQueue":"cq","podSets":[{"name":"a","count":2,"grants":{"cpu":{"flavor":"f","perPod":1000}}}]}`
	jobs := shelf{"train": parse[unstructured.Unstructured](t,
		`{apiVersion: trainer.kubeflow.org/v1alpha1, kind: TrainJob, metadata: {name: train, uid: train, annotations: {usher.dev/stamp: '`+started+`'}}}`)}
	for name, metadata := range map[string]string{
		"managed": queued, "uncached": queued, "unmanaged": "", "middle": ownedBy("TrainJob", "train") + partOf("train"), "circle": ownedBy("JobSet", "circle"),
	} {
		jobs[name] = jobSet(t, metadata+"uid: "+name, 1)
	}
	return jobRules{
		settings: config.Config{Namespace: "usher-system", BatchJobs: true, ManagedJobsNamespaceSelector: labels.Everything()}, jobs: jobs,
		hasDefaultQueue: func(string) bool { return false }, tariff: func(string) frameworks.Tariff { return frameworks.Tariff{} },
	}
}

func TestOnlyAListedControllerMakesAPart(t *testing.T) {
	rules, part := rulesWithOwners(t), ownedBy("JobSet", "managed")+partOf("managed")
	job := func(metadata, spec string) *batchv1.Job {
		return parse[batchv1.Job](t, "{metadata: {"+queued+metadata+"}, spec: {"+spec+"}}")
	}
	for name, c := range map[string]struct {
		user     string
		old, job *batchv1.Job
		want     string
	}{
		"a child":                             {jobSetController, nil, job(ownedBy("JobSet", "managed"), ""), "part"},
		"of an owner not yet cached":          {jobSetController, nil, job(ownedBy("JobSet", "uncached"), ""), "part"},
		"of a part":                           {jobSetController, nil, job(ownedBy("JobSet", "middle"), ""), "part"},
		"of an owner with no queue":           {jobSetController, nil, job(ownedBy("JobSet", "unmanaged"), ""), "queued"},
		"of an owner that is gone":            {jobSetController, nil, job(ownedBy("JobSet", "gone"), ""), "queued"},
		"of an owner that owns itself":        {jobSetController, nil, job(ownedBy("JobSet", "circle"), ""), "queued"},
		"of an unreadable owner":              {jobSetController, nil, job(ownedBy("JobSet", "unreadable"), ""), "it is forbidden"},
		"of a CronJob":                        {jobSetController, nil, job(ownedBy("CronJob", "managed")+partOf("managed"), ""), "queued"},
		"by another's controller":             {trainerController, nil, job(ownedBy("JobSet", "managed"), ""), "queued"},
		"of an owner named as the verdict is": {"tenant", nil, job(ownedBy("JobSet", "nothing"), "suspend: true"), "queued"},
		"given such an owner":                 {"tenant", job("", "suspend: true"), job(ownedBy("JobSet", "nothing"), ""), "queued"},
		"by a tenant":                         {"tenant", nil, job(part, ""), "queued"},

		"resumed by its controller":   {jobSetController, job(part, "suspend: true"), job(part, ""), "part"},
		"resumed by a tenant":         {"tenant", job(part, "suspend: true"), job(part, ""), "only that one's controller"},
		"grown by a tenant":           {"tenant", job(part, ""), job(part, "parallelism: 2"), "only that one's controller"},
		"grown under a disabled kind": {"tenant", job(ownedBy("CronJob", "c")+partOf("c"), ""), job(ownedBy("CronJob", "c")+partOf("c"), "parallelism: 2"), "only that one's controller"},
		"replaced without the mark":   {"tenant", job(part, ""), job(ownedBy("JobSet", "managed"), ""), "part"},
		"orphaned":                    {"collector", job(part, ""), job(partOf("managed"), ""), "queued"},
		"given an owner":              {"tenant", job("", "suspend: true"), job(part, ""), "queued"},
		"given another owner":         {"tenant", job(ownedBy("JobSet", "unmanaged"), "suspend: true"), job(ownedBy("JobSet", "managed"), ""), "queued"},
		"from before the webhook":     {"tenant", job(ownedBy("JobSet", "managed"), ""), job(ownedBy("JobSet", "managed"), ""), "part"},
	} {
		var old metav1.Object
		if c.old != nil {
			old = c.old
		}
		for range 2 { // the API server may ask again
			_, err := rules.review(t.Context(), c.user, old, c.job)
			batch, got := frameworks.Batch{Job: c.job}, fmt.Sprint(err)
			switch managed := rules.manages(batch, nil); {
			case err == nil && managed && batch.Suspended():
				got = "queued"
			case err == nil && !managed && !batch.Suspended():
				got = "part"
			}
			if !strings.Contains(got, c.want) {
				t.Errorf("%s: got %q, want %q", name, got, c.want)
			}
		}
	}
}

func TestAPartMustFitItsOwnersAdmission(t *testing.T) {
	rules := rulesWithOwners(t)
	for replicas, want := range map[int]string{2: "<nil>", 5: "3 more cpu than TrainJob train was admitted for", -1: "cannot be held to the quota"} {
		_, err := rules.review(t.Context(), trainerController, nil, jobSet(t, ownedBy("TrainJob", "train"), replicas))
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%d replicas: got %v", replicas, err)
		}
	}
	for podSet, want := range map[string]string{"a": "<nil>", "b": "2 more cpu"} {
		job := func(suspend bool) *batchv1.Job {
			return parse[batchv1.Job](t, fmt.Sprintf(`{metadata: {%s}, spec: {suspend: %t, template: {metadata: {labels: {~podset: %s}},
  spec: {containers: [{name: a, resources: {limits: {cpu: 2}}}]}}}}`, ownedBy("TrainJob", "train")+partOf("train"), suspend, podSet))
		}
		if _, err := rules.review(t.Context(), trainerController, job(true), job(false)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("a Job of pod set %s: got %v", podSet, err)
		}
	}
}

func TestAStartedJobMustStayReadable(t *testing.T) {
	const started = queued + `annotations: {usher.dev/stamp: '{"epoch":1,"clusterQueue":"cq"}'}`
	_, err := rulesWithOwners(t).review(t.Context(), "tenant", jobSet(t, started, 1), jobSet(t, started, -1))
	if !strings.Contains(fmt.Sprint(err), "must stay readable") {
		t.Errorf("got %v", err)
	}
}

func TestAResumedJobShedsTheFlavorOfAnEarlierStart(t *testing.T) {
	rules := rulesWithOwners(t)
	startOn := func(epoch uint64, flavor string) corev1.PodTemplateSpec {
		owner, _ := rules.jobs.Read(jobSet(t, "uid: managed", 1))
		if _, err := owner.Start(epoch, &logv1.Admission{ClusterQueue: "cq", PodSets: []*logv1.PodSetAssignment{{
			Name: "a", NodeSelector: map[string]string{flavor: "yes", "both": "yes"}, Tolerations: []*logv1.Toleration{{Key: flavor}},
		}}}, nil); err != nil {
			t.Fatal(err)
		}
		rules.jobs.(shelf)["managed"] = owner.Unstructured
		return owner.Templates()[0] // it has no stamp, so nothing is taken out
	}
	old := parse[batchv1.Job](t, "{metadata: {"+ownedBy("JobSet", "managed")+partOf("managed")+"}, spec: {suspend: true}}")
	old.Spec.Template = startOn(1, "spot")
	job := old.DeepCopy()
	job.Spec.Suspend, job.Spec.Template = nil, startOn(3, "gold")
	pod := &job.Spec.Template.Spec
	pod.NodeSelector = labels.Merge(pod.NodeSelector, labels.Set{"spot": "yes", "controllers": "own"})
	pod.Tolerations = append(pod.Tolerations, corev1.Toleration{Key: "spot"})

	_, err := rules.review(t.Context(), jobSetController, old, job)
	if got := labels.Set(pod.NodeSelector).String(); err != nil || got != "both=yes,controllers=own,gold=yes" || len(pod.Tolerations) != 1 {
		t.Errorf("got %s, %v, %v", got, pod.Tolerations, err)
	}
}
