package releases

import (
	"archive/zip"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"usher.dev/usher/libs/armada/armadatest"
	"usher.dev/usher/libs/eventlog/logtest"
	armadapb "usher.dev/usher/proto/armada"
	"usher.dev/usher/tests/rig"
	"usher.dev/usher/tools/controlplane"
)

// write runs this release on a real cluster, and keeps what it stored and what it says of that.
func write(t *testing.T, dir string) {
	if err := os.Mkdir(dir, 0o755); err != nil {
		t.Fatalf("%v; what a release stored is never replaced", err)
	}
	keep := func(name string, data []byte) { check(t, os.WriteFile(filepath.Join(dir, name), data, 0o644)) }
	postgresURL, dataDir, began := rig.Postgres(t), t.TempDir(), time.Now()
	keep(jobsFile, play(t, postgresURL, dataDir))

	var stored bytes.Buffer
	zipped := zip.NewWriter(&stored)
	check(t, errors.Join(zipped.AddFS(os.DirFS(filepath.Join(dataDir, "nats", "jetstream"))), zipped.Close()))
	keep(natsFile, stored.Bytes())
	// Lines for psql alone go, and so does the version of the server.
	dump := run(t, "pg_dump", "--inserts", "--no-owner", "--no-privileges", postgresURL)
	keep(dumpFile, regexp.MustCompile(`(?m)^(\\.*|-- Dumped .*|SET transaction_timeout.*)\n`).ReplaceAll([]byte(dump), nil))
	run(t, "buf", "build", rig.Root(t), "--exclude-source-info", "-o", filepath.Join(dir, protoFile))

	live := []string{"--nats-url", release{dir: dir}.startNATS(t).URL}
	usher(t, "log export --to 40 --out "+filepath.Join(dir, exportFiles[0]), live...)
	usher(t, "log export --after "+filepath.Join(dir, exportFiles[0])+" --out "+filepath.Join(dir, exportFiles[1]), live...)
	usher(t, "log export --job team-a/borrower --out "+filepath.Join(dir, excerptFile), live...)

	// Words may change, and so may the scheduler. A snapshot's count differs between the stream and the exports.
	loose := []string{"message", "summary", "recomputed", "notRecomputed", "snapshots"}
	said := answers{Log: map[string]any{}, History: map[string]any{}, Ledger: map[string]any{}}
	for _, question := range []string{"audit verify", "audit state", "audit usage --by queue,flavor", "audit job team-a/borrower"} {
		said.Log[question] = without(usher(t, question, live...), loose...)
	}
	said.Excerpt = without(usher(t, "log tail --from 1", filepath.Join(dir, excerptFile)), loose...)

	replica := startReaders(t, logtest.StartNATS(t), postgresURL)
	for _, path := range []string{
		"/api/v1/namespaces/team-a/workloads/borrower/timeline", "/api/v1/history/workloads?text=team",
		"/api/v1/clusterqueues/research/history?step=5s&start=" + began.UTC().Format(time.RFC3339),
	} {
		said.History[path] = without(get(t, replica, path), "ageSeconds")
	}
	db, err := pgx.Connect(t.Context(), postgresURL)
	check(t, err)
	defer db.Close(context.Background())
	for _, sql := range []string{"SELECT * FROM queuesync.armada_queues ORDER BY queue", "SELECT * FROM queuesync.armada_differences ORDER BY time, field"} {
		said.Ledger[sql] = query(t, db, sql)
	}
	text, err := json.MarshalIndent(said, "", " ")
	check(t, err)
	keep(answersFile, append(text, '\n'))
}

// play takes a cluster through most kinds of fact and decision, stops Usher, and returns the Jobs.
func play(t *testing.T, postgresURL, dataDir string) []byte {
	cluster := rig.Cluster(t, controlplane.Options{Controllers: []string{"job"}, Nodes: []controlplane.Node{{Name: "node"}}})
	armada, cache := armadatest.New(t, armadatest.Newer()), t.TempDir()
	dev := rig.StartDev(t, cluster.Kubeconfig, dataDir, "--postgres-url", postgresURL, "--config", filepath.Join(rig.Root(t), "examples", "config.yaml"),
		"--snapshot-interval", "1s", "--armada-url", armada.Config().URL, "--armada-namespaces", "team-a", "--armada-drift-interval", "200ms")
	kubectl := func(format string, args ...any) string {
		return run(t, "kubectl", append([]string{"--kubeconfig", cluster.Kubeconfig, "--cache-dir", cache}, strings.Fields(fmt.Sprintf(format, args...))...)...)
	}
	await := func(path string, words ...string) {
		rig.Eventually(t, fmt.Sprint(path, words), func() error {
			page, err := rig.Get(t, "http://"+dev.Address+"/api/v1/"+path)
			for _, word := range words {
				if err == nil && !strings.Contains(page, word) {
					err = errors.New(page)
				}
			}
			return err
		})
	}
	step := func(name, namespace, job string, events ...string) {
		kubectl("apply --filename scenario.yaml --selector step=%s", name)
		await("namespaces/"+namespace+"/workloads/"+job+"/timeline", events...)
	}
	step("queues", "team-a", "short", "Finished")
	kubectl("delete job short --namespace team-a")
	step("borrow", "team-a", "borrower", "PodsReady")
	step("reclaim", "team-b", "owner", "Preempting", "PodsReady")
	step("alone", "team-b", "alone", "Admitted")
	await("namespaces/team-a/workloads/borrower/timeline", "Stopped")

	kubectl("wait queues.core.armadaproject.io/research --namespace team-a --for condition=Ready")
	armada.Edit("research", func(q *armadapb.Queue) { q.PriorityFactor = 9 })
	db, err := pgx.Connect(t.Context(), postgresURL)
	check(t, err)
	defer db.Close(context.Background())
	rig.Eventually(t, "the repair, and a snapshot of it", func() error {
		return holds(query(t, db, "SELECT 1 FROM queuesync.armada_changes WHERE kind = 'Repaired' AND time < now() - interval '3s'"), []any{map[string]any{}})
	})
	check(t, dev.Stop())
	return []byte(kubectl("get jobs --all-namespaces --output json"))
}

// without removes fields of those names, at any depth.
func without(document any, names ...string) any {
	switch d := document.(type) {
	case map[string]any:
		for _, name := range names {
			delete(d, name)
		}
		for _, value := range d {
			without(value, names...)
		}
	case []any:
		for _, item := range d {
			without(item, names...)
		}
	}
	return document
}
