package archive

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"usher.dev/usher/libs/eventlog/logtest"
	"usher.dev/usher/libs/replay"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// export returns the file of records first to last, of which edit may change or drop any.
func export(t testing.TB, log replay.Source, first, last uint64, edit func(*replay.Entry) (keep bool)) []byte {
	t.Helper()
	var file bytes.Buffer
	var w *Writer
	var end *logv1.Basis
	span := replay.Span{From: replay.Point{Sequence: first}, To: replay.Point{Sequence: last}}
	until, err := replay.Fold(t.Context(), log, span, func(step replay.Step) (err error) {
		if end = step.State.Basis(); step.First() {
			w, err = NewWriter(&file, step.Entry.Log, step.State, step.Time)
		} else if edit == nil || edit(&step.Entry) {
			err = w.Record(step.Entry)
		}
		return err
	})
	must(t, errors.Join(err, w.Close(end, until)))
	return file.Bytes()
}

func decompress(t testing.TB, file []byte) []byte {
	t.Helper()
	decoder, err := zstd.NewReader(nil)
	must(t, err)
	defer decoder.Close()
	plain, err := decoder.DecodeAll(file, nil)
	must(t, err)
	return plain
}

// read returns the records that it was given, also after an error.
func read(file []byte) (records logtest.Records, err error) {
	r, err := NewReader(bytes.NewReader(file))
	if err != nil {
		return nil, err
	}
	defer r.Close()
	for _, err = r.Start(); err == nil && r.Trailer == nil; {
		var record *logv1.StoredRecord
		if record, err = r.Record(); record != nil {
			records = append(records, record.Data)
		}
	}
	return records, err
}

func same(a, b logtest.Records) bool { return slices.EqualFunc(a, b, bytes.Equal) }

func TestAnExportHasTheRecordsByteForByte(t *testing.T) {
	tape := logtest.NewYear(t)
	file := export(t, tape, 0, 0, nil)
	for form, file := range map[string][]byte{"as written": file, "decompressed": decompress(t, file)} {
		if got, err := read(file); err != nil || !same(got, tape.Records) {
			t.Errorf("%s: got %d of %d records, and %v", form, len(got), len(tape.Records), err)
		}
	}
}

// wantCaught fails unless a reader gives only true records, and names the one after them.
func wantCaught(t *testing.T, what string, file []byte, records logtest.Records) error {
	t.Helper()
	got, err := read(file)
	damage, named := errors.AsType[*replay.Damage](err)
	switch {
	case err == nil:
		t.Fatalf("%s was not noticed", what)
	case len(got) > len(records) || !same(got, records[:len(got)]):
		t.Fatalf("%s gave a record that is not the log's", what)
	case len(got) > 0 && (!named || damage.Sequence != uint64(len(got)+1)):
		t.Fatalf("%s gave %d records, and then %v", what, len(got), err)
	}
	return err
}

func TestEveryChangedByteIsCaught(t *testing.T) {
	tape := logtest.NewYear(t)
	file := export(t, tape, 1, 9, nil)
	plain := decompress(t, file)
	for form, file := range map[string][]byte{"compressed": file, "plain": plain} {
		for i := range file {
			if i > 2 && bytes.HasPrefix(file[i-2:], []byte{0, 0, 0}) {
				continue // the snapshot's empty digests, which are most of the file
			}
			changed := slices.Clone(file)
			changed[i] ^= 1 << (i % 8)
			// zstd has a few bits that say nothing of the content, such as the size of its window.
			if _, err := read(changed); err != nil || !bytes.Equal(decompress(t, changed), plain) {
				_ = wantCaught(t, fmt.Sprintf("a change to %s byte %d", form, i), changed, tape.Records)
			}
		}
	}
}

func TestEveryCutIsCaught(t *testing.T) {
	tape := logtest.NewYear(t)
	file := export(t, tape, 1, 9, nil)
	for length := len(zstdMagic) + 1; length < len(file); length++ {
		if err := wantCaught(t, fmt.Sprint("a cut at byte ", length), file[:length], tape.Records); !errors.Is(err, errCut) {
			t.Fatalf("a cut at byte %d gave: %v", length, err)
		}
	}
}

func TestAnEditWithNewChecksumsIsCaught(t *testing.T) {
	tape := logtest.NewYear(t)
	for want, edit := range map[string]func(*replay.Entry) bool{
		"record 7 is missing: record 8 stands in its place":           func(e *replay.Entry) bool { return e.Sequence != 7 },
		"record 9 is missing: the file says that it ends at record 9": func(e *replay.Entry) bool { return e.Sequence != 9 },
		"record 9 or one before it was altered": func(e *replay.Entry) bool {
			e.Record = bytes.Replace(e.Record, []byte("first"), []byte("worst"), 1)
			return true
		},
	} {
		if _, err := read(export(t, tape, 1, 9, edit)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestNothingCanBeSlippedInBeforeTheFirstRecord(t *testing.T) {
	snapshot := logtest.NewYear(t).State.Snapshot()
	snapshot.Sequence, snapshot.Digests = 0, state.New().Snapshot().Digests
	forged, err := state.Restore(snapshot)
	must(t, err)
	var file bytes.Buffer
	_, err = NewWriter(&file, "TAPE", forged, time.Time{})
	must(t, err)
	r, err := NewReader(&file)
	must(t, err)
	if start, err := r.Start(); err != nil || start.ClusterQueue("main") != nil {
		t.Errorf("the log begins with a queue, or: %v", err)
	}
}

func TestALaterFormatAsksForAnUpgrade(t *testing.T) {
	if _, err := read([]byte("usher-export 2\nwho knows")); !errors.Is(err, state.ErrTooNew) {
		t.Error(err)
	}
}

func TestFilesMakeAChain(t *testing.T) {
	tape, rewound := logtest.NewYear(t), logtest.NewTape(t)
	for range 30 {
		rewound.Wait(time.Minute)
	}
	last := uint64(len(tape.Records))
	t.Chdir(t.TempDir())
	for name, file := range map[string][]byte{
		"1-10": export(t, tape, 1, 10, nil), "11-20": export(t, tape, 11, 20, nil), "21-": export(t, tape, 21, 0, nil),
		"6-25": export(t, tape, 6, 25, nil), "12-15": export(t, tape, 12, 15, nil), "empty": export(t, tape, last+1, 0, nil),
		"other-11": export(t, rewound, 11, 20, nil), "other-3": export(t, rewound, 3, 20, nil), "other-12": export(t, rewound, 12, 15, nil),
		"all": export(t, tape, 0, 0, nil), "joined": slices.Concat(export(t, tape, 1, 10, nil), export(t, tape, 11, 20, nil)),
	} {
		must(t, os.WriteFile(name, file, 0o600))
	}
	for _, c := range []struct {
		files       string
		from        uint64
		first, last uint64
		problem     string
	}{
		{files: "21- 1-10 empty 11-20", first: 1, last: last},
		{files: "1-10 1-10 6-25 12-15 21-", first: 1, last: last},
		{files: "11-20 21-", first: 11, last: last},
		{files: "1-10 21-", from: 22, first: 22, last: last},
		{files: "all 12-15", from: 14, first: 14, last: last},
		{files: "1-10 6-25 12-15", from: 20, first: 20, last: 25},
		{files: "all other-12", problem: "other-12: it has another history up to record 11 than all"},
		{files: "11-20", from: 10, problem: "the log begins after record 10"},
		{files: "1-10 21-", problem: "21-: records 11 to 20, which come before it, are in none of the files"},
		{files: "1-10 other-11", problem: "other-11: it has another history up to record 10"},
		{files: "1-10 other-3", problem: "other-3: it has another history up to record 4"},
		{files: "joined", problem: "name them one by one"},
		{files: "1-10 absent", problem: "open absent: no such file"},
		{files: ".", problem: "is a directory"},
	} {
		var got logtest.Records
		chain, err := Open(strings.Fields(c.files)...)
		if err == nil {
			_, err = replay.Fold(t.Context(), chain, replay.Span{From: replay.Point{Sequence: c.from}}, func(step replay.Step) error {
				if !step.First() {
					got = append(got, step.Entry.Record)
				}
				return nil
			})
			chain.Close()
		}
		if c.problem != "" && !strings.Contains(fmt.Sprint(err), c.problem) || c.problem == "" && (err != nil || !same(got, tape.Records[c.first-1:c.last])) {
			t.Errorf("%+v gave %d records and %v", c, len(got), err)
		}
	}
}

func TestEachFilesSnapshotIsGivenInItsPlace(t *testing.T) {
	tape := logtest.NewYear(t)
	t.Chdir(t.TempDir())
	must(t, errors.Join(os.WriteFile("a", export(t, tape, 1, 4, nil), 0o600), os.WriteFile("b", export(t, tape, 3, 6, nil), 0o600), os.WriteFile("c", export(t, tape, 4, 4, nil), 0o600)))
	chain, err := Open("c", "b", "a")
	must(t, err)
	var got string
	_, err = chain.Scan(t.Context(), replay.Point{}, func(e replay.Entry) error {
		if got += fmt.Sprint(" ", e.Sequence); e.State != nil {
			got += "s"
		}
		return nil
	})
	if want := " 0s 1 2 2s 3 3s 4 5 6"; got != want || err != nil {
		t.Errorf("got%s and %v, want%s", got, err, want)
	}
}

func TestExcerptsAreHeldToTheSameRules(t *testing.T) {
	t.Chdir(t.TempDir())
	write := func(name string, after, end uint64, event *logv1.Event) {
		var file bytes.Buffer
		w, err := NewExcerptWriter(&file, "TAPE", state.After(after), time.Time{}, &logv1.Filter{Namespace: "a"})
		must(t, err)
		must(t, errors.Join(w.Notice(&logv1.Notice{Sequence: end, Event: event}), w.Close(&logv1.Basis{Sequence: end}, time.Time{}), os.WriteFile(name, file.Bytes(), 0o600)))
	}
	queue, lopsided := logtest.ClusterQueue("main", 1), logtest.ClusterQueue("main", 1)
	lopsided.GetClusterQueue().ResourceGroups[0].Flavors[0].Nominal = nil
	write("1-5", 0, 5, &logv1.Event{Kind: &logv1.Event_Observed{Observed: queue}})
	write("8-9", 7, 9, &logv1.Event{Kind: &logv1.Event_Observed{Observed: queue}})
	write("odd", 5, 7, &logv1.Event{Kind: &logv1.Event_Observed{Observed: lopsided}})
	for files, want := range map[string]string{"1-5 1-5": "1 <nil>", "1-5 8-9": "1 8-9: records 6 to 7", "1-5 odd": "1 odd: cannot read what follows record 5"} {
		chain, err := Open(strings.Fields(files)...)
		must(t, err)
		var count int
		err = chain.Notices(t.Context(), func(*logv1.Notice) error { count++; return nil })
		if chain.Close(); !strings.HasPrefix(fmt.Sprint(count, " ", err), want) {
			t.Errorf("%s gave %d notices and %v, want %s", files, count, err, want)
		}
	}
}

// FuzzReader has files as they are. FuzzEntries gets past the checksums.
func FuzzReader(f *testing.F) {
	tape := logtest.NewYear(f)
	file := export(f, tape, 5, 9, nil)
	f.Add(file)
	f.Add(decompress(f, file))
	f.Fuzz(func(t *testing.T, file []byte) {
		records, err := read(file)
		if again, _ := read(file[:len(file)/2]); err == nil && (len(again) > len(records) || !same(again, records[:len(again)])) {
			t.Error("half of a file gave what the whole did not")
		}
	})
}

func FuzzEntries(f *testing.F) {
	in := bytes.NewReader(decompress(f, export(f, logtest.NewYear(f), 9, 9, nil))[len(magic+"1\n"):])
	var entries [4][]byte
	var unframer framer
	for i := range entries {
		var err error
		entries[i], err = unframer.unframe(in, new(bytes.Buffer))
		must(f, err)
	}
	f.Add(entries[0], entries[1], entries[2], entries[3])
	f.Fuzz(func(t *testing.T, header, snapshot, record, trailer []byte) {
		var fr framer
		path := filepath.Join(t.TempDir(), "file")
		must(t, os.WriteFile(path, slices.Concat([]byte(magic+"1\n"), fr.frame(header), fr.frame(snapshot), fr.frame(record), fr.frame(trailer)), 0o600))
		end, err := ReadEnd(t.Context(), path)
		chain, unopened := Open(path)
		if unopened != nil {
			return
		}
		defer chain.Close()
		var last state.Digest
		if _, unfolded := replay.Fold(t.Context(), chain, replay.Span{}, func(step replay.Step) error {
			last = step.State.Digest
			return nil
		}); unfolded == nil && (err != nil || last != end.Digest) {
			t.Errorf("it folds to %x, and its end is %+v and %v", last, end, err)
		}
	})
}
