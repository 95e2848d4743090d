package config

import (
	"math"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/api/validate/content"
)

// maxFactor keeps exact arithmetic on a factor short.
const maxFactor = 1e18

// Resources says how a pod's requests count against quota.
type Resources struct {
	// ExcludePrefixes start the names of resources that need no quota.
	ExcludePrefixes []string
	// Transformations are keyed by their input.
	Transformations map[corev1.ResourceName]Transformation
	// IgnoreUndeclared makes a resource free in a ClusterQueue that does not cover it.
	IgnoreUndeclared bool
}

// Transformation turns a request for one resource into charges for others.
type Transformation struct {
	// Outputs is what each unit of the input costs. A factor may be negative.
	Outputs corev1.ResourceList
	// MultiplyBy names a resource whose request, if there is one, scales the outputs.
	MultiplyBy corev1.ResourceName
	// Replace leaves the input itself uncounted.
	Replace bool
}

const aResourceName = "a resource name such as cpu or example.com/gpu"

var resourceName = name(aResourceName, content.IsLabelKey)

func resources(counting *Resources) rule {
	return func(v value) {
		var strategy string
		object(fields{
			"excludeResourcePrefixes": scalarOf("the start of a resource name, such as example.com/", func(s string) (string, bool) {
				return s, s != ""
			}).appendTo(&counting.ExcludePrefixes),
			"quotaCheckStrategy":  oneOf("BlockUndeclared", "IgnoreUndeclared").into(&strategy),
			"transformations":     listOf(transformation(counting)),
			"deviceClassMappings": deviceClassMappings(),
		})(v)
		counting.IgnoreUndeclared = strategy == "IgnoreUndeclared"
		if prefixes, _ := v.child("excludeResourcePrefixes"); counting.IgnoreUndeclared && len(counting.ExcludePrefixes) > 0 {
			prefixes.failf("cannot be combined with quotaCheckStrategy IgnoreUndeclared; to make a resource free, leave it out of the ClusterQueues")
		}
	}
}

func transformation(counting *Resources) rule {
	return func(v value) {
		var input, multiplyBy, strategy string
		outputs := corev1.ResourceList{}
		problems := len(v.found.problems)
		object(fields{
			"input":      resourceName.into(&input),
			"multiplyBy": resourceName.into(&multiplyBy),
			"strategy":   oneOf("Replace", "Retain").into(&strategy),
			"outputs":    mapOf(func(entry value) { outputs[corev1.ResourceName(entry.key)] = factor(entry) }),
		})(v)
		switch _, repeated := counting.Transformations[corev1.ResourceName(input)]; {
		case len(v.found.problems) > problems:
		case input == "":
			v.failf("needs an input")
		case repeated:
			v.failf("%s is the input of an earlier transformation; give that one all the outputs", input)
		default:
			if counting.Transformations == nil {
				counting.Transformations = map[corev1.ResourceName]Transformation{}
			}
			counting.Transformations[corev1.ResourceName(input)] = Transformation{outputs, corev1.ResourceName(multiplyBy), strategy == "Replace"}
		}
	}
}

func factor(output value) resource.Quantity {
	q, ok := quantity(output)
	switch {
	case len(content.IsLabelKey(output.key)) > 0:
		output.failf("not %s", aResourceName)
	case output.key == string(corev1.ResourcePods):
		output.failf("cannot be an output: it is reserved for counting pods")
	case !ok || q.IsZero():
		return resource.Quantity{}
	case math.Abs(q.AsApproximateFloat64()) > maxFactor:
		output.expected("between -1e18 and 1e18")
	}
	return q
}
