package main

import (
	"context"
	"fmt"
	"path/filepath"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"usher.dev/usher/libs/config"
	"usher.dev/usher/libs/install"
	"usher.dev/usher/libs/kube"
	"usher.dev/usher/services/ingest/webhook"
	"usher.dev/usher/tools/teams"
)

func connect() (*rest.Config, kubernetes.Interface, error) {
	admin, err := kube.LoadConfig(adminKubeconfig)
	if err != nil {
		return nil, nil, err
	}
	admin.QPS = -1
	client, err := kubernetes.NewForConfig(admin)
	return admin, client, err
}

// installUsher does what must come before the services start, much as `usher dev` does.
func installUsher(ctx context.Context) error {
	admin, client, err := connect()
	if err != nil {
		return err
	}
	kueue, _, err := config.Load(filepath.Join(examplesDir, "config.yaml")) // the services show its warnings
	if err != nil {
		return err
	}
	for _, node := range teams.Nodes() {
		if _, err := client.CoreV1().Nodes().Create(ctx, node.Object(), metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
			return fmt.Errorf("create node %q: %w", node.Name, err)
		}
	}
	if _, _, err := kueueAPI(admin); err != nil {
		return err
	}
	caBundle, err := install.Certificate(filepath.Join(usherDir, "webhook"), []string{ingestHost})
	if err != nil {
		return err
	}
	if err := install.CRDs(ctx, admin, install.Converter{URL: "https://" + ingestHost + ":9444", CABundle: caBundle}); err != nil {
		return err
	}
	if err := install.ArmadaCRD(ctx, admin); err != nil {
		return err
	}
	if _, err := install.Account(ctx, admin, namespace, kueue); err != nil {
		return err
	}
	if err := install.ViewerRoles(ctx, admin); err != nil {
		return err
	}
	mutating, validating := webhook.Configurations(webhook.Registration{
		URL: "https://" + ingestHost + ":9443", CABundle: caBundle, Namespace: namespace, Username: username, Settings: kueue,
	})
	return install.Webhooks(ctx, admin, mutating, validating)
}

// kueueAPI returns the registration of Kueue's visibility API, and makes sure of its certificate.
func kueueAPI(admin *rest.Config) (api *install.KueueAPI, caBundle []byte, err error) {
	if api, err = install.NewKueueAPI(admin, namespace); err != nil {
		return nil, nil, err
	}
	caBundle, err = install.Certificate(filepath.Join(usherDir, "kueue-api"), []string{api.ServerName()})
	return api, caBundle, err
}
