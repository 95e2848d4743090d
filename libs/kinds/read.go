package kinds

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
)

// maxReasonBytes bounds a defect or a note, which can quote whatever a tenant wrote.
const maxReasonBytes = 400

// A reader holds one Reading while it is made.
type reader struct {
	Reading
	object map[string]any
}

// Read does not change the object.
func (d *Definition) Read(object map[string]any) Reading {
	r, in := &reader{object: object}, newScope(object)
	r.readStatus(d, in)
	if r.Ignored = orZero(r, "ignore", d.Ignore, in); r.Ignored {
		return r.Reading
	}
	r.PriorityClass = orZero(r, "priorityClass", d.PriorityClass, in)
	r.readRefusal(d.Refuse, in)
	if d.HasPodSets() && r.Defect == "" {
		r.fail(r.readPodSets(d.PodSets, in))
	}
	if r.Defect != "" {
		r.PodSets = nil
	}
	for _, set := range r.PodSets {
		r.PriorityClass = cmp.Or(r.PriorityClass, set.Template.Spec.PriorityClassName)
	}
	return r.Reading
}

func (r *reader) readStatus(d *Definition, in scope) {
	r.Suspended = d.Suspends(r.object)
	// Only cost can have made a defect so far. An object must not hide its pods by being large.
	r.Active = orZero(r, "active", d.Active, in)
	r.Active = r.Active || r.Defect != ""
	if r.Finished = orZero(r, "finished", d.Finished, in); r.Finished {
		r.Failed = orZero(r, "failed", d.Failed, in)
		r.Message = orZero(r, "message", d.Message, in)
	}
	if r.Ready = r.Active; d.Ready != nil {
		r.Ready = orZero(r, "ready", d.Ready, in)
	}
}

func (r *reader) readRefusal(rules []RefusalRule, in scope) {
	for i, rule := range rules {
		refused, err := rule.When.eval(in, false)
		if err != nil {
			r.fail(fmt.Errorf("refuse[%d].when: %w", i, err))
		} else if refused {
			r.Refusal = rule.Message
			return
		}
	}
}

// orZero evaluates an expression that may well fail, as on a status that is yet to be written.
func orZero[T Result](r *reader, name string, e *Expression[T], in scope) T {
	result, err := e.eval(in, *new(T))
	if errors.Is(err, errTooCostly) {
		r.fail(fmt.Errorf("%s: %w", name, err))
	} else if err != nil {
		r.Notes = append(r.Notes, clip(name+": "+err.Error()))
	}
	return result
}

// fail keeps the first error as the defect.
func (r *reader) fail(err error) {
	if err != nil && r.Defect == "" {
		r.Defect = clip(err.Error())
	}
}

func clip(reason string) string {
	if len(reason) > maxReasonBytes {
		reason = reason[:maxReasonBytes] + "…"
	}
	return strings.ToValidUTF8(reason, "")
}
