package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"usher.dev/usher/libs/install"
	"usher.dev/usher/tools/teams"
)

const patience = 2 * time.Minute

const welcome = `
Usher is running. The dashboard is at http://127.0.0.1:%[1]s, and takes the token in %[2]s/token.

Submit a Job, and watch it pass team-a's backlog, run and finish:

  kubectl --kubeconfig %[2]s/kubeconfig create -f examples/job.yaml
  kubectl --kubeconfig %[2]s/kubeconfig get jobs -n team-c --watch

`

// openQueues does what must wait until the services answer.
func openQueues(ctx context.Context) error {
	admin, _, err := connect()
	if err != nil {
		return err
	}
	err = await(ctx, "the API server to reach ingest", func(ctx context.Context) error {
		return errors.Join(install.ProbeWebhooks(ctx, admin), install.ProbeConversion(ctx, admin))
	})
	if err != nil {
		return err
	}
	if err := registerKueueAPI(ctx, admin); err != nil {
		return err
	}
	if err := createMissing(ctx, admin, filepath.Join(examplesDir, "queues.yaml")); err != nil {
		return err
	}
	fmt.Printf(welcome, os.Getenv("DASHBOARD_PORT"), os.Getenv("CREDENTIALS_DIR"))
	return nil
}

func registerKueueAPI(ctx context.Context, admin *rest.Config) error {
	api, caBundle, err := kueueAPI(admin)
	if err != nil || api.Probe(ctx) == nil {
		return err
	}
	// Left from before a restart, it would keep the API server backing off from its failures.
	if err := api.Remove(ctx); err != nil {
		return err
	}
	if err := api.Register(ctx, visibilityHost, 8082, caBundle); err != nil {
		return err
	}
	return await(ctx, "the API server to reach visibility", api.Probe)
}

// createMissing leaves alone the objects that exist, which the user may have edited.
func createMissing(ctx context.Context, admin *rest.Config, path string) error {
	client, err := dynamic.NewForConfig(admin)
	if err != nil {
		return err
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	for decoder := yaml.NewYAMLToJSONDecoder(file); ; {
		var object unstructured.Unstructured
		if err := decoder.Decode(&object.Object); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		} else if object.Object == nil {
			continue
		}
		resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
		_, err := client.Resource(resource).Namespace(object.GetNamespace()).Create(ctx, &object, metav1.CreateOptions{})
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return fmt.Errorf("%s: create %s %q: %w", path, object.GetKind(), object.GetName(), err)
		}
	}
}

func await(ctx context.Context, what string, check func(context.Context) error) error {
	var cause error
	err := wait.PollUntilContextTimeout(ctx, 250*time.Millisecond, patience, true, func(ctx context.Context) (bool, error) {
		err := check(ctx)
		if ctx.Err() == nil {
			cause = err
		}
		return err == nil, nil
	})
	if err != nil {
		return fmt.Errorf("gave up waiting for %s: %w", what, cmp.Or(cause, err))
	}
	return nil
}

func submitJobs(ctx context.Context) error {
	_, client, err := connect()
	if err != nil {
		return err
	}
	_ = teams.New(client).KeepWorking(ctx) // it only says why ctx ended
	return nil
}
