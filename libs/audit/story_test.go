package audit_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"usher.dev/usher/libs/audit"
	"usher.dev/usher/libs/eventlog/logtest"
	"usher.dev/usher/libs/replay"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// The command's tests have a whole story, word for word.

func storiesOf(t *testing.T, l *logtest.Tape, limit int) []*audit.Story {
	t.Helper()
	stories, err := audit.Stories(t.Context(), l, replay.Span{}, "a", "big", limit)
	must(t, err)
	return stories
}

func wantMoments(t *testing.T, story *audit.Story, want string) {
	t.Helper()
	var got []string
	for _, m := range story.Moments {
		text := strings.TrimSuffix(string(m.Type)+":"+m.Reason, ":")
		for _, other := range m.Others {
			text += ":" + other.Name
		}
		if m.Lasted != nil {
			text += fmt.Sprint(":", time.Duration(*m.Lasted))
		}
		got = append(got, text)
	}
	if got := strings.Join(got, " "); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestOnlyThoseThatCameLaterAndCompetePassAJob(t *testing.T) {
	l := logtest.NewTape(t)
	main, near, far := logtest.ClusterQueue("main", 8), logtest.ClusterQueue("near", 1), logtest.ClusterQueue("far", 8)
	main.GetClusterQueue().Cohort, near.GetClusterQueue().Cohort = "all", "all"
	l.Observe(main, near, far, logtest.LocalQueue("a", "default", "main", 1), logtest.LocalQueue("n", "default", "near", 1), logtest.LocalQueue("f", "default", "far", 1))
	l.Submit("a", "earlier", 2, 0)
	l.Submit("a", "big", 9, 0)
	l.Submit("a", "small", 1, 0)
	l.Submit("a", "urgent", 1, 5)
	l.Submit("f", "elsewhere", 1, 0)
	l.Submit("n", "own", 1, 0)
	l.Admit()
	l.Wait(time.Minute)
	l.Submit("n", "loan", 1, 0)
	l.Admit()
	story := storiesOf(t, l, 10)[0]
	wantMoments(t, story, "Submitted Queued Passed:HigherPriority:urgent Passed:Fitted:small Waiting:InsufficientQuota:1m0s Passed:Borrowed:loan")

	if short := storiesOf(t, l, 1)[0]; short.Omitted[audit.Passed] != 2 || short.PassedBy["a/default"] != 2 || short.PassedBy["n/default"] != 1 {
		t.Errorf("with a limit: %+v", short)
	}
}

func TestEachWaitHasItsReasonAndEachJobOfANameItsStory(t *testing.T) {
	l := logtest.NewTape(t)
	l.Submit("a", "big", 9, 0)
	l.Wait(time.Minute)
	l.Observe(logtest.LocalQueue("a", "default", "main", 1))
	l.Wait(2 * time.Minute)
	l.Observe(logtest.ClusterQueue("main", 8))
	l.Wait(3 * time.Minute)
	l.Change("a", "big", func(w *logv1.Workload) { w.Inactive = true })
	l.Wait(4 * time.Minute)
	l.Delete("a", "big")
	l.Wait(time.Hour)
	again := logtest.Job("a", "big", 1)
	again.Uid = "another"
	l.Observe(again)
	l.Admit()

	stories := storiesOf(t, l, 10)
	if len(stories) != 2 || stories[0].Waited != audit.Seconds(10*time.Minute) || stories[1].UID != "another" {
		t.Fatalf("%+v", stories)
	}
	wantMoments(t, stories[0], "Submitted Queued Waiting:LocalQueueMissing:1m0s Waiting:ClusterQueueMissing:2m0s Waiting:NeverFits:3m0s Held:Pending:4m0s Deleted")
	wantMoments(t, stories[1], "Submitted Queued Admitted")
}
