package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"

	"usher.dev/usher/libs/archive"
	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/eventlog/logtest"
	"usher.dev/usher/libs/replay"
	"usher.dev/usher/libs/scheduler"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

func exportOf(t *testing.T, tape *logtest.Tape) []byte {
	var file bytes.Buffer
	w, err := archive.NewWriter(&file, "TAPE", state.New(), time.Time{})
	must(t, err)
	for i, record := range tape.Records {
		must(t, w.Record(replay.Entry{Sequence: uint64(i + 1), Writer: "test", Record: record}))
	}
	must(t, w.Close(tape.State.Basis(), tape.Now))
	return file.Bytes()
}

// exports returns files by name. Most are of logtest.NewYear.
func exports(t *testing.T) map[string][]byte {
	whole := exportOf(t, logtest.NewYear(t))

	forged := logtest.NewYear(t)
	forged.Submit("a", "favourite", 8, 0)
	forged.Submit("b", "deserving", 8, 0)
	decisions := slices.Collect(scheduler.Decide(forged.State, forged.Now, 0))
	decisions[0].GetAdmitted().Uid = "Job:a:favourite"
	must(t, forged.Store(eventlog.Batch{Time: forged.Now, Basis: forged.State.Basis(), Events: decisions}))

	odd := logtest.NewTape(t)
	main, spare := logtest.ClusterQueue("main", 2), logtest.ClusterQueue("spare", 1)
	main.GetClusterQueue().Cohort, spare.GetClusterQueue().Cohort = "@all", "@all"
	odd.Observe(main, spare, &logv1.Object{Name: "@all", Kind: &logv1.Object_Cohort{Cohort: &logv1.Cohort{UsageBased: true}}},
		logtest.LocalQueue("=1+1", "default", "main", 0), logtest.LocalQueue("x;-2,\x1b[2J", "default", "main", 1))
	odd.Submit("=1+1", "j", 1, 0)
	odd.Submit("x;-2,\x1b[2J", "j", 2, 0)
	odd.Submit("lost", "j", 1, 0)
	later := logtest.Policy()
	later.SchedulerVersion = 99
	odd.StartTerm(later)
	odd.Admit()
	odd.Wait(time.Hour + time.Nanosecond)
	odd.Observe(logtest.ClusterQueue("spare", 1))

	return map[string][]byte{
		"all.usher": whole, "cut.usher": whole[:len(whole)-20], "forged.usher": exportOf(t, forged), "odd.usher": exportOf(t, odd),
		"empty.usher": nil, "text.usher": []byte("apiVersion: v1\n"),
	}
}

// TestCommandsOnExports runs the scripts in testdata/past; -rewrite updates them. A digest is shown by its sequence alone.
func TestCommandsOnExports(t *testing.T) {
	scripts, err := filepath.Abs("testdata/past")
	must(t, err)
	files, digests := exports(t), regexp.MustCompile(`[0-9a-f]{64}`)
	datadriven.Walk(t, scripts, func(t *testing.T, path string) {
		isolate(t)
		for name, content := range files {
			must(t, os.WriteFile(name, content, 0o600))
		}
		var last string
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			shown := shell(t, strings.ReplaceAll(d.Input, "$DIGEST", last), "")
			if found := digests.FindString(shown); found != "" {
				last = found
			}
			return digests.ReplaceAllString(shown, "DIGEST")
		})
		if left, _ := filepath.Glob(".*.usher*"); len(left) > 0 {
			t.Errorf("a failed export left %v behind", left)
		}
	})
}

func TestTheLiveLogAndItsExportAnswerAlike(t *testing.T) {
	isolate(t)
	t.Setenv("USHER_NATS_URL", busyCluster(t).Config.URL)
	shell(t, "usher log export --out all.usher", "")
	for line, want := range map[string]string{
		"usher audit verify": "2, of which 2 were recomputed", "usher audit state": "job/train-3", "usher audit job team-b/huge": "NeverFits",
		"usher audit usage --by queue -o csv": "team-a,default,main,2.666667,9600,", "usher log tail --lines 3": "team-b/failed", "usher log tail --from 1 -o json": `"Synced"`,
	} {
		if live, exported := shell(t, line, ""), shell(t, line+" all.usher", ""); live != exported || !strings.Contains(live, want) {
			t.Errorf("%s should say %q of both:\n%s\n%s", line, want, live, exported)
		}
	}
}

func TestTailFollowsUntilItIsInterrupted(t *testing.T) {
	isolate(t)
	log := logtest.New(t)
	log.Submit("a", "before", 1, 0)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	printed, stdout := io.Pipe()
	root := commandFor(strings.Fields("usher log tail --follow --namespace a -o json --nats-url " + log.Config.URL))
	root.SetOut(stdout)
	ended := make(chan error)
	go func() { ended <- errors.Join(root.ExecuteContext(ctx), stdout.Close()) }()

	lines := json.NewDecoder(printed)
	for _, want := range []string{"Job a/before", "Job a/after"} {
		var line struct{ Summary string }
		if must(t, lines.Decode(&line)); !strings.HasPrefix(line.Summary, want) {
			t.Fatalf("got %q, want %s", line.Summary, want)
		}
		if want == "Job a/before" {
			log.Submit("b", "other", 1, 0)
			log.Submit("a", "after", 1, 0)
		}
	}
	interrupt()
	must(t, <-ended)
}
