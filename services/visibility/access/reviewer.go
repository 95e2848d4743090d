package access

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"usher.dev/usher/libs/host"
)

const (
	// Freshness is how long the API server's word is taken.
	Freshness = 10 * time.Second
	// searchFreshness holds for the denials in a search, which are most of all reviews.
	searchFreshness = time.Minute

	maxTokenBytes = 64 << 10
	maxTokens     = 4096
	maxVerdicts   = 1 << 16
)

var (
	errNoToken     = status.Error(codes.Unauthenticated, "a Kubernetes token is needed, in the header `Authorization: Bearer TOKEN`; `kubectl create token` makes one")
	errBadToken    = status.Error(codes.Unauthenticated, "the cluster does not accept this token; it may have expired, or be another cluster's")
	errUnreachable = status.Error(codes.Unavailable, "the Kubernetes API server cannot be asked who may see what; the replica's log says why")
)

// User is who the API server takes a caller for.
type User struct {
	authenticationv1.UserInfo
	key string // a hash of all that an authorizer can go by
}

// NewUser takes the word of whoever calls it.
func NewUser(info authenticationv1.UserInfo) *User {
	text, _ := json.Marshal(info) // it holds only strings
	return &User{info, hash(text)}
}

func hash(data []byte) string {
	sum := sha256.Sum256(data)
	return string(sum[:])
}

// Right is a verb on a resource or, if Path is set, on that URL.
type Right struct {
	Verb, Group, Version, Resource, Subresource, Namespace, Name string

	Path string
}

// Reviewer asks the API server who a caller is and what they may do. Its errors are gRPC statuses.
type Reviewer struct {
	client kubernetes.Interface
	health *host.Dependency

	// Bad tokens have a memory of their own, so that they cannot push good ones out.
	users    memory[*User]
	rejected memory[struct{}]
	verdicts memory[bool]

	strangers, members, searches *lane
}

// NewReviewer does not connect.
func NewReviewer(cluster *rest.Config, service *host.Service) (*Reviewer, error) {
	cluster = rest.CopyConfig(cluster)
	cluster.QPS, cluster.RateLimiter = -1, nil // one limit for all would let strangers hold up members
	client, err := kubernetes.NewForConfig(cluster)
	if err != nil {
		return nil, err
	}
	health, err := service.Dependency("kubernetes")
	return &Reviewer{
		client: client, health: health,
		users: newMemory[*User](maxTokens), rejected: newMemory[struct{}](maxTokens), verdicts: newMemory[bool](maxVerdicts),
		strangers: newLane(4, 50, "too many new tokens are waiting to be checked"),
		members:   newLane(16, 500, "too many rights are waiting to be checked"),
		searches:  newLane(8, 500, "too many namespaces are waiting to be checked"),
	}, err
}

// Run asks a question now and then until ctx ends, so that the log and the metrics tell of
// an outage or a missing right before a user meets it, and of its end.
func (r *Reviewer) Run(ctx context.Context) {
	for ctx.Err() == nil {
		_, _ = r.review(ctx, r.members, 0, NewUser(authenticationv1.UserInfo{Username: "system:anonymous"}), listWorkloads("")) // it reports
		select {
		case <-time.After(Freshness):
		case <-ctx.Done():
		}
	}
}

// Authenticate returns the holder of a token.
func (r *Reviewer) Authenticate(ctx context.Context, token string) (*User, error) {
	if token == "" {
		return nil, errNoToken
	}
	key := hash([]byte(token))
	if _, age, found := r.rejected.recall(key); found && age < Freshness || len(token) > maxTokenBytes {
		return nil, errBadToken
	}
	lane := r.strangers
	if user, age, found := r.users.recall(key); found && age < Freshness {
		return user, nil
	} else if found {
		lane = r.members
	}
	return share(ctx, lane, key, func(ctx context.Context) (*User, error) {
		asked := time.Now()
		review, err := r.client.AuthenticationV1().TokenReviews().Create(ctx,
			&authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token}}, metav1.CreateOptions{})
		if r.health.Report(err); err != nil {
			return nil, errUnreachable
		}
		if !review.Status.Authenticated { // Status.Error is an authenticator's own text, which may quote the token
			r.users.forget(key)
			r.rejected.keep(key, struct{}{}, asked)
			return nil, errBadToken
		}
		user := NewUser(review.Status.User)
		r.users.keep(key, user, asked)
		return user, nil
	})
}

// Allows reports whether the user has the right.
func (r *Reviewer) Allows(ctx context.Context, user *User, right Right) (bool, error) {
	// No authorizer can deny this group. The aggregator checks an API's health as a member.
	if slices.Contains(user.Groups, "system:masters") {
		return true, nil
	}
	return r.review(ctx, r.members, Freshness, user, right)
}

func (r *Reviewer) review(ctx context.Context, lane *lane, denialFreshness time.Duration, user *User, right Right) (bool, error) {
	key := hash(fmt.Appendf([]byte(user.key), "%q", right))
	if allowed, age, found := r.verdicts.recall(key); found && (allowed && age < Freshness || !allowed && age < denialFreshness) {
		return allowed, nil
	}
	return share(ctx, lane, key, func(ctx context.Context) (bool, error) {
		asked := time.Now()
		review, err := r.client.AuthorizationV1().SubjectAccessReviews().Create(ctx, question(user, right), metav1.CreateOptions{})
		if r.health.Report(err); err != nil {
			return false, errUnreachable
		}
		r.verdicts.keep(key, review.Status.Allowed, asked)
		return review.Status.Allowed, nil
	})
}

func question(user *User, right Right) *authorizationv1.SubjectAccessReview {
	spec := authorizationv1.SubjectAccessReviewSpec{User: user.Username, UID: user.UID, Groups: user.Groups, Extra: map[string]authorizationv1.ExtraValue{}}
	for key, values := range user.Extra {
		spec.Extra[key] = authorizationv1.ExtraValue(values)
	}
	if right.Path != "" {
		spec.NonResourceAttributes = &authorizationv1.NonResourceAttributes{Verb: right.Verb, Path: right.Path}
	} else {
		spec.ResourceAttributes = &authorizationv1.ResourceAttributes{
			Verb: right.Verb, Group: right.Group, Version: right.Version, Resource: right.Resource, Subresource: right.Subresource,
			Namespace: right.Namespace, Name: right.Name,
		}
	}
	return &authorizationv1.SubjectAccessReview{Spec: spec}
}
