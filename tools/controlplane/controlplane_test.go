package controlplane_test

import (
	"context"
	"strings"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"usher.dev/usher/tools/controlplane"
)

const namespace = metav1.NamespaceDefault

var oneGPU = corev1.ResourceList{"example.com/gpu": resource.MustParse("1")}

func TestCluster(t *testing.T) {
	cluster, err := controlplane.Start(t.Context(), t.TempDir(), controlplane.Options{
		Controllers: []string{"job"},
		Nodes: []controlplane.Node{
			{Name: "plain"},
			{Name: "gpu", Capacity: oneGPU, Taints: []corev1.Taint{{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}}},
		},
	})
	must(t, err)
	t.Cleanup(cluster.Stop)
	jobs, pods := cluster.Client().BatchV1().Jobs(namespace), cluster.Client().CoreV1().Pods(namespace)
	awaitReadyPod := func(t *testing.T, name string) {
		await(t, "a ready pod", func(ctx context.Context) (bool, error) {
			job, err := jobs.Get(ctx, name, metav1.GetOptions{})
			return job.Status.Ready != nil && *job.Status.Ready == 1, err
		})
	}

	t.Run("a Job runs on the node that suits it, and completes", func(t *testing.T) {
		job := newJob("brief")
		job.Spec.Template.Annotations = map[string]string{controlplane.RunFor: "500ms"}
		job.Spec.Template.Spec.Containers[0].Resources.Limits = oneGPU
		job.Spec.Template.Spec.Tolerations = []corev1.Toleration{{Key: "gpu", Operator: corev1.TolerationOpExists}}
		_, err := jobs.Create(t.Context(), job, metav1.CreateOptions{})
		must(t, err)
		await(t, "the Job to complete", func(ctx context.Context) (bool, error) {
			job, err := jobs.Get(ctx, "brief", metav1.GetOptions{})
			return job.Status.CompletionTime != nil, err
		})
		list, err := pods.List(t.Context(), metav1.ListOptions{LabelSelector: "job-name=brief"})
		must(t, err)
		if len(list.Items) != 1 || list.Items[0].Spec.NodeName != "gpu" {
			t.Errorf("want one pod, on node gpu; got %v", list.Items)
		}
	})

	t.Run("a pod with no duration runs until its Job is deleted", func(t *testing.T) {
		_, err := jobs.Create(t.Context(), newJob("endless"), metav1.CreateOptions{})
		must(t, err)
		awaitReadyPod(t, "endless")
		must(t, jobs.Delete(t.Context(), "endless", metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}))
		await(t, "the pod to go", func(ctx context.Context) (bool, error) {
			list, err := pods.List(ctx, metav1.ListOptions{LabelSelector: "job-name=endless"})
			return len(list.Items) == 0, err
		})
	})

	t.Run("a ServiceAccount is known by its token and bound by RBAC", func(t *testing.T) {
		accounts := cluster.Client().CoreV1().ServiceAccounts(namespace)
		_, err := accounts.Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "robot"}}, metav1.CreateOptions{})
		must(t, err)
		token, err := accounts.CreateToken(t.Context(), "robot", &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
		must(t, err)
		config := cluster.Config()
		config.BearerToken = token.Status.Token
		_, err = kubernetes.NewForConfigOrDie(config).CoreV1().Pods(namespace).List(t.Context(), metav1.ListOptions{})
		if !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), "system:serviceaccount:default:robot") {
			t.Errorf("got %v, want the robot forbidden by name", err)
		}
	})

	t.Run("the API server comes back with its objects and controllers", func(t *testing.T) {
		cluster.KillAPIServer()
		_, err := jobs.Get(t.Context(), "brief", metav1.GetOptions{})
		wantError(t, err, "127.0.0.1")
		must(t, cluster.RestartAPIServer(t.Context()))
		_, err = jobs.Get(t.Context(), "brief", metav1.GetOptions{})
		must(t, err)
		_, err = jobs.Create(t.Context(), newJob("later"), metav1.CreateOptions{})
		must(t, err)
		awaitReadyPod(t, "later")
		select {
		case <-cluster.Done():
			t.Errorf("the cluster counts as ended: %v", cluster.Err())
		default:
		}
	})

	cluster.Stop()
	<-cluster.Done()
	must(t, cluster.Err())
}

func TestAProgramThatFailsIsQuoted(t *testing.T) {
	_, err := controlplane.Start(t.Context(), t.TempDir(), controlplane.Options{Controllers: []string{"no-such-controller"}})
	wantError(t, err, "kube-controller-manager exited", "no-such-controller")
}

func TestEveryMissingProgramIsNamed(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	_, err := controlplane.Start(t.Context(), t.TempDir(), controlplane.Options{})
	wantError(t, err, "etcd is not on PATH", "kube-apiserver is not on PATH", "conda-forge kubernetes-server")
}

func newJob(name string) *batchv1.Job {
	return &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: batchv1.JobSpec{Template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{
			RestartPolicy: corev1.RestartPolicyNever,
			Containers:    []corev1.Container{{Name: "main", Image: "busybox"}},
		}}},
	}
}

func await(t *testing.T, what string, condition wait.ConditionWithContextFunc) {
	t.Helper()
	if err := wait.PollUntilContextTimeout(t.Context(), 50*time.Millisecond, time.Minute, true, condition); err != nil {
		t.Fatalf("waiting for %s: %v", what, err)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got %v, want an error with %q", err, part)
		}
	}
}
