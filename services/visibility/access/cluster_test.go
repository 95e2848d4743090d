package access_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/client-go/rest"

	"usher.dev/usher/libs/eventlog/logtest"
	"usher.dev/usher/services/visibility/access"
)

// cluster plays the API server, so that a test can count reviews and move the clock. tests/visibility has a real one.
// The token "good-NAME" is the user NAME's.
type cluster struct {
	*access.Reviewer
	t *testing.T

	mu                     sync.Mutex
	rights                 map[string]bool // as "USER VERB RESOURCE NAMESPACE"
	expired                string
	down                   bool
	tokenReviews, reviews  int
	inFlight, mostInFlight int
	asked                  authorizationv1.SubjectAccessReviewSpec
}

const latency = 20 * time.Millisecond

func newCluster(t *testing.T, rights ...string) *cluster {
	c := &cluster{t: t, rights: map[string]bool{}}
	for _, right := range rights {
		c.rights[right] = true
	}
	var err error
	c.Reviewer, err = access.NewReviewer(&rest.Config{Host: "http://cluster.invalid", Transport: c, ContentConfig: rest.ContentConfig{ContentType: "application/json"}},
		logtest.NewHost(t).Service("visibility"))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func (c *cluster) RoundTrip(r *http.Request) (*http.Response, error) {
	c.mu.Lock()
	c.inFlight++
	c.mostInFlight = max(c.mostInFlight, c.inFlight)
	c.mu.Unlock()
	time.Sleep(latency)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.inFlight--; c.down {
		return nil, errors.New("connection refused")
	}

	var answer any
	var err error
	if strings.HasSuffix(r.URL.Path, "/tokenreviews") {
		var review authenticationv1.TokenReview
		err, answer = json.NewDecoder(r.Body).Decode(&review), &review
		c.tokenReviews++
		review.Status.Error = "nobody has " + review.Spec.Token
		if name, good := strings.CutPrefix(review.Spec.Token, "good-"); good && name != c.expired {
			review.Status = authenticationv1.TokenReviewStatus{Authenticated: true, User: authenticationv1.UserInfo{
				Username: name, UID: "uid", Groups: []string{"staff"}, Extra: map[string]authenticationv1.ExtraValue{"scopes": {"read"}},
			}}
		}
	} else {
		var review authorizationv1.SubjectAccessReview
		err, answer = json.NewDecoder(r.Body).Decode(&review), &review
		c.reviews++
		c.asked = review.Spec
		right := review.Spec.ResourceAttributes
		review.Status.Allowed = c.rights[strings.TrimSpace(fmt.Sprint(review.Spec.User, " ", right.Verb, " ", right.Resource, " ", right.Namespace))]
	}
	response := httptest.NewRecorder()
	response.Header().Set("Content-Type", "application/json")
	err = errors.Join(err, json.NewEncoder(response).Encode(answer))
	return response.Result(), err
}

func (c *cluster) scope(token, named string, inUse ...string) (access.Scope, error) {
	return c.Scope(access.WithToken(c.t.Context(), token), named, func() []string { return inUse })
}
