package swf_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"usher.dev/usher/libs/swf"
)

const sample = `; Computer: made up
; UnixStartTime: 1356998400
; MaxProcs: 128 (two racks)
;
  1   0  5  100    4 -1 -1   8 3600 -1 1  7 1 -1 1 -1 -1 -1
  2  90 -1 12.5   -1 -1 -1  16   -1 -1 0 -1 1 -1 1 -1 -1 -1

  3  30  0    0  0.5 -1 -1  -1   60 -1 1 07 1 -1 1 -1 -1 -1
`

var sampleJobs = []swf.Job{
	{Runtime: 100 * time.Second, Limit: time.Hour, CPUs: 4, User: "7"},
	{Submit: 90 * time.Second, Runtime: 12500 * time.Millisecond, CPUs: 16, User: swf.UnknownUser},
	{Submit: 30 * time.Second, Limit: time.Minute, CPUs: 0.5, User: "7"},
}

func read(file string) (jobs []swf.Job, trace *swf.Trace, err error) {
	trace, err = swf.Read(strings.NewReader(file), func(j swf.Job) { jobs = append(jobs, j) })
	return jobs, trace, err
}

func gzipped(text string) string {
	var out bytes.Buffer
	w, _ := gzip.NewWriterLevel(&out, gzip.BestSpeed)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return out.String()
}

func TestEveryWayOfSavingATraceReadsAlike(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sample)
	want := &swf.Trace{Start: time.Date(2013, 1, 1, 0, 0, 0, 0, time.UTC), MaxProcs: 128, Jobs: 3}
	for name, file := range map[string]string{
		"plain":            sample,
		"gzip":             gzipped(sample),
		"two gzips joined": gzipped(sample[:100]) + gzipped(sample[100:]),
		"CRLF":             strings.ReplaceAll(sample, "\n", "\r\n"),
		"CR":               strings.ReplaceAll(sample, "\n", "\r"),
		"BOM in gzip":      gzipped("\uFEFF" + sample),
		"UTF-16":           utf16,
		"tabs":             strings.ReplaceAll(sample, " ", "\t"),
		"no last newline":  strings.TrimSpace(sample),
		"extra columns":    strings.ReplaceAll(sample, "-1\n", "-1 {"+strings.Repeat("1241,", 15_000)+"} q_1d 1:ppn=64#excl\n"),
	} {
		jobs, trace, err := read(file)
		if diff := cmp.Diff(sampleJobs, jobs) + cmp.Diff(want, trace); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
	}
}

func row(submit, runtime, cpus, status string) string {
	return fmt.Sprintf("1 %s 0 %s %s -1 -1 -1 -1 -1 %s 1 1 -1 1 -1 -1 -1\n", submit, runtime, cpus, status)
}

func TestSkippedRowsAreCountedByReason(t *testing.T) {
	file := sample + row("-1", "9", "1", "1") + row("0", "-1", "1", "1") + row("0", "0", "1", "5") + row("0", "9", "-1", "1") +
		row("0", "9", "1", "2") + row("0", "9", "1", "3") + row("0", "9", "1", "4") + row("1e30", "9", "1", "1") +
		row("0", "NaN", "1", "1") + row("0", "1,5", "1", "1") + row("0", "9", "1", "5") + "4 100 0 9 1 -1 -1 1 60 -1 1 6"
	// One byte at a time, so that a CRLF is split between reads and must still count as one line.
	trace, err := swf.Read(iotest.OneByteReader(strings.NewReader(strings.ReplaceAll(file, "\n", "\r\n"))), func(swf.Job) {})
	if err != nil {
		t.Fatal(err)
	}
	want := []swf.Skipped{
		{Reason: swf.NoSubmit, Rows: 1, FirstLine: 9},
		{Reason: swf.NoRuntime, Rows: 2, FirstLine: 10},
		{Reason: swf.NoCPUs, Rows: 1, FirstLine: 12},
		{Reason: swf.PartOfAJob, Rows: 3, FirstLine: 13},
		{Reason: swf.OutOfRange, Rows: 1, FirstLine: 16},
		{Reason: swf.NotANumber, Rows: 2, FirstLine: 17},
		{Reason: swf.TooFewColumns, Rows: 1, FirstLine: 20},
	}
	if diff := cmp.Diff(want, trace.Skipped); diff != "" || trace.Jobs != 4 {
		t.Errorf("%d jobs, want 4\n%s", trace.Jobs, diff)
	}
}

func TestAFileThatIsNoTraceIsRefusedWithTheCause(t *testing.T) {
	packed := gzipped(sample)
	for _, c := range []struct{ file, want string }{
		{"", "has no jobs"},
		{"; MaxProcs: 8\n", "has no jobs"},
		{row("0", "-1", "1", "1"), "only rows with no run time (1, the first on line 1)"},
		{"id,submit,wait\n1,0,5\n" + row("0", "9", "1", "1"), "not an SWF trace: it has rows with fewer than 18 columns"},
		{"PK\x03\x04\x14\x00\x00\x00", "neither text nor text in gzip"},
		{packed[:5], "cut short"},
		{packed[:len(packed)/2], "cut short"},
		{packed[:len(packed)-1], "cut short"},
		{packed[:len(packed)-8] + "12345678", "damaged"},
	} {
		if _, _, err := read(c.file); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q: got %v, want %q", c.file, err, c.want)
		}
	}
}

// FuzzRead checks that any bytes give an error or usable jobs, and that packing them changes nothing.
func FuzzRead(f *testing.F) {
	for _, seed := range []string{sample, gzipped(sample), "\uFEFF" + sample, "\xff\xfe1\x00", row("4294967295", "2147483647", "1e-300", "1")} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, file string) {
		jobs, trace, err := read(file)
		if err != nil {
			return
		}
		if trace.Jobs != len(jobs) || len(jobs) == 0 {
			t.Fatalf("it counts %d jobs and gave %d", trace.Jobs, len(jobs))
		}
		for _, j := range jobs {
			if j.Submit < 0 || j.Runtime < 0 || j.Limit < 0 || j.Submit+j.Runtime < j.Submit || !(j.CPUs > 0) || j.User == "" {
				t.Fatalf("unusable: %+v", j)
			}
		}
		if !strings.HasPrefix(file, "\x1f\x8b") {
			again, packed, err := read(gzipped(file))
			if diff := cmp.Diff(jobs, again) + cmp.Diff(trace, packed); err != nil || diff != "" {
				t.Fatalf("in gzip: %v\n%s", err, diff)
			}
		}
	})
}

// FuzzRow checks that a row comes back as it was written, or is counted as skipped.
func FuzzRow(f *testing.F) {
	f.Add(int32(1356996147), int32(56011), int16(64), int16(-1), int32(86400), uint16(62), "{1,2} q")
	f.Add(int32(0), int32(-1), int16(-1), int16(4), int32(-1), uint16(0), "")
	f.Fuzz(func(t *testing.T, submit, runtime int32, allocated, requested int16, limit int32, user uint16, extra string) {
		if strings.ContainsAny(extra, "\r\n\x00") {
			return
		}
		jobs, trace, err := read(sample + fmt.Sprintf("9 %d -1 %d %d -1 -1 %d %d -1 1 %d 1 1 1 1 1 1 %s", submit, runtime, allocated, requested, limit, user, extra))
		if err != nil {
			t.Fatal(err)
		}
		want := swf.Job{
			Submit: time.Duration(submit) * time.Second, Runtime: time.Duration(runtime) * time.Second,
			Limit: time.Duration(max(0, limit)) * time.Second, CPUs: float64(requested), User: fmt.Sprint(user),
		}
		if allocated > 0 {
			want.CPUs = float64(allocated)
		}
		if submit < 0 || runtime < 0 || want.CPUs <= 0 {
			if len(jobs) != 3 || len(trace.Skipped) != 1 {
				t.Fatalf("not skipped: %+v %+v", jobs, trace)
			}
		} else if len(jobs) != 4 || jobs[3] != want {
			t.Fatalf("got %+v, want %+v last", jobs, want)
		}
	})
}
