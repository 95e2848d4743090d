package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"usher.dev/usher/libs/config"
	"usher.dev/usher/libs/process"
	"usher.dev/usher/libs/serverdir"
)

// What a data directory holds. The devFile is written first, and marks the rest as ours.
const (
	devFileName    = "dev.json"
	envName        = "env"
	kubeconfigName = "kubeconfig"
	natsName       = "nats"
	postgresName   = "postgres"
	webhookName    = "webhook"
	kueueAPIName   = "kueue-api"
)

// dataDir is the directory of one `usher dev`, which has it to itself until Close.
type dataDir struct {
	*serverdir.Dir
	ports ports
}

// ports are kept from one start to the next while they stay free, so that services
// that were run by hand find their way back.
type ports struct {
	NATS       int `json:"nats"`
	Postgres   int `json:"postgres"`
	Webhook    int `json:"webhook"`
	Conversion int `json:"conversion"`
}

// devFile is the content of dev.json.
type devFile struct {
	// Cluster is the UID of kube-system, which lasts as long as the cluster does.
	Cluster string `json:"cluster"`
	Ports   ports  `json:"ports"`
}

func exists(dir, name string) bool {
	_, err := os.Lstat(filepath.Join(dir, name))
	return err == nil
}

// checkDataDir refuses a directory in which `usher dev` would replace someone's files.
func checkDataDir(path string) error {
	for _, name := range []string{envName, kubeconfigName, kubeconfigName + ".token", natsName, postgresName, webhookName, kueueAPIName} {
		if exists(path, name) && !exists(path, devFileName) {
			return fmt.Errorf("--data-dir: usher dev would overwrite %s, which it did not make; name a new or empty directory", filepath.Join(path, name))
		}
	}
	return nil
}

// isAccountKubeconfig reports whether path is the one that some `usher dev` writes at each start.
func isAccountKubeconfig(path string) bool {
	path, err := filepath.EvalSymlinks(path)
	return err == nil && filepath.Base(path) == kubeconfigName && exists(filepath.Dir(path), devFileName)
}

// openDataDir is told whether this process is to serve the webhooks. If not, their ports may
// well be taken, by an ingest that was started by hand.
func openDataDir(ctx context.Context, path string, admin *rest.Config, servesWebhooks bool) (*dataDir, error) {
	cluster, err := identify(ctx, admin)
	if err != nil {
		return nil, err
	}
	dir, err := serverdir.Open(ctx, path)
	if err != nil {
		return nil, fmt.Errorf("--data-dir: %w", err)
	}
	d := &dataDir{Dir: dir}
	if err := d.resume(ctx, cluster, servesWebhooks); err != nil {
		dir.Close()
		return nil, fmt.Errorf("--data-dir %s: %w", path, err)
	}
	return d, nil
}

func identify(ctx context.Context, admin *rest.Config) (string, error) {
	client, err := kubernetes.NewForConfig(admin)
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	system, err := client.CoreV1().Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
	if err != nil {
		return "", fmt.Errorf("reach the cluster at %s: %w", admin.Host, err)
	}
	return string(system.UID), nil
}

func (d *dataDir) resume(ctx context.Context, cluster string, servesWebhooks bool) error {
	file := devFile{Cluster: cluster}
	data, err := os.ReadFile(filepath.Join(d.Path, devFileName))
	if err == nil {
		err = json.Unmarshal(data, &file)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("read %s: %w", devFileName, err)
	}
	// Versions mean nothing across clusters, so the old log would hide the new objects.
	if file.Cluster != cluster {
		return errors.New("it holds the log of another cluster; use a new directory for this one")
	}
	for _, port := range []*int{&file.Ports.NATS, &file.Ports.Postgres, &file.Ports.Webhook, &file.Ports.Conversion} {
		ours := servesWebhooks || port == &file.Ports.NATS || port == &file.Ports.Postgres
		if *port == 0 || ours && !isFree(ctx, *port) {
			if *port, err = process.FreePort(); err != nil {
				return err
			}
		}
	}
	d.ports = file.Ports
	if data, err = json.Marshal(file); err != nil {
		return err
	}
	return d.write(devFileName, data)
}

func isFree(ctx context.Context, port int) bool {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(port)))
	return err == nil && listener.Close() == nil
}

// writeEnv writes the shell file that sets each flag's variable.
func (d *dataDir) writeEnv(flags map[string]string) error {
	var text strings.Builder
	text.WriteString("# Written by `usher dev` at each start. It holds passwords. Use it with:  . ./env\n")
	for _, flag := range slices.Sorted(maps.Keys(flags)) {
		fmt.Fprintf(&text, "export %s='%s'\n", config.EnvName(flag), strings.ReplaceAll(flags[flag], "'", `'\''`))
	}
	return d.write(envName, []byte(text.String()))
}

// write replaces a file in one step, so that a kill leaves the old one or the new.
func (d *dataDir) write(name string, data []byte) error {
	path := filepath.Join(d.Path, name)
	if err := os.WriteFile(path+".new", data, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}
