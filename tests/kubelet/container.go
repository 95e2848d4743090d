package kubelet

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"usher.dev/usher/libs/install"
	"usher.dev/usher/libs/process"
	"usher.dev/usher/tests/rig"
	"usher.dev/usher/tools/controlplane"
)

func (p *pod) startContainer(ctx context.Context, container corev1.Container) error {
	variables, err := p.variablesOf(container)
	if err != nil {
		return err
	}
	command := process.Command{Env: []string{}, Log: filepath.Join(p.dir, container.Name+".log")}
	switch image, _, _ := strings.Cut(container.Image, ":"); image {
	case "usher":
		command.Path = rig.Usher(p.kubelet.t)
		command.Env = append(command.Env, fmt.Sprint("USHER_CONVERSION_PORT=", unprivileged(install.ConversionPort)))
	case "nats":
		command.Args = []string{"--addr=127.0.0.1"}
		command.Path, err = controlplane.GoTool(ctx, "nats-server")
	case "postgres":
		p.ports[container.Ports[0].Name], err = p.kubelet.startPostgres(ctx, variables)
		return err
	default:
		err = fmt.Errorf("no program stands for image %s", container.Image)
	}
	if err != nil {
		return err
	}
	translate, err := p.translation(container)
	if err != nil {
		return err
	}
	for _, arg := range container.Args {
		command.Args = append(command.Args, translate(arg))
	}
	if err := os.MkdirAll(p.dir, 0o700); err != nil {
		return err
	}
	if *p.Spec.AutomountServiceAccountToken {
		if variables["USHER_KUBECONFIG"], err = p.writeKubeconfig(ctx, container.Name); err != nil {
			return err
		}
	}
	for name, value := range variables {
		command.Env = append(command.Env, name+"="+translate(value))
	}
	child, err := process.Start(command)
	if err != nil {
		return err
	}
	p.processes = append(p.processes, child)
	p.kubelet.mu.Lock()
	defer p.kubelet.mu.Unlock()
	p.kubelet.logs[p.Name+"/"+container.Name] = command.Log
	return nil
}

var serviceAddress = regexp.MustCompile(`([a-z-]+)\.[a-z-]+\.svc:(\d+)`)

// translation returns what turns an argument or a value for the container into one for this machine.
func (p *pod) translation(container corev1.Container) (func(string) string, error) {
	ends := map[string]string{}
	for _, port := range container.Ports {
		free, err := process.FreePort()
		if err != nil {
			return nil, err
		}
		p.ports[port.Name] = free
		ends[fmt.Sprint(":", port.ContainerPort)], ends[fmt.Sprint(port.ContainerPort)] = fmt.Sprint("127.0.0.1:", free), fmt.Sprint(free)
	}
	return func(text string) string {
		flag, value := "", text
		if strings.HasPrefix(text, "--") {
			at := strings.Index(text, "=") + 1
			flag, value = text[:at], text[at:]
		}
		if end, found := ends[value]; found {
			return flag + end
		}
		for _, mount := range container.VolumeMounts {
			if rest, found := strings.CutPrefix(value+"/", mount.MountPath+"/"); found {
				return flag + filepath.Join(p.dirOf(mount.Name), rest)
			}
		}
		return serviceAddress.ReplaceAllStringFunc(text, func(address string) string {
			parts := serviceAddress.FindStringSubmatch(address)
			port, _ := strconv.Atoi(parts[2])
			return p.kubelet.Address(parts[1], port)
		})
	}, nil
}

// writeKubeconfig asks for a token that ends with the pod, as a kubelet does.
func (p *pod) writeKubeconfig(ctx context.Context, container string) (string, error) {
	cluster := p.kubelet.cluster
	token, err := cluster.Client().CoreV1().ServiceAccounts(p.Namespace).CreateToken(ctx, p.Spec.ServiceAccountName, &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{BoundObjectRef: &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: p.Name, UID: p.UID}},
	}, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	path := filepath.Join(p.dir, container+".kubeconfig")
	return path, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"": {Server: cluster.Config().Host, CertificateAuthorityData: cluster.Config().CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"": {Token: token.Status.Token}},
		Contexts:       map[string]*clientcmdapi.Context{"pod": {}},
		CurrentContext: "pod",
	}, path)
}

// startPostgres does what the image does with its variables, once, and returns the port.
func (k *Kubelet) startPostgres(ctx context.Context, variables map[string]string) (int, error) {
	if port := k.postgresPort.Load(); port != 0 {
		return int(port), nil
	}
	conn, err := pgx.Connect(ctx, rig.Postgres(k.t))
	if err != nil {
		return 0, err
	}
	defer conn.Close(ctx)
	user := variables["POSTGRES_USER"]
	statements := []string{
		"CREATE ROLE " + user, "CREATE DATABASE " + variables["POSTGRES_DB"],
		fmt.Sprintf("ALTER ROLE %s SUPERUSER LOGIN PASSWORD '%s'", user, variables["POSTGRES_PASSWORD"]),
	}
	if user == conn.Config().User {
		statements = statements[1:]
	}
	for _, statement := range statements {
		if _, err := conn.Exec(ctx, statement); err != nil {
			return 0, err
		}
	}
	k.postgresPort.Store(int32(conn.Config().Port))
	return int(conn.Config().Port), nil
}
