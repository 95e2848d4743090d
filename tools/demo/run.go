package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"usher.dev/usher/libs/process"
	"usher.dev/usher/tools/controlplane"
	"usher.dev/usher/tools/teams"
)

// run returns when ctx ends or something fails, having stopped all that it started.
func run(ctx context.Context, usherPath, dir string) error {
	kubectl, err := process.Find("kubectl", "kubernetes-client")
	if err != nil {
		return err
	}
	examples, err := filepath.Abs("examples")
	if err != nil {
		return err
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return err
	}
	lock, err := startAfresh(dir)
	if err != nil {
		return err
	}
	defer lock.Close()

	fmt.Println("[1/4] Starting a Kubernetes control plane with simulated nodes")
	cluster, err := controlplane.Start(ctx, filepath.Join(dir, "cluster"), controlplane.Options{
		Controllers: []string{"job", "ttl-after-finished", "deployment", "replicaset", "statefulset"}, Nodes: teams.Nodes(),
	})
	if err != nil {
		return err
	}
	defer cluster.Stop()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	go func() { <-cluster.Done(); fail(cluster.Err()) }()

	fmt.Println("[2/4] Starting Usher, with its NATS and Postgres")
	usher, err := startUsher(usherPath, filepath.Join(dir, "usher"), cluster.Kubeconfig, filepath.Join(examples, "config.yaml"))
	if err != nil {
		return err
	}
	defer usher.stop()
	if err := usher.awaitReady(ctx); err != nil {
		return err
	}
	go func() { <-usher.Done(); fail(usher.Err()) }()

	fmt.Println("[3/4] Creating the queues of examples/queues.yaml")
	err = process.Run(ctx, process.Command{
		Path: kubectl, Log: filepath.Join(dir, "cluster", "kubectl.log"),
		Args: []string{
			"--kubeconfig", cluster.Kubeconfig, "--cache-dir", filepath.Join(dir, "cluster", "kubectl"),
			"create", "--filename", filepath.Join(examples, "queues.yaml"),
		},
	})
	if err != nil {
		return err
	}

	fmt.Println("[4/4] Submitting Jobs for three teams, of which team-a is greedy")
	three := teams.New(cluster.Client())
	if err := three.Work(ctx); err != nil {
		return err
	}
	fmt.Print(welcome(usher, kubectl, cluster.Kubeconfig, filepath.Join(examples, "job.yaml")))
	return three.KeepWorking(ctx)
}

// startAfresh deletes what the last run left in dir, unless that run is still going. The directory
// is this run's until the returned file is closed.
func startAfresh(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	lock, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	err = syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		err = fmt.Errorf("another demo is running in %s; stop it first", dir)
	}
	for _, name := range []string{"cluster", "usher", "usher.log"} {
		if err == nil {
			err = os.RemoveAll(filepath.Join(dir, name))
		}
	}
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return lock, nil
}
