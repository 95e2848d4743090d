package queues

import (
	"encoding/json"
	"fmt"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Resource names Queue resources in the Kubernetes API.
var Resource = schema.GroupVersionResource{Group: "core.armadaproject.io", Version: "v1alpha1", Resource: "queues"}

const (
	// Kind is what their CRD calls them.
	Kind = "Queue"
	// Finalizer holds a resource until its queue is deleted or let go.
	Finalizer = "usher.dev/armada-queue"
)

// Queue is the resource. deploy/crds/armada/queues.yaml describes its fields.
type Queue struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec   Spec   `json:"spec"`
	Status Status `json:"status,omitzero"`
}

// Spec leaves alone the cordon, the labels or the limits if they are nil.
type Spec struct {
	PriorityFactor Number                 `json:"priorityFactor,omitzero"`
	Permissions    []Permission           `json:"permissions,omitempty"`
	Cordoned       *bool                  `json:"cordoned,omitzero"`
	Labels         map[string]string      `json:"labels,omitzero"`
	Limits         map[string]ClassLimits `json:"resourceLimitsByPriorityClassName,omitzero"`

	DriftPolicy    string `json:"driftPolicy,omitzero"`
	DeletionPolicy string `json:"deletionPolicy,omitzero"`
	TakeOver       bool   `json:"takeOver,omitzero"`
	TakeOverFrom   string `json:"takeOverFrom,omitzero"`
}

// The values of driftPolicy and of deletionPolicy. The first of each is the default.
const (
	Repair = "Repair"
	Report = "Report"

	Delete = "Delete"
	Orphan = "Orphan"
)

// Permission gives each of the subjects each of the verbs.
type Permission struct {
	Subjects []Subject `json:"subjects,omitempty"`
	Verbs    []string  `json:"verbs,omitempty"`
}

// Subject is a User or a Group.
type Subject struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
}

// ClassLimits are those of one priority class.
type ClassLimits struct {
	Fractions map[string]Number     `json:"maximumResourceFraction,omitempty"`
	ByPool    map[string]PoolLimits `json:"maximumResourceFractionByPool,omitempty"`
}

// PoolLimits are those of one priority class in one pool.
type PoolLimits struct {
	Fractions map[string]Number `json:"maximumResourceFraction,omitempty"`
}

// Number is a JSON number, or a string that holds a quantity.
type Number = json.RawMessage

// Status has one condition, Ready.
type Status struct {
	ObservedGeneration int64              `json:"observedGeneration,omitzero"`
	Conditions         []metav1.Condition `json:"conditions,omitempty"`
}

// ConditionReady is true while the reason is ReasonSynced.
const ConditionReady = "Ready"

// The reasons of the Ready condition.
const (
	ReasonSynced             = "Synced"
	ReasonDrifted            = "Drifted"
	ReasonNotStored          = "NotStored"
	ReasonInvalidSpec        = "InvalidSpec"
	ReasonNotOwned           = "NotOwned"
	ReasonNameTaken          = "NameTaken"
	ReasonNamespaceNotListed = "NamespaceNotListed"
	ReasonNotConfigured      = "NotConfigured"
	ReasonArmadaError        = "ArmadaError"
	ReasonDeleting           = "Deleting"
)

// Misfit says why a CRD's schema will not do, or returns "". The API server drops every
// field that a schema lacks, so its resources would seem to ask for an empty queue.
func Misfit(root *apiextensionsv1.JSONSchemaProps) string {
	var lacks []string
	for _, path := range []string{
		"spec.priorityFactor", "spec.permissions", "spec.cordoned", "spec.labels", "spec.resourceLimitsByPriorityClassName",
		"spec.driftPolicy", "spec.deletionPolicy", "spec.takeOver", "spec.takeOverFrom", "status.conditions",
	} {
		part, field, _ := strings.Cut(path, ".")
		if property, found := root.Properties[part].Properties[field]; !found {
			lacks = append(lacks, path)
		} else if strings.HasSuffix(field, "Policy") && property.Default == nil {
			lacks = append(lacks, "a default for "+path) // by which FromCluster knows a whole object
		}
	}
	if len(lacks) == 0 {
		return ""
	}
	return fmt.Sprintf("it lacks %s, as the armada-operator's stub does. Apply deploy/crds/armada/queues.yaml over it, and then the Queues again",
		strings.Join(lacks[:min(2, len(lacks))], " and "))
}
