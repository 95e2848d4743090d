package kueueapi

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/kueue/apis/visibility/v1beta1"
	"sigs.k8s.io/kueue/apis/visibility/v1beta2"

	"usher.dev/usher/services/visibility/access"
)

// answerTimeout is the API server's own limit on a request.
const answerTimeout = time.Minute

// versions has the preferred one first.
var versions = []schema.GroupVersion{v1beta2.GroupVersion, v1beta1.GroupVersion}

// route answers a known user with an object, or with one of Kubernetes's errors.
type route func(*http.Request, *access.User) (any, error)

func (s *Server) handler() http.Handler {
	mux := http.NewServeMux()
	for path, document := range discovery() {
		mux.Handle(path, s.serve(func(r *http.Request, user *access.User) (any, error) {
			return document, s.authorize(r, user, access.Right{Verb: "get", Path: r.URL.Path})
		}))
	}
	for _, version := range versions {
		prefix := "/apis/" + version.String()
		mux.Handle(prefix+"/clusterqueues/{name}/pendingworkloads", s.serve(s.pending(version, "clusterqueues")))
		mux.Handle(prefix+"/namespaces/{namespace}/localqueues/{name}/pendingworkloads", s.serve(s.pending(version, "localqueues")))
	}
	// That includes OpenAPI, which the API server does without.
	mux.Handle("/", s.serve(func(*http.Request, *access.User) (any, error) {
		return nil, apierrors.NewGenericServerResponse(http.StatusNotFound, "", schema.GroupResource{}, "", "", 0, false)
	}))
	return mux
}

func (s *Server) serve(answer route) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(answerTimeout)) // every net/http server has deadlines
		var body any
		user, err := s.authenticate(r)
		if err == nil {
			body, err = answer(r, user)
		}
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Cache-Control", "no-cache, private")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		if err != nil {
			failure := describe(err)
			body = failure
			w.WriteHeader(int(failure.Code))
		}
		_ = json.NewEncoder(w).Encode(body) // the client may have gone
	}
}

func (s *Server) authenticate(r *http.Request) (*access.User, error) {
	if user := s.proxy.user(r); user != nil {
		return user, nil
	}
	return s.config.Reviewer.Authenticate(r.Context(), access.BearerToken(r))
}

// authorize also refuses any method but GET, which is all that a right is asked for.
func (s *Server) authorize(r *http.Request, user *access.User, right access.Right) error {
	if r.Method != http.MethodGet {
		return apierrors.NewGenericServerResponse(http.StatusMethodNotAllowed, r.Method, schema.GroupResource{}, "", "", 0, false)
	}
	if allowed, err := s.config.Reviewer.Allows(r.Context(), user, right); allowed || err != nil {
		return err
	}
	what := fmt.Sprintf("resource %q in API group %q", right.Resource+"/"+right.Subresource, right.Group)
	switch {
	case right.Path != "":
		what = fmt.Sprintf("path %q", right.Path)
	case right.Namespace != "":
		what += fmt.Sprintf(" in the namespace %q", right.Namespace)
	default:
		what += " at the cluster scope"
	}
	return apierrors.NewForbidden(schema.GroupResource{Group: right.Group, Resource: right.Resource}, right.Name,
		fmt.Errorf("user %q cannot get %s", user.Username, what))
}

// describe also takes the Reviewer's errors.
func describe(err error) metav1.Status {
	failure, ok := errors.AsType[*apierrors.StatusError](err)
	if review := status.Convert(err); !ok && review.Code() == codes.Unauthenticated {
		failure = apierrors.NewUnauthorized(review.Message())
	} else if !ok {
		failure = apierrors.NewServiceUnavailable(review.Message())
	}
	described := failure.Status()
	described.APIVersion, described.Kind = "v1", "Status"
	return described
}
