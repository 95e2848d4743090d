package queues

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	armadapb "usher.dev/usher/proto/armada"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// fields is a queue as it is compared: a value for each path, with none that is empty. Order,
// grouping and repetition of permissions are gone, and so is all that Usher never manages.
type fields map[string]string

// fieldsOf returns none for nil.
func fieldsOf(q *armadapb.Queue) fields {
	f := fields{}
	if q == nil {
		return f
	}
	f["priorityFactor"] = formatNumber(q.PriorityFactor)
	if q.Cordoned {
		f["cordoned"] = "true"
	}
	for key, value := range q.Labels {
		f[labelField(key)] = value
	}
	verbs := map[string][]string{}
	for _, permission := range q.Permissions {
		for _, subject := range permission.Subjects {
			path := fmt.Sprintf("permissions[%s %s]", subject.Kind, subject.Name)
			verbs[path] = append(verbs[path], permission.Verbs...)
		}
	}
	for path, granted := range verbs {
		slices.Sort(granted)
		f[path] = strings.Join(slices.Compact(granted), ", ")
	}
	for class, limits := range q.ResourceLimitsByPriorityClassName {
		for name, fraction := range limits.GetMaximumResourceFraction() {
			f[limitField(class, nil, name)] = formatNumber(fraction)
		}
		for pool, limits := range limits.GetMaximumResourceFractionByPool() {
			for name, fraction := range limits.GetMaximumResourceFraction() {
				f[limitField(class, &pool, name)] = formatNumber(fraction)
			}
		}
	}
	maps.DeleteFunc(f, func(_, value string) bool { return value == "" })
	return f
}

func labelField(key string) string { return "labels[" + key + "]" }

func limitField(class string, pool *string, resource string) string {
	path := "resourceLimitsByPriorityClassName[" + class + "]"
	if pool != nil {
		path += ".maximumResourceFractionByPool[" + *pool + "]"
	}
	return path + ".maximumResourceFraction[" + resource + "]"
}

func formatNumber(value float64) string { return strconv.FormatFloat(value, 'g', -1, 64) }

// compare returns the fields in which two queues differ, in order. Either may be nil.
func compare(before, after *armadapb.Queue) (differences []*logv1.ArmadaDifference) {
	was, is := fieldsOf(before), fieldsOf(after)
	either := maps.Clone(was)
	maps.Copy(either, is)
	for _, path := range slices.Sorted(maps.Keys(either)) {
		if was[path] != is[path] {
			differences = append(differences, &logv1.ArmadaDifference{Field: path, Before: was[path], After: is[path]})
		}
	}
	return differences
}

// lacking returns, in order, the fields that are wanted and that the live queue does not have at all.
func lacking(wanted, live *armadapb.Queue) (paths []string) {
	for _, difference := range compare(wanted, live) {
		if difference.After == "" {
			paths = append(paths, difference.Field)
		}
	}
	return paths
}

// ByName indexes a listing.
func ByName(listing []*armadapb.Queue) map[string]*armadapb.Queue {
	byName := make(map[string]*armadapb.Queue, len(listing))
	for _, queue := range listing {
		byName[queue.Name] = queue
	}
	return byName
}
