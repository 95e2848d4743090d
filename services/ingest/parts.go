package ingest

import (
	"context"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"usher.dev/usher/libs/frameworks"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// A part is a job that another job's controller made, as JobSet's makes Jobs. The owner's quota
// covers it, so it is not queued. Anyone can name an owner, and only the webhook knows who did:
// it decides when the job is created, and leaves its verdict in an annotation that it guards.

// longestChain bounds a walk up the owners, which anyone can make a circle.
const longestChain = 8

// unreviewedOwner returns the job's owner if that is of an enabled kind, and the job from before the webhook.
func (r jobRules) unreviewedOwner(job frameworks.Job) *metav1.OwnerReference {
	owner, framework := frameworks.OwnerOf(job)
	if owner == nil || r.jobs.Definition(framework) == nil || job.GetAnnotations()[frameworks.PartOfAnnotation] != "" {
		return nil
	}
	return owner
}

// isPart trusts the owner that an unreviewed job names, unless that is seen to have no quota
// behind it. The running children of Kueue's jobs are such, and must not be stopped.
func (r jobRules) isPart(job frameworks.Job, namespaceLabels labels.Set) bool {
	for range longestChain {
		reference := r.unreviewedOwner(job)
		if reference == nil {
			owner, _ := frameworks.OwnerOf(job)
			mark := job.GetAnnotations()[frameworks.PartOfAnnotation]
			return owner != nil && mark == string(owner.UID) && mark != "" && mark != frameworks.PartOfNothing // a UID is any text
		}
		if job = r.jobs.Find(string(reference.UID)); job == nil || r.queues(job, namespaceLabels) {
			return true
		}
	}
	return false
}

func (r jobRules) isController(user string, part frameworks.Job) bool {
	_, framework := frameworks.OwnerOf(part)
	definition := r.jobs.Definition(framework)
	return definition != nil && slices.Contains(definition.Controllers, user)
}

// ownerOf returns the job's owner, or nil if that is gone. A controller may be quicker than our
// cache, so it asks the API server unless the cached owner is current.
func (r jobRules) ownerOf(ctx context.Context, job frameworks.Job, current func(owner frameworks.Job) bool) (frameworks.Job, error) {
	reference, framework := frameworks.OwnerOf(job)
	owner := r.jobs.Find(string(reference.UID))
	if owner == nil || !current(owner) {
		var err error
		if owner, err = r.jobs.Get(ctx, framework, job.GetNamespace(), reference.Name); apierrors.IsNotFound(err) {
			return nil, nil
		} else if err != nil {
			return nil, fmt.Errorf("read its owner, %s %s: %w", reference.Kind, reference.Name, err)
		}
	}
	if _, isCustom := owner.(*frameworks.Custom); !isCustom || owner.GetUID() != reference.UID || owner.GetNamespace() != job.GetNamespace() {
		return nil, nil
	}
	return owner, nil
}

// markNew gives a job that is being created its verdict.
func (r jobRules) markNew(ctx context.Context, user string, job frameworks.Job, namespaceLabels labels.Set) (warnings []string, err error) {
	setAnnotation(job, frameworks.PartOfAnnotation, "") // an operator may copy its owner's
	if r.unreviewedOwner(job) == nil {
		return nil, nil
	}
	setAnnotation(job, frameworks.PartOfAnnotation, frameworks.PartOfNothing)
	owner, err := r.ownerOf(ctx, job, func(frameworks.Job) bool { return true })
	switch _, framework := frameworks.OwnerOf(job); {
	case err != nil && r.isController(user, job) && (r.queues(job, namespaceLabels) || r.takesDefaultQueue(job, namespaceLabels)):
		return nil, err // its controller tries again, and that is better than counting it twice
	case owner == nil || !r.queues(owner, namespaceLabels) && !r.isPart(owner, namespaceLabels):
	case r.isController(user, job):
		setAnnotation(job, frameworks.PartOfAnnotation, string(owner.GetUID()))
	default:
		warnings = []string{fmt.Sprintf("metadata.ownerReferences: its owner's quota does not cover it, because %s is not listed under integrations.controllers for %s", user, framework)}
	}
	return warnings, nil
}

// keepMark carries the verdict over an update. It holds for one owner only.
func (r jobRules) keepMark(old, job frameworks.Job) {
	mark := old.GetAnnotations()[frameworks.PartOfAnnotation]
	setAnnotation(job, frameworks.PartOfAnnotation, mark)
	was, wasIn := frameworks.OwnerOf(old)
	is, isIn := frameworks.OwnerOf(job)
	if (wasIn != isIn || was != nil && is != nil && was.UID != is.UID) && (mark != "" || r.unreviewedOwner(job) != nil) {
		setAnnotation(job, frameworks.PartOfAnnotation, frameworks.PartOfNothing)
	}
}

// reviewPart keeps a part within what its owner was admitted for. On create, old is nil.
func (r jobRules) reviewPart(ctx context.Context, user string, old, part frameworks.Job) error {
	reference, framework := frameworks.OwnerOf(part)
	definition, begins := r.jobs.Definition(framework), !part.Suspended() && (old == nil || old.Suspended())
	switch {
	case r.isController(user, part):
		if begins {
			return r.reviewResumption(ctx, definition, old, part)
		}
	case definition == nil && old.Suspended():
		// Its owner's kind is no longer enabled, so we do not know its controller.
	case begins || !proto.Equal(podsOf(old), podsOf(part)):
		return fmt.Errorf("it runs on the quota of %s %s, so only that one's controller may resume it or change its pods; %s is not listed under integrations.controllers for %s",
			reference.Kind, reference.Name, user, framework)
	}
	return nil
}

func podsOf(job frameworks.Job) *logv1.Demand {
	return &logv1.Demand{PodSets: job.Describe().Demand.PodSets}
}

// setAnnotation removes it for an empty value.
func setAnnotation(object metav1.Object, key, value string) {
	annotations := object.GetAnnotations()
	switch _, found := annotations[key]; {
	case value == "" && !found:
		return
	case value == "":
		delete(annotations, key)
	case annotations == nil:
		annotations = map[string]string{key: value}
	default:
		annotations[key] = value
	}
	object.SetAnnotations(annotations)
}
