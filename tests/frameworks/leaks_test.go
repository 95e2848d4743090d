package frameworks

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"usher.dev/usher/libs/expect"
	"usher.dev/usher/tests/rig"
)

func (c *cluster) testLeaks(t *testing.T) {
	const cycles = 50
	m := c.newTeam(t)
	// Each job needs the whole quota, so it starts only if the last one's has been freed.
	manifest := m.with(m.manifest(cycled, "train"), cycled.size, fmt.Sprint(quota))
	arrive := func() {
		m.establish(cycled)
		m.awaitStarted(m.apply(manifest))
	}

	// Both counts are taken with the CRD in place, since a stray informer can watch only then.
	arrive()
	before := m.census()
	for range cycles {
		m.uninstall(cycled)
		arrive()
	}
	var after census
	m.eventually("the counts to fall to what they were", func() error {
		after = m.census()
		// The slack is for work in hand and for the garbage collector, which watches what it finds.
		return errors.Join(
			atMost("goroutines", after.goroutines, before.goroutines+20),
			atMost("watches of the kind", after.kindWatches, before.kindWatches+1),
			atMost("watches of CRDs", after.crdWatches, before.crdWatches+1),
		)
	})
	t.Logf("before: %+v, after: %+v", before, after)
	m.awaitHolders(1)
}

type census struct{ goroutines, kindWatches, crdWatches int }

func (m *team) census() census {
	m.t.Helper()
	usher, err := rig.Get(m.t, "http://"+m.usher.Address+"/metrics")
	check(m.t, err)
	server, err := m.client.Discovery().RESTClient().Get().AbsPath("/metrics").DoRaw(m.t.Context())
	check(m.t, err)
	watches := func(resource string) int {
		return total(m.t, string(server), "apiserver_longrunning_requests{", `verb="WATCH"`, `resource="`+resource+`"`)
	}
	return census{total(m.t, usher, "go_goroutines "), watches(cycled.plural()), watches("customresourcedefinitions")}
}

// total sums the samples that start with prefix and have those labels. There must be some.
func total(t testing.TB, metrics, prefix string, labels ...string) (sum int) {
	t.Helper()
	for line := range strings.Lines(metrics) {
		if strings.HasPrefix(line, prefix) && expect.Says(line, labels...) == nil {
			value, err := strconv.Atoi(strings.TrimSpace(line[strings.LastIndex(line, " "):]))
			check(t, err)
			sum += value
		}
	}
	if sum == 0 {
		t.Fatalf("there is no sample of %s with %v", prefix, labels)
	}
	return sum
}

func atMost(what string, got, limit int) error {
	if got > limit {
		return fmt.Errorf("there are %d %s, more than %d", got, what, limit)
	}
	return nil
}
