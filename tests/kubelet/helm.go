package kubelet

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"usher.dev/usher/libs/process"
	"usher.dev/usher/tests/rig"
)

// Helm runs a helm command with those values, if any, and returns what it printed. CHART stands for Usher's.
func Helm(t testing.TB, values string, args ...string) (string, error) {
	t.Helper()
	program, err := process.Find("helm", "kubernetes-helm")
	if err != nil {
		t.Fatal(err)
	}
	command := exec.CommandContext(t.Context(), program)
	for _, arg := range args {
		command.Args = append(command.Args, strings.Replace(arg, "CHART", filepath.Join(rig.Root(t), "deploy/helm/usher"), 1))
	}
	if values != "" {
		command.Args, command.Stdin = append(command.Args, "--values=-"), strings.NewReader(values)
	}
	var complaints strings.Builder
	// It gets none of the developer's settings, and no cluster but one that is named.
	command.Env, command.Stderr = []string{"HOME=" + t.TempDir(), "KUBECONFIG=" + os.DevNull}, &complaints
	output, err := command.Output()
	if err != nil {
		err = fmt.Errorf("helm %s: %w: %s", strings.Join(args, " "), err, &complaints)
	}
	return string(output), err
}

// Install installs or upgrades Usher's chart and waits until it is ready.
func (k *Kubelet) Install(values string) {
	k.t.Helper()
	k.helm(values, "upgrade", "--install", "usher", "CHART", "--wait", "--wait-for-jobs", "--set-string=pods.nodeSelector."+strings.ReplaceAll(Label, ".", `\.`)+"=true")
}

// Uninstall returns once the chart's hook has run.
func (k *Kubelet) Uninstall() {
	k.t.Helper()
	k.helm("", "uninstall", "usher")
}

func (k *Kubelet) helm(values string, args ...string) {
	k.t.Helper()
	args = append(args, "--kubeconfig="+k.cluster.Kubeconfig, "--namespace="+k.namespace, "--timeout="+rig.Patience.String())
	if _, err := Helm(k.t, values, args...); err != nil {
		k.t.Fatal(err)
	}
}

func (k *Kubelet) createNamespace() {
	k.t.Helper()
	if _, err := k.cluster.Client().CoreV1().Namespaces().Create(k.t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name: k.namespace, Labels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"},
	}}, metav1.CreateOptions{}); err != nil {
		k.t.Fatal(err)
	}
}
