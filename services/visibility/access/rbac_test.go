package access_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"usher.dev/usher/services/visibility/access"
)

// expect takes the user's name for the token, and the namespaces a, b and c to be in use.
func (c *cluster) expect(user, named string, want any) {
	c.t.Helper()
	scope, err := c.scope("good-"+user, named, "a", "b", "c")
	got := strings.Join(scope.Namespaces, " ")
	if err != nil {
		got = status.Code(err).String()
	}
	if got != fmt.Sprint(want) {
		c.t.Errorf("%s asks about %q: got %s (%v), want %v", user, named, got, err, want)
	}
}

func TestScopeFollowsRights(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, "ann list workloads a", "ann get localqueues c", "ann list workloads idle", "root list workloads", "eve list clusterqueues")
		c.expect("ann", "", "a c")
		c.expect("ann", "c", "a c")
		c.expect("ann", "idle", "a c idle")
		c.expect("ann", "b", codes.PermissionDenied)
		c.expect("bob", "", codes.PermissionDenied)
		if got := fmt.Sprint(c.asked.UID, c.asked.Groups, c.asked.Extra); got != "uid[staff] map[scopes:[read]]" {
			t.Errorf("the authorizer is told %s", got)
		}
		for user, want := range map[string]access.Scope{"root": {User: "root", Everything: true}, "eve": {User: "eve", AllQueues: true}} {
			if got, err := c.scope("good-"+user, "", "a"); err != nil || !cmp.Equal(got, want) {
				t.Errorf("got %+v, %v, want %+v", got, err, want)
			}
		}
	})
}

func TestChangesShowInTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, "ann list workloads a", "ann list workloads b")
		c.expect("ann", "", "a b")
		c.rights = map[string]bool{"ann list workloads a": true, "ann list workloads c": true}
		c.expect("ann", "", "a b")

		time.Sleep(access.Freshness)
		c.expect("ann", "", "a") // a search's denial lasts longer
		c.expect("ann", "c", "a c")
		c.expect("ann", "", "a c")

		c.rights["ann list workloads b"] = true
		time.Sleep(time.Minute)
		c.expect("ann", "", "a b c")

		c.expired = "ann"
		time.Sleep(access.Freshness)
		c.expect("ann", "", codes.Unauthenticated)
	})
}

func TestAnOutageOpensNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, "ann list workloads a", "ann list workloads idle")
		c.expect("ann", "", "a")
		c.down = true
		c.expect("ann", "", "a")
		c.expect("ann", "idle", codes.Unavailable)
		c.expect("bob", "", codes.Unavailable)
		time.Sleep(access.Freshness)
		c.expect("ann", "", codes.Unavailable)
		c.down = false
		c.expect("ann", "", "a")
	})
}

func TestRequestsShareReviews(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, "ann list workloads a")
		for range 2 {
			var requests sync.WaitGroup
			for range 20 {
				requests.Go(func() { c.expect("ann", "", "a") })
				requests.Go(func() { _, _ = c.scope("bad", "") })
			}
			requests.Wait()
		}
		// Two for the cluster, one for a, and two each for b and c.
		if c.tokenReviews != 2 || c.reviews != 7 {
			t.Errorf("%d tokens and %d rights were reviewed", c.tokenReviews, c.reviews)
		}
	})
}

func TestBadTokensCrowdOutOnlyEachOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, "ann list workloads a")
		c.expect("ann", "", "a")
		const seconds = 12
		var flood sync.WaitGroup
		for second := range seconds {
			for i := range 400 {
				flood.Go(func() {
					_, err := c.scope(fmt.Sprint("secret-", second, "-", i), "")
					if code := status.Code(err); code != codes.Unauthenticated && code != codes.Unavailable || strings.Contains(err.Error(), "secret") {
						t.Errorf("a bad token gets %v", err)
					}
				})
			}
			synctest.Wait()
			began := time.Now()
			if c.expect("ann", "", "a"); time.Since(began) > 4*latency { // by the test's own clock
				t.Errorf("a member waited %s", time.Since(began))
			}
			time.Sleep(time.Second)
		}
		flood.Wait()
		if c.tokenReviews > 50*(seconds+6) || c.mostInFlight > 4+4 {
			t.Errorf("the API server had %d tokens to review, and %d requests at once", c.tokenReviews, c.mostInFlight)
		}
	})
}

func TestTooManyNamespacesAreNotSearched(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, "ann list workloads n7", "ann list workloads n8")
		var inUse []string
		for i := range access.MaxNamespaces + 1 {
			inUse = append(inUse, fmt.Sprint("n", i))
		}
		expect := func(named string, inUse []string, want access.Scope) {
			if got, err := c.scope("good-ann", named, inUse...); err != nil || !cmp.Equal(got, want) {
				t.Errorf("got %+v, %v, want %+v", got, err, want)
			}
		}
		expect("", inUse, access.Scope{User: "ann", Unsearched: true})
		expect("n7", inUse, access.Scope{User: "ann", Namespaces: []string{"n7"}})
		if c.reviews != 3 {
			t.Errorf("%d rights were reviewed", c.reviews)
		}
		expect("", inUse[1:], access.Scope{User: "ann", Namespaces: []string{"n7", "n8"}})
	})
}
