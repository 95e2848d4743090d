// Package install prepares a cluster for Usher, and clears up after it.
//
// An Usher outside the cluster needs all of it: the CRDs, a ServiceAccount, the webhooks, the users' roles and the
// registration of Kueue's visibility API. The Helm chart declares most of that, and leaves to Setup what a template
// cannot do well.
//
// Every step can be repeated, also after it was interrupted.
package install

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
)

const (
	// name is that of the field manager, the ServiceAccount, its role and its binding.
	name           = "usher"
	managedByLabel = "app.kubernetes.io/managed-by"

	pollInterval = 50 * time.Millisecond
	pollTimeout  = time.Minute
)

var applyOptions = metav1.ApplyOptions{FieldManager: name, Force: true}

// unthrottled lifts client-go's default of 5 requests a second, which would be most of the time that start-up takes.
func unthrottled(cluster *rest.Config) *rest.Config {
	cluster = rest.CopyConfig(cluster)
	cluster.QPS, cluster.RateLimiter = -1, nil
	return cluster
}

// eventually repeats check until it succeeds. If it never does, the error says why it last failed.
func eventually(ctx context.Context, check func(context.Context) error) error {
	var last error
	err := wait.PollUntilContextTimeout(ctx, pollInterval, pollTimeout, true, func(ctx context.Context) (bool, error) {
		err := check(ctx)
		if last == nil || ctx.Err() == nil {
			last = err
		}
		return err == nil, nil
	})
	if err != nil {
		return fmt.Errorf("%w: %w", err, last)
	}
	return nil
}

// writePrivate replaces a file in one step, so that no reader sees half of it. Only its owner may read it.
func writePrivate(path string, data []byte) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(dir, "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err = errors.Join(err, file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return nil
}
