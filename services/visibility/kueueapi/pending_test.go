package kueueapi

import (
	"fmt"
	"slices"
	"testing"

	"usher.dev/usher/libs/eventlog/logtest"
	"usher.dev/usher/libs/state"
)

func TestAWindowFarBackInLine(t *testing.T) {
	tape := logtest.NewTape(t)
	tape.Observe(logtest.ClusterQueue("main", 1))
	for _, team := range []string{"x", "y"} {
		tape.Observe(append(logtest.Jobs(team, team, 500, 1), logtest.LocalQueue(team, "default", "main", 1))...)
	}
	s := tape.State
	for only, want := range map[*state.LocalQueue][]string{
		nil:                          {"job-x201 400 200", "job-y201 401 200"},
		s.LocalQueue("y", "default"): {"job-y401 801 400", "job-y402 803 401"},
	} {
		var got []string
		for _, w := range walk(s, nil, s.ClusterQueue("main"), only, window{offset: 400, limit: 2}, 500) {
			got = append(got, fmt.Sprint(w.Name, " ", w.PositionInClusterQueue, " ", w.PositionInLocalQueue))
		}
		if !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
