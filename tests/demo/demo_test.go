package demo_test

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"usher.dev/usher/libs/process"
	"usher.dev/usher/tests/rig"
)

func TestEveryTeamCompletesJobsAndCtrlCLeavesNothing(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "it's here") // The printed commands must quote it.
	demo := start(t, dir)
	awaitLine(demo, "Ctrl-C stops everything")

	_, err := rig.Get(t, regexp.MustCompile(`http://\S+`).FindString(demo.Log()))
	must(t, err)
	for _, pattern := range []string{`.* create -f .*`, `.* pending --server .*`} {
		command := regexp.MustCompile(pattern).FindString(demo.Log())
		if out, err := exec.CommandContext(t.Context(), "sh", "-c", "cd / && "+command).CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", command, err, out)
		}
	}

	config, err := clientcmd.BuildConfigFromFlags("", filepath.Join(dir, "cluster", "kubeconfig"))
	must(t, err)
	jobs := kubernetes.NewForConfigOrDie(config).BatchV1().Jobs(metav1.NamespaceAll)
	awaited := []string{"team-a/train-", "team-b/train-", "team-c/train-", "team-c/hello-"}
	demo.Eventually("a Job of each kind to complete", func() error {
		list, err := jobs.List(t.Context(), metav1.ListOptions{})
		if err != nil {
			return err
		}
		for _, job := range list.Items {
			if job.Status.CompletionTime != nil && admitted(job) {
				awaited = slices.DeleteFunc(awaited, func(kind string) bool { return kind == job.Namespace+"/"+job.GenerateName })
			}
		}
		if len(awaited) > 0 {
			return fmt.Errorf("none of %v has", awaited)
		}
		return nil
	})

	second := start(t, dir)
	<-second.Done()
	wantLog(t, second, "another demo is running")

	family := descendants(t, demo.PID())
	for _, program := range []string{"etcd", "kube-apiserver", "kwok", "usher", "postgres"} {
		family.find(t, program)
	}
	must(t, demo.Stop())
	if left := family.alive(t); len(left) > 0 {
		t.Errorf("still running: %v", left)
	}
}

func TestASignalDuringStartUpLeavesNothing(t *testing.T) {
	for program, signal := range map[string]syscall.Signal{"kube-apiserver": syscall.SIGHUP, "usher": syscall.SIGTERM} {
		t.Run(program, func(t *testing.T) {
			demo := start(t, t.TempDir())
			var family processes
			demo.Eventually(program+" to be started", func() error {
				if family = descendants(t, demo.PID()); family.index(program) < 0 {
					return errors.New("not yet")
				}
				return nil
			})
			must(t, demo.Signal(signal))
			<-demo.Done()
			wantLog(t, demo, "Stopped.")
			family.awaitEnd(t)
		})
	}
}

func TestTheDeathOfAChildEndsTheRest(t *testing.T) {
	for _, program := range []string{"etcd", "usher"} {
		t.Run(program, func(t *testing.T) {
			demo := start(t, t.TempDir())
			awaitLine(demo, "Ctrl-C stops everything")
			family := descendants(t, demo.PID())
			must(t, syscall.Kill(family.find(t, program).pid, syscall.SIGKILL))
			<-demo.Done()
			wantLog(t, demo, program+" exited")
			family.awaitEnd(t)
		})
	}
}

// admitted reports whether a Job was given a flavor, which only Usher does.
func admitted(job batchv1.Job) bool {
	return job.Spec.Template.Spec.NodeSelector["example.com/pool"] != ""
}

func start(t *testing.T, dir string) *rig.Child {
	t.Helper()
	return rig.Start(t, process.Command{
		Path: rig.Build(t, "./tools/demo"), Args: []string{"--usher", rig.Usher(t), "--dir", dir},
		Dir: rig.Root(t), StopSignal: syscall.SIGINT, Grace: rig.Patience,
	})
}

func awaitLine(demo *rig.Child, text string) {
	demo.Eventually(text, func() error {
		if !strings.Contains(demo.Log(), text) {
			return errors.New("it has not been printed")
		}
		return nil
	})
}

func wantLog(t *testing.T, demo *rig.Child, text string) {
	t.Helper()
	if !strings.Contains(demo.Log(), text) {
		t.Errorf("the demo did not print %q", text)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
