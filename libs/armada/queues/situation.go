package queues

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"

	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Situation is all that decides about one queue name, but for what Armada has.
type Situation struct {
	state.ArmadaQueue
	// Link has the server and the namespaces. It may be nil.
	Link *logv1.ArmadaLink
	// Cluster is this cluster's ID.
	Cluster string
	// Uninstalling says that the CRD is being deleted, which is no wish to delete every queue.
	Uninstalling bool
	// Freed are the UIDs of resources that are being deleted and lack the finalizer. To remove
	// it by hand is to give the queue up.
	Freed []string
}

// VerdictOn returns the last about a resource, which may be about an earlier generation, or nil.
// One that is not honoured has none in the log, or anyone could make queue-sync write to that.
func (s Situation) VerdictOn(resource *logv1.Object) *logv1.ArmadaVerdict {
	switch {
	case s.Link.GetServer() == "":
		verdict := newVerdict(resource, ReasonNotConfigured, "queue-sync was started without --armada-url")
		verdict.Released = resource.GetArmadaQueue().Deleting && !s.deletes(resource)
		return verdict
	case !s.honours(resource):
		verdict := newVerdict(resource, ReasonNamespaceNotListed,
			fmt.Sprintf("Namespace %s is not in queue-sync's --armada-namespaces, so this resource has no effect", resource.Namespace))
		verdict.Released = true
		return verdict
	}
	return s.Verdict(resource.Uid)
}

// AsksArmada reports whether Plan depends on what Armada has.
func (s Situation) AsksArmada() bool { return slices.ContainsFunc(s.Resources, s.honours) }

// Unfinished reports whether the log alone shows that there is work to do.
func (s Situation) Unfinished() bool {
	honoured, own := s.honoured(), s.Standing.GetOwnership()
	// A write that an invalid spec has interrupted waits for a valid one.
	writing := own.GetWriting() != nil && s.Resource(own.Uid).GetArmadaQueue().GetDefect() == ""
	return !s.AsksArmada() || writing || len(s.Standing.GetVerdicts()) != len(honoured) ||
		slices.ContainsFunc(honoured, func(r *logv1.Object) bool {
			verdict := s.Verdict(r.Uid)
			return verdict.GetGeneration() != r.GetArmadaQueue().Generation || verdict.GetReason() == ReasonArmadaError
		})
}

// Deleting reports whether a resource is being deleted, and so whether Uninstalling matters.
func (s Situation) Deleting() bool {
	return slices.ContainsFunc(s.Resources, func(r *logv1.Object) bool { return r.GetArmadaQueue().Deleting })
}

func (s Situation) honours(resource *logv1.Object) bool {
	return s.Link.GetServer() != "" && slices.Contains(s.Link.Namespaces, resource.Namespace)
}

func (s Situation) honoured() []*logv1.Object {
	return slices.DeleteFunc(slices.Clone(s.Resources), func(r *logv1.Object) bool { return !s.honours(r) })
}

func (s Situation) deletes(resource *logv1.Object) bool {
	return resource.GetArmadaQueue().DeleteQueue && !s.Uninstalling && !slices.Contains(s.Freed, resource.Uid)
}

// Resource returns the one with that UID, or nil.
func (s Situation) Resource(uid string) *logv1.Object {
	return first(s.Resources, func(r *logv1.Object) bool { return r.Uid == uid })
}

// holder returns the resource that has the name, or nil: its owner, the one whose mark
// the queue carries, or else the first.
func (s Situation) holder(owner, marked string) *logv1.Object {
	honoured := s.honoured()
	return cmp.Or(
		first(honoured, func(r *logv1.Object) bool { return r.Uid == owner }),
		first(honoured, func(r *logv1.Object) bool { return r.Uid == marked }),
		first(honoured, func(r *logv1.Object) bool { return !r.GetArmadaQueue().Deleting }),
	)
}

func first(resources []*logv1.Object, matches func(*logv1.Object) bool) *logv1.Object {
	if i := slices.IndexFunc(resources, matches); i >= 0 {
		return resources[i]
	}
	return nil
}

func newVerdict(resource *logv1.Object, reason, message string) *logv1.ArmadaVerdict {
	return &logv1.ArmadaVerdict{Uid: resource.Uid, Generation: resource.GetArmadaQueue().Generation, Reason: reason, Message: message}
}

// incidental matches numbers, such as ports and times, and the random IDs that Armada and
// OIDC issuers give a request.
var incidental = regexp.MustCompile(`\[x-request-id: "[^"]*"\]|[0-9a-fA-F-]{8,}|[0-9]+`)

// SameProblem reports whether two errors differ only in what is incidental. Logging each
// retry's would fill the log during an outage.
func SameProblem(a, b string) bool {
	return incidental.ReplaceAllString(a, "") == incidental.ReplaceAllString(b, "")
}
