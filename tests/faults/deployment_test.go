package faults

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"usher.dev/usher/libs/kube"
	"usher.dev/usher/libs/process"
	"usher.dev/usher/tests/rig"
	"usher.dev/usher/tools/controlplane"
)

const (
	ingest     = "ingest"
	admission  = "admission"
	queueSync  = "queue-sync"
	visibility = "visibility"

	shards = 8

	// noWebhooks is the flag for an ingest to which the API server sends nothing, as to a pod that
	// its Service has dropped.
	noWebhooks = "--webhook-cert-dir="
)

var (
	services = []string{ingest, admission, queueSync, visibility}
	roles    = []string{ingest, admission, queueSync}
	// users lists the services that need each dependency.
	users = map[string][]string{"nats": services, "postgres": roles, "kubernetes": {ingest, queueSync}}
)

const configuration = `apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
admissionFairSharing: {usageHalfLifeTime: 30s, usageSamplingInterval: 1s}
`

// deployment is Usher as it runs in production: two processes of each service, and their stores.
type deployment struct {
	t        testing.TB
	cluster  *controlplane.ControlPlane
	client   *kube.Client
	nats     *natsCluster
	postgres *postgres
	replicas []*replica

	logs string   // the directory of every process's log
	env  []string // from usher dev
}

func deploy(t testing.TB, natsNodes int) *deployment {
	t.Helper()
	d := &deployment{t: t, logs: t.ArtifactDir()}
	d.cluster = rig.Cluster(t, controlplane.Options{Controllers: []string{"job"}, Nodes: []controlplane.Node{{Name: "node"}}})
	config := d.cluster.Config()
	config.WarningHandler = rest.NoWarnings{}
	var err error
	d.client, err = kube.NewClient(config)
	check(t, err)
	d.nats, d.postgres = startNATS(t, natsNodes, d.logs), startPostgres(t)

	// It runs no service. It installs what they need, and renews their token.
	file := filepath.Join(t.TempDir(), "config.yaml")
	check(t, os.WriteFile(file, []byte(configuration), 0o600))
	d.env = rig.StartDev(t, d.cluster.Kubeconfig, t.TempDir(),
		"--without", strings.Join(services, ","), "--config", file, "--postgres-url", d.postgres.URL()).Env()

	for _, service := range slices.Concat(services, services) {
		d.addReplica(service).launch()
	}
	d.awaitHealthy()
	return d
}

// addReplica makes a place for one more process of a service.
func (d *deployment) addReplica(service string) *replica {
	d.t.Helper()
	r := &replica{t: d.t, service: service, name: fmt.Sprint(service, "-", len(d.of(service))), address: rig.Address(d.t), token: d.cluster.Config().BearerToken}
	r.command = process.Command{Path: rig.Usher(d.t), Env: d.env, Log: filepath.Join(d.logs, r.name+".log"), Args: []string{
		"serve", service, "--listen", r.address, "--nats-url", d.nats.url, "--log-replicas", strconv.Itoa(len(d.nats.nodes)),
		// So short that the faults meet snapshots and trimming.
		"--snapshot-interval", "2s", "--log-retention", "2s",
	}}
	d.replicas = append(d.replicas, r)
	return r
}

func (d *deployment) removeReplica(r *replica) {
	d.t.Helper()
	check(d.t, r.Stop())
	d.replicas = without(d.replicas, r)
}

// of returns the replicas of those services.
func (d *deployment) of(services ...string) []*replica {
	return slices.DeleteFunc(slices.Clone(d.replicas), func(r *replica) bool { return !slices.Contains(services, r.service) })
}

// total sums a metric over the replicas of a service.
func (d *deployment) total(service, metric string) (sum int) {
	d.t.Helper()
	for _, r := range d.of(service) {
		sum += r.metric(metric)
	}
	return sum
}

// peer returns the other of a service's two replicas.
func (d *deployment) peer(r *replica) *replica { return without(d.of(r.service), r)[0] }

// leader returns a replica that holds a lock of that service.
func (d *deployment) leader(service string) (leader *replica) {
	d.t.Helper()
	rig.Eventually(d.t, service+" to have a leader", func() error {
		for _, leader = range d.of(service) {
			if leader.metric("usher_leader") == 1 {
				return nil
			}
		}
		return errors.New("it has none")
	})
	return leader
}

// divided returns an error unless these replicas of one service hold all its locks between them,
// and none has two more than another.
func divided(replicas ...*replica) error {
	want := 1
	if replicas[0].service == queueSync {
		want = shards
	}
	var held []int
	for _, r := range replicas {
		held = append(held, r.locks())
		want -= held[len(held)-1]
	}
	if want != 0 || slices.Max(held) > slices.Min(held)+1 {
		return fmt.Errorf("the replicas of %s hold %v locks", replicas[0].service, held)
	}
	return nil
}

func (d *deployment) awaitDivided(replicas ...*replica) {
	d.t.Helper()
	rig.Eventually(d.t, "the locks to be taken", func() error { return divided(replicas...) })
}

// handTo ends the terms of each replica's service, and sees to it that the replica has the next.
func (d *deployment) handTo(replicas ...*replica) {
	d.t.Helper()
	var peers []*replica
	for _, r := range replicas {
		peers = append(peers, d.peer(r))
	}
	whileFrozen(peers, func() {
		terms := map[*replica]int{}
		for _, r := range replicas {
			terms[r] = r.terms()
			d.postgres.endLockSessions(r.service)
		}
		for _, r := range replicas {
			r.Eventually(r.name+" to begin a term", func() error { return is("it has", r.terms() > terms[r], true) })
		}
	})
}

// leaderWithoutWebhooks returns a leader of the service whose end or freezing will not hold up the
// creation of Jobs. Here no Service takes a pod that does not answer out of rotation.
func (d *deployment) leaderWithoutWebhooks(service string) *replica {
	d.t.Helper()
	leader := d.leader(service)
	if service != ingest {
		return leader
	}
	next := d.peer(leader)
	next.restart(noWebhooks)
	for d.leader(ingest) != next {
		d.handTo(next)
	}
	return next
}

// awaitHealthy waits until every process says that all is well. It fails if one has exited.
func (d *deployment) awaitHealthy() {
	d.t.Helper()
	for _, node := range d.nats.nodes {
		check(d.t, node.Err())
	}
	check(d.t, errors.Join(d.cluster.Err(), d.postgres.Err()))
	for _, r := range d.replicas {
		r.AwaitReady(r.address)
	}
	for dependency, services := range users {
		for _, r := range d.of(services...) {
			r.Eventually(dependency+" to be up", func() error { return r.dependencyIs(dependency, true) })
		}
	}
	for _, role := range roles {
		d.awaitDivided(d.of(role)...)
	}
}

func (d *deployment) showLogs() {
	if !d.t.Failed() {
		return
	}
	for _, r := range d.replicas {
		d.t.Logf("the log of %s ends:\n%s", r.name, r.Tail(30))
	}
	d.t.Log("to keep the whole logs, run go test with -artifacts")
}
