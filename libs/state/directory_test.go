package state

import (
	"slices"
	"strings"
	"testing"

	logv1 "usher.dev/usher/proto/usher/log/v1"
)

func TestTheDirectoryIsTheSameWheneverItBegins(t *testing.T) {
	job := func(uid, version, namespace, name string) *logv1.Event {
		return observed(&logv1.Object{Uid: uid, Version: version, Namespace: namespace, Name: name, Kind: &logv1.Object_Workload{Workload: &logv1.Workload{}}})
	}
	events := []*logv1.Event{
		job("4", "1", "b", "y"), job("1", "1", "a", "z"), job("3", "1", "b", "y"), job("2", "1", "b", "x"), job("gone", "1", "c", "a"),
		job("5", "1", "a", "renamed"), gone("gone", ""), job("5", "2", "d", "a"),
	}
	for begins := range len(events) + 1 {
		s := New()
		apply(t, s, record(noon, events[:begins]...))
		s.KeepDirectory()
		apply(t, s, record(noon, events[begins:]...))
		for from, want := range map[[3]string]string{{}: "1 2 3 4 5", {"b", "y", "4"}: "4 5", {"ab", "z"}: "2 3 4 5", {"e"}: ""} {
			var uids []string
			for _, w := range slices.Collect(s.WorkloadsFrom(from[0], from[1], from[2])) {
				uids = append(uids, w.Object.Uid)
			}
			if got := strings.Join(uids, " "); got != want {
				t.Errorf("begun after %d events, from %q: got %q, want %q", begins, from, got, want)
			}
		}
	}
}
