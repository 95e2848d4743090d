package kinds

import corev1 "k8s.io/api/core/v1"

// Reading is what a Definition finds in one object.
type Reading struct {
	// Ignored says that the object starts no pods of its own, and so is never managed.
	Ignored bool
	// Refusal is the message of the first rule that refuses the object.
	Refusal string
	// Defect says why its pod sets cannot be read, and then there are none.
	Defect string

	PodSets []PodSet
	// PriorityClass is the pods' class, if the object names one, or else the first that a template names.
	PriorityClass string

	Suspended, Active, Ready bool
	// Failed is false, and Message empty, until it has finished.
	Finished, Failed bool
	// Message is what the object says of its end.
	Message string

	// Notes name the expressions that failed and fell back on their defaults. That is usual
	// for a field that is yet to be set, so they are only for whoever writes a definition.
	Notes []string
}

// PodSet is some pods that are alike.
type PodSet struct {
	Name string
	// Reclaimable is how many of Count it will never need again.
	Count, Reclaimable int32

	// At is where the object has the template. It has no wildcard.
	At       Path
	Template corev1.PodTemplateSpec
	// Defaulted says that nothing is there, and Template is the one that the operator would use.
	Defaulted bool
	// Sidecars are containers that the operator adds to each pod.
	Sidecars []corev1.Container
}
