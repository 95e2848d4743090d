package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"usher.dev/usher/tools/controlplane"
)

const (
	nonRoot = 65532

	// username is that of the ServiceAccount of install.Account. RBAC and the webhooks go by the name
	// alone, so a static token under it serves, and never needs renewing.
	username = "system:serviceaccount:" + namespace + ":usher"

	adminKubeconfig = clusterDir + "/kubeconfig"
	usherKubeconfig = usherDir + "/kubeconfig"
)

// writeCredentials runs as root, since Docker gives it new volumes and directories that are root's.
func writeCredentials(context.Context) error {
	_, noAdmin := os.Stat(adminKubeconfig)
	_, noUsher := os.Stat(usherKubeconfig)
	if noAdmin != nil || noUsher != nil {
		if err := issueCredentials(); err != nil {
			return err
		}
	}
	return errors.Join(giveToNonRoot(clusterDir), giveToNonRoot(usherDir), shareWithHost())
}

func issueCredentials() error {
	kubeconfig, err := controlplane.WriteCredentials(clusterDir, apiServerURL)
	if err != nil {
		return err
	}
	cluster, user := current(&kubeconfig)
	cluster.TLSServerName = "localhost" // the certificate's name
	if err := clientcmd.WriteToFile(kubeconfig, adminKubeconfig); err != nil {
		return err
	}

	user.Token = rand.Text()
	tokenFile := filepath.Join(clusterDir, controlplane.TokenFile)
	tokens, err := os.ReadFile(tokenFile)
	if err != nil {
		return err
	}
	if err := os.WriteFile(tokenFile, fmt.Appendf(tokens, "%s,%s,usher,system:serviceaccounts\n", user.Token, username), 0o600); err != nil {
		return err
	}
	return clientcmd.WriteToFile(kubeconfig, usherKubeconfig)
}

// shareWithHost writes the administrator's kubeconfig and token, for whoever owns the checkout.
func shareWithHost() error {
	kubeconfig, err := clientcmd.LoadFromFile(adminKubeconfig)
	if err != nil {
		return err
	}
	cluster, admin := current(kubeconfig)
	cluster.Server, cluster.TLSServerName = "https://127.0.0.1:"+os.Getenv("KUBERNETES_PORT"), ""
	checkout, err := os.Stat(examplesDir)
	if err != nil {
		return err
	}
	owner := checkout.Sys().(*syscall.Stat_t)
	kubeconfigFile, tokenFile := filepath.Join(hostDir, "kubeconfig"), filepath.Join(hostDir, "token")
	made := []string{kubeconfigFile, tokenFile}
	if entries, err := os.ReadDir(hostDir); err == nil && len(entries) == 0 {
		made = append(made, hostDir) // by Docker, a moment ago
	}
	err = errors.Join(clientcmd.WriteToFile(*kubeconfig, kubeconfigFile), os.WriteFile(tokenFile, []byte(admin.Token+"\n"), 0o600))
	for _, path := range made {
		err = errors.Join(err, os.Lchown(path, int(owner.Uid), int(owner.Gid)))
	}
	return err
}

func current(kubeconfig *clientcmdapi.Config) (*clientcmdapi.Cluster, *clientcmdapi.AuthInfo) {
	names := kubeconfig.Contexts[kubeconfig.CurrentContext]
	return kubeconfig.Clusters[names.Cluster], kubeconfig.AuthInfos[names.AuthInfo]
}

func giveToNonRoot(dir string) error {
	return filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		return errors.Join(err, os.Lchown(path, nonRoot, nonRoot))
	})
}
