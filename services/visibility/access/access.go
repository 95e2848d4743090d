// Package access finds out who is asking, and what they may see.
package access

import (
	"context"
	"slices"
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
}

// Sees reports whether the namespace's queues and workloads may be named.
func (s Scope) Sees(namespace string) bool {
	_, found := slices.BinarySearch(s.Namespaces, namespace)
	return s.Everything || found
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
