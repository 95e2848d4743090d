package queues

import (
	"cmp"
	"maps"

	"google.golang.org/protobuf/proto"

	armadapb "usher.dev/usher/proto/armada"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// overlay returns a copy of q with the definition's fields and the mark. Labels or limits
// that the previous definition had, and this one leaves out, go with it. A cordon stays.
func overlay(q *armadapb.Queue, d, previous *logv1.ArmadaDefinition, mark Mark) *armadapb.Queue {
	q = proto.CloneOf(q)
	q.PriorityFactor, q.Permissions = d.PriorityFactor, nil
	for _, p := range d.Permissions {
		permission := &armadapb.Queue_Permissions{Verbs: p.Verbs}
		for _, subject := range p.Subjects {
			permission.Subjects = append(permission.Subjects, &armadapb.Queue_Permissions_Subject{Kind: subject.Kind, Name: subject.Name})
		}
		q.Permissions = append(q.Permissions, permission)
	}
	if d.Cordoned != nil {
		q.Cordoned = *d.Cordoned
	}
	if cmp.Or(d.Limits, previous.GetLimits()) != nil {
		q.ResourceLimitsByPriorityClassName = nest(d.Limits.GetEntries())
	}
	labels := map[string]string{}
	if cmp.Or(d.Labels, previous.GetLabels()) != nil {
		maps.Copy(labels, d.Labels.GetEntries())
	} else {
		maps.Copy(labels, q.Labels)
	}
	maps.Copy(labels, mark.labels())
	q.Labels = labels
	return q
}

func nest(limits []*logv1.ArmadaLimit) map[string]*armadapb.PriorityClassResourceLimits {
	classes := map[string]*armadapb.PriorityClassResourceLimits{}
	for _, limit := range limits {
		class := classes[limit.PriorityClass]
		if class == nil {
			class = &armadapb.PriorityClassResourceLimits{
				MaximumResourceFraction:       map[string]float64{},
				MaximumResourceFractionByPool: map[string]*armadapb.PriorityClassPoolResourceLimits{},
			}
			classes[limit.PriorityClass] = class
		}
		if limit.Pool == nil {
			class.MaximumResourceFraction[limit.Resource] = limit.Fraction
			continue
		}
		if class.MaximumResourceFractionByPool[*limit.Pool] == nil {
			class.MaximumResourceFractionByPool[*limit.Pool] = &armadapb.PriorityClassPoolResourceLimits{MaximumResourceFraction: map[string]float64{}}
		}
		class.MaximumResourceFractionByPool[*limit.Pool].MaximumResourceFraction[limit.Resource] = limit.Fraction
	}
	return classes
}
