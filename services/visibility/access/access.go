// Package access finds out who is asking, and what they may see.
//
// # Invariants
//
//   - Only the API server says yes, and its word is kept for Freshness. Without its word
//     the answer is Unavailable, however often it has said yes before.
//   - A token goes to the API server and nowhere else. Caches hold its hash, and no error
//     or log line holds either.
//   - Every cache has a size, and every kind of review a lane of its own with a width and
//     a rate. Unknown tokens can crowd out only other unknown tokens.
package access

import (
	"context"
	"net/http"
	"slices"
	"strings"
)

// Gate stands before every answer. Its errors are gRPC statuses.
type Gate interface {
	// Scope returns what the holder of ctx's token may see, and fails if that is nothing.
	// named is the namespace that they ask about, or empty; it fails if they may not see that.
	// inUse lists the namespaces that have queues or workloads, in order.
	Scope(ctx context.Context, named string, inUse func() []string) (Scope, error)
}

// Scope is what one caller may see.
type Scope struct {
	// User is empty if no token is asked for.
	User string
	// Everything is every namespace and queue.
	Everything bool
	// Namespaces is sorted. The caller also sees the ClusterQueues that admit from them.
	Namespaces []string
	// AllQueues adds the other ClusterQueues and cohorts, without their tenants' names.
	AllQueues bool
	// Unsearched says that over MaxNamespaces are in use and none was named. Namespaces is
	// then empty, which says nothing about the caller's rights.
	Unsearched bool
}

// Sees reports whether the namespace's queues and workloads may be named.
func (s Scope) Sees(namespace string) bool {
	_, found := slices.BinarySearch(s.Namespaces, namespace)
	return s.Everything || found
}

func (s Scope) empty() bool {
	return !s.Everything && !s.AllQueues && !s.Unsearched && len(s.Namespaces) == 0
}

// Open is the Gate of `usher dev` on loopback.
type Open struct{}

// Scope lets anyone see everything.
func (Open) Scope(context.Context, string, func() []string) (Scope, error) {
	return Scope{Everything: true}, nil
}

type tokenKey struct{}

// WithToken passes a request's bearer token on to the Gate.
func WithToken(ctx context.Context, token string) context.Context {
	return context.WithValue(ctx, tokenKey{}, token)
}

// Token returns what WithToken was given, or nothing.
func Token(ctx context.Context) string {
	token, _ := ctx.Value(tokenKey{}).(string)
	return token
}

// NamespacesHeader lets a caller say, with commas between them, among which namespaces their
// own are to be sought when over MaxNamespaces are in use.
const NamespacesHeader = "Usher-Namespaces"

type hintKey struct{}

// WithHint passes on the value of that header.
func WithHint(ctx context.Context, namespaces string) context.Context {
	return context.WithValue(ctx, hintKey{}, namespaces)
}

// Hint returns the names in what WithHint was given.
func Hint(ctx context.Context) []string {
	namespaces, _ := ctx.Value(hintKey{}).(string)
	return strings.Fields(strings.ReplaceAll(namespaces, ",", " "))
}

// BearerToken returns the token in a request's Authorization header, or nothing.
func BearerToken(r *http.Request) string {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return ""
}
