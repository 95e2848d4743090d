// Package teams is the cast of the demo: three teams that compete for the queues of examples/queues.yaml,
// and the nodes that they run on.
package teams

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"
	batchclient "k8s.io/client-go/kubernetes/typed/batch/v1"

	"usher.dev/usher/tools/controlplane"
)

const summaryInterval = 15 * time.Second

// team submits Jobs to the LocalQueue in its namespace.
type team struct {
	name    string
	gpus    int64         // for each Job
	pause   time.Duration // between submissions
	backlog int           // the most Jobs that it leaves waiting
	jobs    batchclient.JobInterface

	submitted              time.Time
	waiting, running, done int
	counted                sets.Set[types.UID] // Jobs that are in done and still in the cluster
}

// Teams is all three.
type Teams []*team

// New returns teams that have submitted nothing yet.
func New(client kubernetes.Interface) Teams {
	all := Teams{
		{name: "team-a", gpus: 2, backlog: 20},
		{name: "team-b", gpus: 2, backlog: 4, pause: 6 * time.Second},
		{name: "team-c", gpus: 1, backlog: 4, pause: 8 * time.Second},
	}
	for _, t := range all {
		t.jobs = client.BatchV1().Jobs(t.name)
	}
	return all
}

// Work has each team look at its Jobs and submit those that are due.
func (all Teams) Work(ctx context.Context) error {
	var errs []error
	for _, t := range all {
		if err := t.work(ctx); err != nil {
			errs = append(errs, fmt.Errorf("%s cannot submit: %w", t.name, err))
		}
	}
	return errors.Join(errs...)
}

// KeepWorking works until ctx ends, and now and then prints how the teams fare.
func (all Teams) KeepWorking(ctx context.Context) error {
	work, summary := time.Tick(time.Second), time.Tick(summaryInterval)
	var trouble error
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-work:
			// Not fatal: the user is free to delete a queue or a namespace and see what happens.
			trouble = cmp.Or(all.Work(ctx), trouble)
		case now := <-summary:
			fmt.Println(now.Format(time.TimeOnly), all)
			if trouble != nil {
				fmt.Println(now.Format(time.TimeOnly), trouble)
				trouble = nil
			}
		}
	}
}

func (all Teams) String() string {
	var parts []string
	for _, t := range all {
		parts = append(parts, fmt.Sprintf("%s %d/%d/%d", t.name, t.waiting, t.running, t.done))
	}
	return "Jobs waiting/running/done:  " + strings.Join(parts, "  ")
}

func (t *team) work(ctx context.Context) error {
	if err := t.count(ctx); err != nil {
		return err
	}
	for t.waiting < t.backlog && time.Since(t.submitted) >= t.pause {
		if _, err := t.jobs.Create(ctx, t.newJob(), metav1.CreateOptions{}); err != nil {
			return err
		}
		t.waiting++
		t.submitted = time.Now()
	}
	return nil
}

func (t *team) count(ctx context.Context) error {
	list, err := t.jobs.List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	t.waiting, t.running = 0, 0
	complete := sets.New[types.UID]()
	for _, job := range list.Items {
		switch {
		case job.Status.CompletionTime != nil:
			complete.Insert(job.UID)
		case job.Status.Active > 0:
			t.running++
		case job.Status.Succeeded == 0:
			t.waiting++
		}
	}
	t.done += complete.Difference(t.counted).Len()
	t.counted = complete
	return nil
}

func (t *team) newJob() *batchv1.Job {
	runFor := time.Duration(8+rand.N(13)) * time.Second
	return &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "train-", Labels: map[string]string{"kueue.x-k8s.io/queue-name": "training"}},
		Spec: batchv1.JobSpec{
			TTLSecondsAfterFinished: new(int32(30)),
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{controlplane.RunFor: runFor.String()}},
				Spec: corev1.PodSpec{
					RestartPolicy: corev1.RestartPolicyNever,
					Containers: []corev1.Container{{
						Name: "main", Image: "busybox",
						Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{
							gpu:                   *resource.NewQuantity(t.gpus, resource.DecimalSI),
							corev1.ResourceCPU:    *resource.NewQuantity(4*t.gpus, resource.DecimalSI),
							corev1.ResourceMemory: *resource.NewQuantity(t.gpus*16<<30, resource.BinarySI),
						}},
					}},
				},
			},
		},
	}
}
