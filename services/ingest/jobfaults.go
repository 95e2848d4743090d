package ingest

import (
	"k8s.io/apimachinery/pkg/util/validation/field"

	"usher.dev/usher/libs/frameworks"
)

var (
	labelsPath      = field.NewPath("metadata", "labels")
	annotationsPath = field.NewPath("metadata", "annotations")
)

func changeFaults(old, job frameworks.Job, hasDefaultQueue bool) (faults field.ErrorList) {
	forbid := func(label, why string) { faults = append(faults, field.Forbidden(labelsPath.Key(label), why)) }
	changed := func(label string) bool { return old.GetLabels()[label] != job.GetLabels()[label] }
	removed := func(label string) bool { return changed(label) && job.GetLabels()[label] == "" }
	running, kind := !job.Suspended(), job.GroupVersionKind().Kind

	switch queue := frameworks.QueueLabel; {
	case changed(queue) && running:
		forbid(queue, "can change only while the "+kind+" is suspended")
	case removed(queue) && hasDefaultQueue:
		forbid(queue, "cannot be removed in a namespace that has a LocalQueue named default")
	case removed(queue) && frameworks.StampOf(old).HasAdmission():
		forbid(queue, "cannot be removed until the "+kind+" has stopped and given back its quota")
	}
	if changed(frameworks.MaxExecTimeLabel) && running {
		forbid(frameworks.MaxExecTimeLabel, "can change only while the "+kind+" is suspended")
	}
	switch class := frameworks.PriorityClassLabel; {
	case removed(class):
		forbid(class, "cannot be removed")
	case changed(class) && old.GetLabels()[class] == "" && running:
		forbid(class, "cannot be added to a running "+kind)
	}
	if batch, ok := job.(frameworks.Batch); ok {
		faults = append(faults, resizeFaults(old.(frameworks.Batch).Job, batch.Job)...)
	}
	return faults
}
