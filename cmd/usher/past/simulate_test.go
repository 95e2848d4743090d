package past

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/cobra"

	"usher.dev/usher/cmd/usher/past/report"
	"usher.dev/usher/libs/eventlog/logtest"
)

const exampleTrace = "../../../examples/trace.swf"

// On 4 CPUs under fifo, the jobs start at 0, 100, 150 and 200, and the last is stopped at 230.
const workedTrace = `; UnixStartTime: 1767571200
; MaxProcs: 4
1   0 -1 100 3 -1 -1 3 -1 -1 1 1 -1 -1 -1 -1 -1 -1
2  10 -1  50 4 -1 -1 4 -1 -1 1 2 -1 -1 -1 -1 -1 -1
3  20 -1   5 1 -1 -1 1 -1 -1 1 3 -1 -1 -1 -1 -1 -1
4  30 -1  -1 1 -1 -1 1 -1 -1 5 3 -1 -1 -1 -1 -1 -1
5 200 -1  40 1 -1 -1 1 30 -1 1 3 -1 -1 -1 -1 -1 -1
`

func outputOf(t *testing.T, cmd *cobra.Command, args ...string) (string, error) {
	var out bytes.Buffer
	cmd.SilenceUsage, cmd.SilenceErrors = true, true
	cmd.SetArgs(args)
	cmd.SetOut(&out)
	cmd.SetErr(t.Output())
	err := cmd.ExecuteContext(t.Context())
	return out.String(), err
}

func simulated(t *testing.T, args ...string) string {
	t.Helper()
	out, err := outputOf(t, simulateCommand(), args...)
	if err != nil {
		t.Fatal(err)
	}
	return out
}

func traceFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "worked.swf")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestSimulateDrawsItsTables(t *testing.T) {
	got := simulated(t, "--trace", traceFile(t, workedTrace), "--tz", "Europe/Prague", "--tenants", "1", "--policy", "fifo", "--policy", "fifo,quota=3,name=three")
	want, err := os.ReadFile("testdata/simulate.txt")
	if diff := cmp.Diff(string(want), got); err != nil || diff != "" {
		t.Errorf("%v (-want +got):\n%s", err, diff)
	}
}

func TestSimulateReadsTheLiveLogAndItsExport(t *testing.T) {
	log := logtest.New(t)
	log.Observe(logtest.ClusterQueue("main", 2), logtest.LocalQueue("a", "default", "main", 1), logtest.LocalQueue("b", "default", "main", 1))
	log.Observe(append(logtest.Jobs("a", "a", 2, 2), logtest.Job("b", "b1", 2))...)
	for _, job := range []string{"a1", "b1", "a2"} { // fair sharing lets b go between a's two
		log.Admit()
		log.Start(job[:1], job)
		log.Wait(time.Minute)
		log.Finish(job[:1], job)
	}
	file := filepath.Join(t.TempDir(), "all.usher")
	if _, err := outputOf(t, exportCommand(), "--nats-url", log.Config.URL, "--out", file); err != nil {
		t.Fatal(err)
	}
	for source, args := range map[string][]string{"the live log": {"--nats-url", log.Config.URL}, "all.usher": {file}} {
		var r report.Report
		if err := json.Unmarshal([]byte(simulated(t, append(args, "-o", "json")...)), &r); err != nil {
			t.Fatal(err)
		}
		waitsOfB := map[string]float64{}
		for _, result := range r.Results {
			waitsOfB[result.Policy] = result.Tenants[1].Wait.Max
		}
		want := map[string]float64{"as recorded": 60, "logged": 60, "fifo": 120, "best-effort": 120, "fair": 60, "fair-reserve": 60}
		if diff := cmp.Diff(want, waitsOfB); diff != "" || r.Source != source {
			t.Errorf("%s, named %q (-want +got):\n%s", source, r.Source, diff)
		}
	}
}

func TestSimulateWritesAPageThatStandsAlone(t *testing.T) {
	example, err := os.ReadFile(exampleTrace)
	if err != nil {
		t.Fatal(err)
	}
	const oddRow = "1 0 -1 9 1 -1 -1 1 -1 -1 1 <i>\x1b[2J -1 -1 -1 -1 -1 -1\n"
	// With one job, every scale has a length of zero.
	for _, trace := range []string{string(example) + oddRow, oddRow} {
		path := filepath.Join(t.TempDir(), "report.html")
		out := simulated(t, "--trace", traceFile(t, trace), "--cpus", "64", "--estimates", "5", "--tenants", "0", "--html", path, "--policy", `fair,name="><i>`, "--policy", "fifo")
		page, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		if bad := regexp.MustCompile(`<i>|<script|src=|href=|url\(|@import|NaN|Inf\b|ZgotmplZ`).Find(page); bad != nil || strings.Contains(out, "\x1b") {
			t.Errorf("the page has %q, and the tables are %q", bad, out)
		}
		for _, want := range []string{"&lt;i&gt;", "<circle", "Start estimates"} {
			if !bytes.Contains(page, []byte(want)) {
				t.Errorf("the page lacks %q", want)
			}
		}
	}
}

func TestSimulateNamesWhatIsWrong(t *testing.T) {
	trace := traceFile(t, workedTrace)
	for want, args := range map[string][]string{
		"name an exported FILE":           {},
		"not both":                        {"--trace", trace, "all.usher"},
		"are for a log":                   {"--trace", trace, "--from", "7d"},
		"--cpus is for a --trace":         {"--cpus", "4", "all.usher"},
		"--cpus must be from 1":           {"--trace", trace, "--cpus", "0"},
		"write --trace":                   {trace},
		"has no MaxProcs":                 {"--trace", traceFile(t, strings.Replace(workedTrace, "MaxProcs", "Note", 1))},
		"worked.swf: not an SWF trace":    {"--trace", traceFile(t, "apiVersion: v1\n")},
		"would overwrite the input":       {"--trace", trace, "--html", trace},
		`two policies are named "fair"`:   {"--trace", trace, "--policy", "fair", "--policy", "fifo,name=fair"},
		"a trace has no policy":           {"--trace", trace, "--policy", "logged"},
		`no tenant "7": there are 1, 2, `: {"--trace", trace, "--policy", "weight:7=2"},
	} {
		if _, err := outputOf(t, simulateCommand(), args...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", args, err, want)
		}
	}
}

func TestSimulateNotesASubmitTimeThatIsYearsOff(t *testing.T) {
	const note = "Nothing is submitted for 11574d"
	late := workedTrace + "6 1000000000 -1 40 1 -1 -1 1 -1 -1 1 3 -1 -1 -1 -1 -1 -1\n"
	if got := simulated(t, "--trace", traceFile(t, late), "--policy", "fifo"); !strings.Contains(got, note) {
		t.Errorf("no %q in:\n%s", note, got)
	}
}
