package bench

import (
	"net"
	"strconv"
	"testing"

	"usher.dev/usher/libs/install"
	"usher.dev/usher/tests/rig"
	"usher.dev/usher/tools/controlplane"
)

const configurationHead = "apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration\n"

// startUsher runs each service as a process of its own, as in production. A `usher dev` with no
// services is their NATS, and the parent of their Postgres.
func startUsher(t testing.TB, plane *controlplane.ControlPlane, settings string) []int {
	t.Helper()
	stores := rig.StartDev(t, plane.Kubeconfig, t.TempDir(), "--config", writeFile(t, "config.yaml", configurationHead+settings),
		"--without", "ingest,admission,visibility,queue-sync")
	api, err := install.NewKueueAPI(plane.Config(), "usher-system")
	must(t, err)
	certificates, address := t.TempDir(), rig.Address(t)
	authority, err := install.Certificate(certificates, []string{api.ServerName()})
	must(t, err)

	pids := []int{stores.PID()}
	for _, service := range []string{"ingest", "admission", "visibility", "queue-sync"} {
		profiles := rig.Address(t)
		child, _ := stores.Serve(service, "--pprof-listen", profiles, "--kueue-api-listen", address, "--kueue-api-cert-dir", certificates)
		if pids = append(pids, child.PID()); testing.Verbose() {
			t.Logf("%s has its profiles at http://%s/debug/pprof/ and is process %d", service, profiles, child.PID())
		}
	}
	must(t, api.Register(t.Context(), "127.0.0.1", portOf(t, address), authority))
	rig.Eventually(t, "Kueue's visibility API", func() error { return api.Probe(t.Context()) })
	return pids
}

func portOf(t testing.TB, address string) int {
	t.Helper()
	_, text, err := net.SplitHostPort(address)
	must(t, err)
	port, err := strconv.Atoi(text)
	must(t, err)
	return port
}
