package visibility

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"usher.dev/usher/libs/expect"
	"usher.dev/usher/libs/process"
	"usher.dev/usher/tests/rig"
)

const apiServices = "/apis/apiregistration.k8s.io/v1/apiservices"

// registered gives each version of Kueue's API as "VERSION SERVICE AVAILABLE".
func (w *world) registered(t *testing.T) string {
	body, err := w.Client().Discovery().RESTClient().Get().AbsPath(apiServices).DoRaw(t.Context())
	check(t, err)
	var list struct {
		Items []struct {
			Spec struct {
				Group, Version string
				Service        struct{ Name string }
			}
			Status struct{ Conditions []metav1.Condition }
		}
	}
	check(t, json.Unmarshal(body, &list))
	var found []string
	for _, item := range list.Items {
		if item.Spec.Group == "visibility.kueue.x-k8s.io" {
			found = append(found, fmt.Sprint(item.Spec.Version, " ", item.Spec.Service.Name, " ", meta.IsStatusConditionTrue(item.Status.Conditions, "Available")))
		}
	}
	return strings.Join(found, ", ")
}

func (w *world) testRegistration(t *testing.T) {
	const ushers = "v1beta1 usher-visibility true, v1beta2 usher-visibility true"
	check(t, expect.Is(w.registered(t), ushers))
	w.dev.Kill()
	check(t, expect.Says(w.registered(t), "v1beta1 usher-visibility", "v1beta2 usher-visibility"))

	// This start is also the one on more than loopback, where even usher dev asks for tokens.
	address := rig.Address(t)
	wide := rig.Start(t, process.Command{Path: rig.Usher(t), Args: []string{
		"dev", "--kubeconfig", w.Kubeconfig, "--data-dir", w.dev.DataDir, "--listen", strings.TrimPrefix(address, "127.0.0.1"),
	}})
	wide.AwaitReady(address)
	check(t, errors.Join(expect.Is(w.registered(t), ushers), expect.Is(w.throughCluster(t, "admin", "v1beta2"+commonsLine).status, http.StatusOK)))
	_, err := rig.Get(t, "http://"+address+"/api/v1/system")
	check(t, expect.Says(fmt.Sprint(err), "401"))
	_, err = rig.GetAs(t, w.tokens["kiwi"], "http://"+address+"/api/v1/system")
	check(t, errors.Join(err, expect.Says(wide.Log(), "tokens will cross the network unencrypted"), expect.Says(fmt.Sprint(w.dev.Env()), "USHER_SERVER=http://"+address)))

	// Someone installs Kueue meanwhile, which gets as far as one version.
	w.kubectl(t, "patch", "apiservice", "v1beta1.visibility.kueue.x-k8s.io", "--type=merge",
		"--patch", `{"spec": {"service": {"namespace": "kueue-system", "name": "kueue-visibility-server"}}}`)
	check(t, wide.Stop())
	const kueues = "v1beta1 kueue-visibility-server false"
	rig.Eventually(t, "only Kueue's to be left", func() error { return expect.Is(w.registered(t), kueues) })
	_, err = w.Client().CoreV1().Services("usher-system").Get(t.Context(), "usher-visibility", metav1.GetOptions{})
	check(t, expect.Is(apierrors.IsNotFound(err), true))

	beside := rig.StartDev(t, w.Kubeconfig, w.dev.DataDir, "--without", "ingest,admission,queue-sync")
	check(t, expect.Says(beside.Log(), "Kueue's visibility API is not registered", "belongs to Service kueue-system/kueue-visibility-server"))
	check(t, errors.Join(beside.Stop(), expect.Is(w.registered(t), kueues)))
	check(t, w.Client().Discovery().RESTClient().Delete().AbsPath(apiServices, "v1beta1.visibility.kueue.x-k8s.io").Do(t.Context()).Error())

	// A run that fails cleans up too. Here its database goes.
	failing := rig.StartDev(t, w.Kubeconfig, w.dev.DataDir, "--without", "ingest,admission,queue-sync")
	check(t, expect.Is(w.registered(t), ushers))
	text, err := os.ReadFile(filepath.Join(w.dev.DataDir, "postgres", "data", "postmaster.pid"))
	check(t, err)
	var postgres int
	_, err = fmt.Sscan(string(text), &postgres)
	check(t, err)
	check(t, syscall.Kill(postgres, syscall.SIGQUIT))
	rig.Eventually(t, "usher dev to fail", func() error { return expect.Is(failing.Err() != nil, true) })
	check(t, expect.Is(w.registered(t), ""))
}
