package controlplane

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"usher.dev/usher/libs/process"
)

func (c *ControlPlane) startAPI(ctx context.Context, durable bool) error {
	apiPort, err := process.FreePort()
	if err != nil {
		return err
	}
	if err := c.connect(loopbackURL(apiPort)); err != nil {
		return err
	}
	if err := c.startEtcd(durable); err != nil {
		return err
	}
	args := []string{
		"--etcd-servers=" + etcdURL,
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", fmt.Sprint("--secure-port=", apiPort),
		"--tls-cert-file=serving.crt", "--tls-private-key-file=serving.key",
		// Endpoints may not be on loopback, but a Service's address may, which keeps its traffic here.
		// The port makes the range this cluster's own.
		"--endpoint-reconciler-type=none", fmt.Sprintf("--service-cluster-ip-range=127.%d.%d.0/24", apiPort>>8, apiPort&255),
		"--token-auth-file=" + TokenFile, "--client-ca-file=clients.crt", "--authorization-mode=RBAC",
		"--service-account-issuer=https://localhost",
		"--service-account-key-file=accounts.key", "--service-account-signing-key-file=accounts.key",
		// These wait on controllers that do not run: for default ServiceAccounts, and for untainted nodes.
		"--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
		// Streamed lists need a newer etcd than conda-forge has. Left on, they break every watch that
		// names no resourceVersion, such as kwok's.
		"--feature-gates=WatchList=false",
		// What an aggregated API server needs to trust this one.
		"--proxy-client-cert-file=front-proxy.crt", "--proxy-client-key-file=front-proxy.key",
		"--requestheader-client-ca-file=front-proxy.crt", "--requestheader-allowed-names=front-proxy",
		"--requestheader-username-headers=X-Remote-User", "--requestheader-group-headers=X-Remote-Group",
		"--requestheader-extra-headers-prefix=X-Remote-Extra-",
	}
	return c.startAPIServer(ctx, args)
}

func (c *ControlPlane) startAPIServer(ctx context.Context, args []string) error {
	api, err := c.run("kube-apiserver", args...)
	if err != nil {
		return err
	}
	return c.await(ctx, api, func(ctx context.Context) error {
		if err := c.client.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error(); err != nil {
			return err
		}
		// It is made in the background, and readiness does not wait for it.
		_, err := c.client.CoreV1().Namespaces().Get(ctx, metav1.NamespaceDefault, metav1.GetOptions{})
		return err
	})
}

// connect writes the cluster's credentials and makes a client from them.
func (c *ControlPlane) connect(server string) error {
	kubeconfig, err := WriteCredentials(c.dir, server)
	if err != nil {
		return err
	}
	c.Kubeconfig = filepath.Join(c.dir, "kubeconfig")
	if err := clientcmd.WriteToFile(kubeconfig, c.Kubeconfig); err != nil {
		return err
	}
	if c.config, err = clientcmd.NewDefaultClientConfig(kubeconfig, nil).ClientConfig(); err != nil {
		return err
	}
	c.config.QPS = -1
	c.client, err = kubernetes.NewForConfig(c.config)
	return err
}

func (c *ControlPlane) startControllers(ctx context.Context, extra []string) error {
	controllers := slices.Concat([]string{"garbagecollector", "namespace", "clusterrole-aggregation"}, extra)
	manager, err := c.run("kube-controller-manager", "--kubeconfig=kubeconfig", "--secure-port=0", "--leader-elect=false",
		"--kube-api-qps=200", "--kube-api-burst=400", "--controllers="+strings.Join(controllers, ","))
	if err != nil {
		return err
	}
	// It serves no port to ask, so watch for its first piece of work.
	return c.await(ctx, manager, func(ctx context.Context) error {
		role, err := c.client.RbacV1().ClusterRoles().Get(ctx, "admin", metav1.GetOptions{})
		if err == nil && len(role.Rules) == 0 {
			return errors.New("ClusterRoles have not been aggregated")
		}
		return err
	})
}

func loopbackURL(port int) string { return fmt.Sprint("https://127.0.0.1:", port) }
