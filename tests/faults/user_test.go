package faults

import (
	"context"
	"errors"
	"fmt"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"usher.dev/usher/libs/kube"
)

// user makes requests as a patient client does: it repeats each until it has taken effect, and so
// fails only when its context ends.
type user struct {
	client *kube.Client
}

func persist(ctx context.Context, request func() error) error {
	for {
		err := request()
		if err == nil || ctx.Err() != nil {
			return err
		}
		pause(ctx, 200*time.Millisecond)
	}
}

// submit creates a Job whose name is free.
func (u user) submit(ctx context.Context, manifest *batchv1.Job) (job *batchv1.Job, err error) {
	jobs := u.client.BatchV1().Jobs(manifest.Namespace)
	err = persist(ctx, func() (err error) {
		if job, err = jobs.Create(ctx, manifest, metav1.CreateOptions{}); apierrors.IsAlreadyExists(err) {
			job, err = jobs.Get(ctx, manifest.Name, metav1.GetOptions{}) // the answer to an earlier try was lost
		}
		return err
	})
	return job, err
}

// remove deletes a Job as kubectl does, leaving its pods to the garbage collector.
func (u user) remove(ctx context.Context, job *batchv1.Job) error {
	return persist(ctx, func() error {
		if err := u.delete(ctx, job, nil); !apierrors.IsNotFound(err) {
			return err
		}
		return nil
	})
}

// withdraw deletes a Job unless it has changed, and says whether it did.
func (u user) withdraw(ctx context.Context, job *batchv1.Job) (gone bool, err error) {
	err = persist(ctx, func() error {
		err := u.delete(ctx, job, &metav1.Preconditions{ResourceVersion: &job.ResourceVersion})
		if gone = err == nil || apierrors.IsNotFound(err); gone || apierrors.IsConflict(err) {
			return nil
		}
		return err
	})
	return gone, err
}

func (u user) delete(ctx context.Context, job *batchv1.Job, only *metav1.Preconditions) error {
	options := metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground), Preconditions: only}
	return u.client.BatchV1().Jobs(job.Namespace).Delete(ctx, job.Name, options)
}

// ask notes on a Job that its owner has made that many requests, and then makes the last: the odd
// ones deactivate its Workload, and the even ones activate it.
func (u user) ask(ctx context.Context, job *batchv1.Job, requests int) error {
	note := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: "%d"}}}`, askedAnnotation, requests)
	edit := fmt.Appendf(nil, `{"spec": {"active": %t}}`, requests%2 == 0)
	return persist(ctx, func() error {
		if _, err := u.client.BatchV1().Jobs(job.Namespace).Patch(ctx, job.Name, types.MergePatchType, note, metav1.PatchOptions{}); err != nil {
			return err
		}
		workloads := u.client.Workloads(job.Namespace)
		list, err := workloads.List(ctx, metav1.ListOptions{LabelSelector: jobUIDLabel + "=" + string(job.UID)})
		if err != nil || len(list.Items) == 0 {
			return errors.Join(errors.New("found no Workload"), err)
		}
		_, err = workloads.Patch(ctx, list.Items[0].Name, types.MergePatchType, edit, metav1.PatchOptions{})
		return err
	})
}
