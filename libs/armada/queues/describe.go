package queues

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"
	kjson "sigs.k8s.io/json"

	"usher.dev/usher/libs/frameworks"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// maxDefinitionBytes keeps every record about a queue well within the log's limit.
const maxDefinitionBytes = 64 << 10

var (
	subjectKinds = []string{"User", "Group"}
	// Armada stores any other verb, and it grants nothing.
	knownVerbs = []string{"submit", "cancel", "preempt", "reprioritize", "watch"}
)

// FromCluster reads an object that the API server returned. It fails for one that came
// through another CRD than Usher's, which is known by the defaults that it lacks.
func FromCluster(object *unstructured.Unstructured) (*Queue, error) {
	data, err := object.MarshalJSON()
	if err != nil {
		return nil, err
	}
	q := &Queue{}
	if err := kjson.UnmarshalCaseSensitivePreserveInts(data, q); err != nil {
		return nil, err
	}
	if q.Spec.DriftPolicy == "" || q.Spec.DeletionPolicy == "" {
		return nil, errors.New("its CRD is not Usher's, and has dropped its spec")
	}
	return q, nil
}

// FromFile reads an object that no API server has checked. Describe finds the rest of its defects.
func FromFile(object *unstructured.Unstructured) (*Queue, error) {
	if kind := object.GroupVersionKind(); kind != Resource.GroupVersion().WithKind(Kind) {
		return nil, fmt.Errorf("it is a %s of %s, and must be a %s of %s", kind.Kind, kind.GroupVersion(), Kind, Resource.GroupVersion())
	}
	data, err := object.MarshalJSON()
	if err != nil {
		return nil, err
	}
	q := &Queue{}
	if unknown, err := kjson.UnmarshalStrict(data, q); err != nil || len(unknown) > 0 {
		return nil, cmp.Or(err, errors.Join(unknown...))
	}
	return q, checkName(q.Name)
}

func checkName(name string) error {
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return fmt.Errorf("the name of a Kubernetes object has from 1 to %d lower-case letters, digits, '-' and '.'", validation.DNS1123SubdomainMaxLength)
	}
	return nil
}

// Describe returns the fact about a resource.
func Describe(q *Queue) *logv1.ArmadaQueue {
	fact := &logv1.ArmadaQueue{
		Generation: q.Generation, CreatedUnix: q.CreationTimestamp.Unix(), Deleting: q.DeletionTimestamp != nil,
		RepairDrift: cmp.Or(q.Spec.DriftPolicy, Repair) == Repair, DeleteQueue: cmp.Or(q.Spec.DeletionPolicy, Delete) == Delete,
		TakeOver: q.Spec.TakeOver, TakeOverFrom: q.Spec.TakeOverFrom,
	}
	var err error
	if fact.Definition, err = q.Spec.define(); err != nil {
		fact.Defect = frameworks.Shorten(err.Error())
	}
	return fact
}

// NoticePruning corrects a fact whose spec has become empty with no edit since the one before,
// which may be nil. That is how a resource reads if it was written while another CRD stood in.
func NoticePruning(fact, before *logv1.ArmadaQueue) {
	blank := Describe(&Queue{})
	isBlank := func(q *logv1.ArmadaQueue) bool {
		blank.Generation, blank.CreatedUnix, blank.Deleting = q.Generation, q.CreatedUnix, q.Deleting
		return proto.Equal(q, blank)
	}
	edits := fact.Generation - before.GetGeneration()
	if fact.Deleting && !before.GetDeleting() {
		edits-- // deletion counts as a generation too
	}
	if before != nil && edits == 0 && isBlank(fact) && !isBlank(before) {
		fact.Definition, fact.Defect = nil, "The spec was lost while another CRD stood in for Usher's. Apply it again"
		fact.RepairDrift, fact.DeleteQueue = before.RepairDrift, before.DeleteQueue
	}
}

// define repeats the CRD's checks, since a file has not been through them.
func (s Spec) define() (_ *logv1.ArmadaDefinition, err error) {
	d := &logv1.ArmadaDefinition{PriorityFactor: 1, Cordoned: s.Cordoned}
	if len(s.PriorityFactor) > 0 && string(s.PriorityFactor) != "null" {
		if d.PriorityFactor, err = parseNumber(s.PriorityFactor); err != nil || d.PriorityFactor < 1 {
			return nil, fmt.Errorf("spec.priorityFactor is %s, and must be a number of at least 1", s.PriorityFactor)
		}
	}
	if d.Permissions, err = s.permissions(); err != nil {
		return nil, err
	}
	if d.Labels, err = s.labels(); err != nil {
		return nil, err
	}
	if d.Limits, err = s.limits(); err != nil {
		return nil, err
	}
	if err := cmp.Or(
		oneOf("spec.driftPolicy", cmp.Or(s.DriftPolicy, Repair), Repair, Report),
		oneOf("spec.deletionPolicy", cmp.Or(s.DeletionPolicy, Delete), Delete, Orphan),
	); err != nil {
		return nil, err
	}
	if size := proto.Size(d); size > maxDefinitionBytes {
		return nil, fmt.Errorf("the spec takes %d KiB, and may take %d", (size+1023)>>10, maxDefinitionBytes>>10)
	}
	return d, nil
}

func (s Spec) permissions() (all []*logv1.ArmadaPermission, _ error) {
	for i, p := range s.Permissions {
		permission := &logv1.ArmadaPermission{Verbs: p.Verbs}
		for j, subject := range p.Subjects {
			path := fmt.Sprintf("spec.permissions[%d].subjects[%d]", i, j)
			if err := oneOf(path+".kind", subject.Kind, subjectKinds...); err != nil {
				return nil, err
			} else if subject.Name == "" {
				return nil, errors.New(path + ".name is empty")
			}
			permission.Subjects = append(permission.Subjects, &logv1.ArmadaSubject{Kind: subject.Kind, Name: subject.Name})
		}
		for j, verb := range p.Verbs {
			if err := oneOf(fmt.Sprintf("spec.permissions[%d].verbs[%d]", i, j), verb, knownVerbs...); err != nil {
				return nil, err
			}
		}
		all = append(all, permission)
	}
	return all, nil
}

func (s Spec) labels() (*logv1.ArmadaLabels, error) {
	if s.Labels == nil {
		return nil, nil
	}
	for _, key := range slices.Sorted(maps.Keys(s.Labels)) {
		switch {
		case key == "" || s.Labels[key] == "":
			return nil, fmt.Errorf("spec.labels has %q: %q, and Armada allows no empty key or value", key, s.Labels[key])
		case isMark(key):
			return nil, fmt.Errorf("spec.labels has %s, which Usher sets itself", key)
		}
	}
	return &logv1.ArmadaLabels{Entries: s.Labels}, nil
}

func (s Spec) limits() (*logv1.ArmadaLimits, error) {
	if s.Limits == nil {
		return nil, nil
	}
	limits := &logv1.ArmadaLimits{}
	add := func(class string, pool *string, fractions map[string]Number) (err error) {
		for _, name := range slices.Sorted(maps.Keys(fractions)) {
			limit := &logv1.ArmadaLimit{PriorityClass: class, Pool: pool, Resource: name}
			if limit.Fraction, err = parseNumber(fractions[name]); err != nil || limit.Fraction < 0 || limit.Fraction > 1 {
				return fmt.Errorf("spec.%s is %s, and must be a number from 0 to 1", limitField(class, pool, name), fractions[name])
			}
			limits.Entries = append(limits.Entries, limit)
		}
		return nil
	}
	for _, class := range slices.Sorted(maps.Keys(s.Limits)) {
		if err := add(class, nil, s.Limits[class].Fractions); err != nil {
			return nil, err
		}
		for _, pool := range slices.Sorted(maps.Keys(s.Limits[class].ByPool)) {
			if err := add(class, &pool, s.Limits[class].ByPool[pool].Fractions); err != nil {
				return nil, err
			}
		}
	}
	return limits, nil
}

func oneOf(path, value string, allowed ...string) error {
	if slices.Contains(allowed, value) {
		return nil
	}
	return fmt.Errorf("%s is %q, and must be one of %s", path, value, strings.Join(allowed, ", "))
}

// suffixed has no exponent, since a quantity with a large one takes minutes to parse.
var suffixed = regexp.MustCompile(`^\+?[0-9.]{1,40}([numkMGTPE]|[KMGTPE]i)$`)

// parseNumber goes by way of decimal text, so that 1100m and 1.1 are the same float.
func parseNumber(number Number) (float64, error) {
	var text string
	if json.Unmarshal(number, &text) != nil {
		text = string(number)
	}
	if suffixed.MatchString(text) {
		quantity, err := resource.ParseQuantity(text)
		if err != nil {
			return 0, err
		}
		text = quantity.AsDec().String()
	}
	value, err := strconv.ParseFloat(text, 64)
	if err == nil && (math.IsNaN(value) || math.IsInf(value, 0)) {
		err = errors.New("it is not finite") // which Armada would accept
	}
	return value, err
}
