package audit_test

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"usher.dev/usher/libs/archive"
	"usher.dev/usher/libs/audit"
	"usher.dev/usher/libs/eventlog/logtest"
	"usher.dev/usher/libs/replay"
	"usher.dev/usher/libs/state"
)

var (
	jobsFlag = flag.Int("jobs", 200_000, "how many jobs the benchmark's log has")
	keepFlag = flag.String("keep", "", "leave the benchmark's log in this `file`")
)

// writeBusyLog exports a log in which 100 teams keep 1,000 jobs waiting and 100 running, and one
// job waits throughout. A job arrives every 15 seconds.
func writeBusyLog(b *testing.B, path string) (records uint64) {
	file, err := os.Create(path)
	must(b, err)
	w, err := archive.NewWriter(file, "BUSY", state.New(), time.Time{})
	must(b, err)
	l, queue := logtest.NewTape(b), logtest.ClusterQueue("main", 100)
	queue.GetClusterQueue().ResourceGroups[0].Flavors[0].Nominal[1] = 1 << 50
	l.Observe(queue)
	team := func(i int) string { return fmt.Sprint("team-", i%100) }
	for i := range 100 {
		l.Observe(logtest.LocalQueue(team(i), "default", "main", 1))
	}
	l.Submit(team(0), "starved", 101, 0)
	var running []*state.Workload
	for i := range *jobsFlag {
		if l.Submit(team(i*i+i/100), fmt.Sprint("job-", i), 1, 0); i >= 1100 {
			o := running[0].Object
			l.Finish(o.Namespace, o.Name)
			l.Delete(o.Namespace, o.Name)
			running = running[1:]
		}
		if len(running) < 100 {
			l.Admit()
			for w := range l.State.ClusterQueue("main").Holders() {
				if !w.Fact.Running {
					running = append(running, w)
				}
			}
			o := running[len(running)-1].Object
			l.Start(o.Namespace, o.Name)
		}
		l.Wait(15 * time.Second)
		for ; len(l.Records) > 0; l.Records = l.Records[1:] {
			records++
			must(b, w.Record(replay.Entry{Sequence: records, Record: l.Records[0]}))
		}
	}
	must(b, errors.Join(w.Close(l.State.Basis(), l.Now), file.Close()))
	return records
}

func BenchmarkCommands(b *testing.B) {
	path := cmp.Or(*keepFlag, filepath.Join(b.TempDir(), "log"))
	records := writeBusyLog(b, path)
	info, err := os.Stat(path)
	must(b, err)
	b.Logf("%d records in %d bytes", records, info.Size())
	for name, command := range map[string]func(replay.Source) error{
		"verify": func(source replay.Source) error {
			report, err := audit.Verify(b.Context(), source, replay.Span{})
			if err == nil && !report.Verified {
				return report.Difference
			}
			return err
		},
		"usage": func(source replay.Source) error {
			_, err := audit.MeasureUsage(b.Context(), source, replay.Span{}, audit.Grouping{Namespace: true})
			return err
		},
		"job": func(source replay.Source) error {
			_, err := audit.Stories(b.Context(), source, replay.Span{}, "team-0", "starved", 50)
			return err
		},
	} {
		b.Run(name, func(b *testing.B) {
			var peak uint64
			for b.Loop() {
				chain, err := archive.Open(path)
				must(b, err)
				chain.Progress = func(int64, int64) {
					var stats runtime.MemStats
					runtime.ReadMemStats(&stats)
					peak = max(peak, stats.HeapInuse)
				}
				must(b, command(chain))
			}
			b.ReportMetric(float64(peak)/(1<<20), "peak-heap-MiB")
		})
	}
}
