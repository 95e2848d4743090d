package ledger

import (
	"math"
	"strconv"

	"usher.dev/usher/libs/armada/queues"
	"usher.dev/usher/libs/readmodel"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

type difference struct {
	Field  string  `json:"field"`
	Before *string `json:"before"`
	After  *string `json:"after"`
}

// differencesOf returns a list, since the log cuts long fields short and two may then be the same.
func differencesOf(c *logv1.ArmadaChange) readmodel.JSON[[]difference] {
	list := []difference{}
	for _, d := range c.Differences {
		list = append(list, difference{d.Field, present(d.Before), present(d.After)})
	}
	return readmodel.JSON[[]difference]{Value: list}
}

func present(value string) *string {
	if value == "" {
		return nil
	}
	return &value
}

// specOf puts a definition in the form that auditors know from the resource.
func specOf(d *logv1.ArmadaDefinition) readmodel.JSON[queues.Spec] {
	spec := queues.Spec{PriorityFactor: number(d.PriorityFactor), Cordoned: d.Cordoned}
	for _, p := range d.Permissions {
		permission := queues.Permission{Verbs: p.Verbs}
		for _, subject := range p.Subjects {
			permission.Subjects = append(permission.Subjects, queues.Subject{Kind: subject.Kind, Name: subject.Name})
		}
		spec.Permissions = append(spec.Permissions, permission)
	}
	if d.Labels != nil {
		spec.Labels = orEmpty(d.Labels.Entries)
	}
	if d.Limits != nil {
		spec.Limits = map[string]queues.ClassLimits{}
	}
	for _, limit := range d.Limits.GetEntries() {
		class := spec.Limits[limit.PriorityClass]
		if limit.Pool == nil {
			class.Fractions = with(class.Fractions, limit.Resource, number(limit.Fraction))
		} else {
			fractions := with(class.ByPool[*limit.Pool].Fractions, limit.Resource, number(limit.Fraction))
			class.ByPool = with(class.ByPool, *limit.Pool, queues.PoolLimits{Fractions: fractions})
		}
		spec.Limits[limit.PriorityClass] = class
	}
	return readmodel.JSON[queues.Spec]{Value: spec}
}

func orEmpty[V any](m map[string]V) map[string]V {
	if m == nil {
		return map[string]V{}
	}
	return m
}

func with[V any](m map[string]V, key string, value V) map[string]V {
	m = orEmpty(m)
	m[key] = value
	return m
}

// number quotes what JSON has no number for.
func number(value float64) queues.Number {
	text := strconv.FormatFloat(value, 'g', -1, 64)
	if math.IsNaN(value) || math.IsInf(value, 0) {
		text = strconv.Quote(text)
	}
	return queues.Number(text)
}
