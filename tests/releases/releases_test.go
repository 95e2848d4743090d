// Package releases holds what each release stored, and shows that this one opens all of it.
//
// A directory of testdata is never edited once its release is out. If a test here fails, the
// code must change: by a migration, or by reading the old form as well.
package releases

import (
	"archive/zip"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/jackc/pgx/v5"
	batchv1 "k8s.io/api/batch/v1"

	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/eventlog/logtest"
	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/localnats"
	"usher.dev/usher/libs/replay"
	"usher.dev/usher/services/queuesync/ledger"
	"usher.dev/usher/services/visibility"
	"usher.dev/usher/services/visibility/access"
	"usher.dev/usher/tests/rig"
)

// The files of a release. `make lint` reads protoFile.
const (
	natsFile    = "nats.zip" // JetStream's directory, with the log and its snapshots
	dumpFile    = "postgres.sql"
	jobsFile    = "jobs.json"
	answersFile = "answers.json"
	protoFile   = "proto.binpb.gz"
	excerptFile = "excerpt.usher"
)

var exportFiles = []string{"first.usher", "second.usher"}

// answers is what a release said of what it stored, by question.
type answers struct {
	// Log is by the arguments of `usher`, History by path, and Ledger by query.
	Log, History, Ledger map[string]any
	Excerpt              any
}

var add = flag.String("add", "", "first write a `directory` of testdata with this release")

func TestReleases(t *testing.T) {
	if *add != "" {
		write(t, filepath.Join("testdata", *add))
	}
	dirs, err := filepath.Glob("testdata/*/" + answersFile)
	if check(t, err); len(dirs) == 0 {
		t.Fatal("there is no release")
	}
	for _, path := range dirs {
		r := release{dir: filepath.Dir(path)}
		check(t, json.Unmarshal(r.read(t, answersFile), &r.answers))
		t.Run(filepath.Base(r.dir), func(t *testing.T) {
			t.Run("log", r.testLog)
			t.Run("snapshot", r.testSnapshot)
			t.Run("database", r.testDatabase)
			t.Run("stamps", r.testStamps)
		})
	}
}

type release struct {
	dir     string
	answers answers
}

func (r release) read(t *testing.T, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(r.dir, name))
	check(t, err)
	return data
}

func (r release) startNATS(t *testing.T) eventlog.Config {
	t.Helper()
	stored, err := zip.OpenReader(filepath.Join(r.dir, natsFile))
	check(t, err)
	defer stored.Close()
	dir := t.TempDir()
	check(t, os.CopyFS(filepath.Join(dir, "jetstream"), stored))
	server, err := localnats.Start(dir, 0)
	check(t, err)
	t.Cleanup(func() { check(t, server.Stop()) })
	return eventlog.Config{URL: server.URL(), Replicas: 1}
}

func (r release) testLog(t *testing.T) {
	url := r.startNATS(t).URL
	for question, want := range r.answers.Log {
		wantAnswer(t, question+" of the stream", usher(t, question, "--nats-url", url), want)
		wantAnswer(t, question+" of the exports", usher(t, question, filepath.Join(r.dir, exportFiles[0]), filepath.Join(r.dir, exportFiles[1])), want)
	}
	wantAnswer(t, "the excerpt", usher(t, "log tail --from 1", filepath.Join(r.dir, excerptFile)), r.answers.Excerpt)
}

// testSnapshot shows that it is not passed over. That it equals the fold is part of `audit verify`.
func (r release) testSnapshot(t *testing.T) {
	log, err := eventlog.Open(r.startNATS(t), logtest.NewHost(t).Service("reader"))
	check(t, err)
	defer log.Close()
	var first *replay.Entry
	_, err = eventlog.Scanner{Log: log}.Scan(t.Context(), replay.Point{Time: replay.EndOfTime}, func(e replay.Entry) error {
		if first == nil {
			first = &e
		}
		return nil
	})
	if check(t, err); first.State.ClusterQueue("research") == nil {
		t.Errorf("a reader begins at record %d, with no queues", first.Sequence)
	}
}

func (r release) testDatabase(t *testing.T) {
	url := rig.Postgres(t)
	db, err := pgx.Connect(t.Context(), url)
	check(t, err)
	defer db.Close(context.Background())
	_, err = db.Exec(t.Context(), string(r.read(t, dumpFile)))
	check(t, err)

	// With an empty log, nothing that is missing can be filled in.
	t.Run("alone", func(t *testing.T) {
		replica := startReaders(t, logtest.StartNATS(t), url)
		for path, want := range r.answers.History {
			wantAnswer(t, path, get(t, replica, path), want)
		}
	})
	t.Run("with its log", func(t *testing.T) {
		log := logtest.Open(t, r.startNATS(t))
		log.Submit("team-a", "since-the-upgrade", 1, 0)
		replica := startReaders(t, log.Config, url)
		get(t, replica, fmt.Sprint("/api/v1/namespaces/team-a/workloads/since-the-upgrade/timeline?minSequence=", log.Sequence()))
		rig.Eventually(t, "the ledger to catch up", func() error {
			return holds(query(t, db, "SELECT sequence FROM queuesync.cursor"), []any{map[string]any{"sequence": float64(log.Sequence())}})
		})
		for sql, want := range r.answers.Ledger {
			wantAnswer(t, sql, query(t, db, sql), want)
		}
		wantAnswer(t, "the gaps", query(t, db, "SELECT 1 FROM queuesync.gaps WHERE start_time IS NOT NULL UNION ALL SELECT 1 FROM visibility.gaps WHERE start_time IS NOT NULL"), []any{})
	})
}

// startReaders runs both owners of a schema, and returns visibility's handler.
func startReaders(t *testing.T, config eventlog.Config, postgresURL string) http.Handler {
	t.Helper()
	host := logtest.NewHost(t)
	viewer, keeper := host.Service("visibility"), host.Service("queue-sync")
	logtest.Background(t, func(ctx context.Context) error {
		return visibility.Run(ctx, visibility.Config{Service: viewer, Log: config, Gate: access.Open{}, PostgresURL: postgresURL})
	})
	log, err := eventlog.Open(config, keeper)
	check(t, err)
	t.Cleanup(log.Close)
	queues, err := ledger.Open(postgresURL, log, keeper)
	check(t, err)
	t.Cleanup(queues.Close)
	logtest.Background(t, log.Follow)
	logtest.Background(t, func(ctx context.Context) error { queues.Run(ctx); return nil })
	return viewer.Mux
}

func (r release) testStamps(t *testing.T) {
	var jobs batchv1.JobList
	check(t, json.Unmarshal(r.read(t, jobsFile), &jobs))
	var starts, stops int
	for _, job := range jobs.Items {
		if stored, found := job.Annotations[frameworks.StampAnnotation]; found {
			stamp := frameworks.StampOf(&job)
			if wantAnswer(t, "the stamp of "+job.Name, decode(t, stamp.String()), decode(t, stored)); stamp.Started() {
				starts++
			} else {
				stops++
			}
		}
	}
	if starts == 0 || stops == 0 {
		t.Errorf("there are %d starts and %d stops", starts, stops)
	}
}
