package frameworks

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/kinds"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Custom is a job whose kind comes from a CRD. It is for one goroutine, even if its object is shared.
type Custom struct {
	*unstructured.Unstructured
	definition *kinds.Definition
	layout     layout
	reading    *kinds.Reading // nil until it is needed, and after each edit
}

// layout is how a kind holds its pod templates. Its edits touch nothing but what a start injects.
type layout interface {
	// own corrects a reading to show the pod sets as the job's owner wrote them.
	own(job *Custom, reading *kinds.Reading)
	// place gives the job the placed pod sets for its own.
	place(job *Custom, own, placed []kinds.PodSet)
	restore(job *Custom)
	// keep brings back what old was placed with, wherever job lacks it.
	keep(job, old *Custom)
}

// NewCustom returns the job that an object is by that definition. Only a TrainJob needs runtimes.
func NewCustom(object *unstructured.Unstructured, definition *kinds.Definition, runtimes Runtimes) *Custom {
	if !definition.HasPodSets() {
		return &Custom{Unstructured: object, definition: definition, layout: rendered{runtimes}}
	}
	return &Custom{Unstructured: object, definition: definition, layout: inline{}}
}

// Copy returns a job that may be edited.
func (c *Custom) Copy() *Custom {
	return &Custom{Unstructured: c.DeepCopy(), definition: c.definition, layout: c.layout, reading: c.reading}
}

// Rendered reports whether its pods follow from another object, and so can seem to change when it has not.
func (c *Custom) Rendered() bool { return !c.definition.HasPodSets() }

// Reading returns what its definition finds in it, less what a start has added. It must not be changed.
func (c *Custom) Reading() *kinds.Reading {
	if c.reading == nil {
		c.reading = new(c.definition.Read(c.Object))
		c.layout.own(c, c.reading)
	}
	return c.reading
}

// Describe implements Job.
func (c *Custom) Describe() *logv1.Workload {
	reading := c.Reading()
	fact := newFact(c, StampOf(c), reading.PriorityClass)
	fact.Draining, fact.Ready = !fact.Running && reading.Active, fact.Running && reading.Ready
	for _, problem := range []string{reading.Refusal, reading.Defect} {
		if problem != "" {
			Block(fact, "%s", problem)
		}
	}
	for i, template := range c.Templates() {
		podSet := &reading.PodSets[i]
		AddPodSet(fact, podSet.Name, podSet.Count, 0, &template)
		fact.Reclaimable = append(fact.Reclaimable, podSet.Reclaimable)
	}
	if !slices.ContainsFunc(fact.Reclaimable, func(pods int32) bool { return pods > 0 }) {
		fact.Reclaimable = nil
	}
	ReadMetadata(fact, c)
	if reading.Failed {
		fact.Finished = outcome(kueue.WorkloadFinishedReasonFailed, reading.Message)
	} else if reading.Finished {
		fact.Finished = outcome(kueue.WorkloadFinishedReasonSucceeded, reading.Message)
	}
	return fact
}

// Templates implements Job. They include the containers that the operator adds.
func (c *Custom) Templates() (templates []corev1.PodTemplateSpec) {
	for _, podSet := range c.Reading().PodSets {
		podSet.Template.Spec.Containers = slices.Concat(podSet.Template.Spec.Containers, podSet.Sidecars)
		templates = append(templates, podSet.Template)
	}
	return templates
}

// Suspended implements Job.
func (c *Custom) Suspended() bool { return c.definition.Suspends(c.Object) }

// Suspend implements Job.
func (c *Custom) Suspend() { c.setSuspended(true) }

func (c *Custom) setSuspended(suspended bool) {
	for _, path := range c.definition.Suspend {
		set(c.Object, path, suspended)
	}
	c.reading = nil
}

// Restore implements Job.
func (c *Custom) Restore() {
	if StampOf(c).HasAdmission() {
		c.layout.restore(c)
		c.reading = nil
	}
}

// Start lets it run under an admission of its present demand, and returns the stamp that says so.
// After an error it is unchanged.
func (c *Custom) Start(epoch uint64, admission *logv1.Admission, updates []*logv1.PodSetUpdate) (Stamp, error) {
	stamp, own := NewStartStamp(epoch, admission), c.Reading().PodSets
	placed := slices.Clone(own)
	for i := range placed {
		injected, err := Inject(&placed[i].Template, c, epoch, admission, i, updates)
		if err != nil {
			return Stamp{}, err
		}
		stamp.PodSets[i].Injected, stamp.PodSets[i].Defaulted = injected, own[i].Defaulted
	}
	c.layout.place(c, own, placed)
	c.setSuspended(false)
	return stamp, nil
}

// KeepPlacement puts back what an update would take from the pods of a started job. Applying
// a manifest again does that, since it replaces whole lists, and so the templates in them.
func (c *Custom) KeepPlacement(old *Custom) {
	if StampOf(c).Started() {
		c.layout.keep(c, old)
		c.reading = nil
	}
}
