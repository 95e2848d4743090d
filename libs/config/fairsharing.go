package config

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
)

const (
	fairSharingKey = "admissionFairSharing"

	gibibyte = 1 << 30
	// swampingRatio is how many units of the dearest other resource a gibibyte may cost before it draws a warning.
	swampingRatio = 100
)

func admissionFairSharing(cfg *Config) rule {
	return func(v value) {
		sharing := &FairSharing{HalfLife: defaultHalfLife, SamplingInterval: defaultSamplingInterval}
		cfg.FairSharing = sharing
		object(fields{
			"usageHalfLifeTime": func(v value) {
				if d, ok := duration(v); ok && d == 0 {
					v.warnf("zero would forget all usage at once; Usher uses %gh instead", defaultHalfLife.Hours())
				} else {
					sharing.HalfLife = d
				}
			},
			"usageSamplingInterval": func(v value) {
				if d, ok := duration(v); ok && d == 0 {
					v.expected("more than zero")
				} else {
					sharing.SamplingInterval = d
				}
			},
			"resourceWeights": resourceWeights(sharing),
		})(v)
	}
}

// warnOfEmptyFairSharing catches a block whose keys are all commented out, which YAML reads as no block at all.
func warnOfEmptyFairSharing(root value) {
	if block, set := root.child(fairSharingKey); !set && block.node != nil {
		block.warnf(`has no value, so fair sharing is off; write "%s: {}" to turn it on with the defaults`, fairSharingKey)
	}
}

func resourceWeights(sharing *FairSharing) rule {
	weight := number("a finite number, zero or more, such as 4 or 0.5", func(f float64) bool { return f >= 0 })
	return func(v value) {
		weights := map[string]float64{}
		mapOf(func(entry value) {
			if len(content.IsLabelKey(entry.key)) > 0 {
				entry.failf("not %s", aResourceName)
			}
			// Any name can be a resource, but one without a domain is nearly always one of Kubernetes' own.
			if standard := []string{"cpu", "memory", "ephemeral-storage", "pods"}; !slices.Contains(standard, entry.key) {
				if hint := didYouMean(entry.key, standard); hint != "" {
					entry.warnf("Kubernetes has no such resource%s", hint)
				}
			}
			weights[entry.key], _ = weight(entry)
		})(v)
		if len(weights) > 0 {
			sharing.ResourceWeights = weights
			warnOfSwamping(v, weights)
		}
	}
}

// warnOfSwamping warns of weights under which a resource that is counted in bytes decides every score.
func warnOfSwamping(v value, listed map[string]float64) {
	weights := map[string]float64{"cpu": 1, "memory": 1, "ephemeral-storage": 1}
	maps.Copy(weights, listed)
	resources := slices.Sorted(maps.Keys(weights))

	dearest := "cpu"
	for _, resource := range resources {
		if !countedInBytes(resource) && weights[resource] > weights[dearest] {
			dearest = resource
		}
	}
	if weights[dearest] == 0 {
		return // Only bytes are meant to count.
	}
	for _, resource := range resources {
		ratio := weights[resource] * gibibyte / weights[dearest]
		if !countedInBytes(resource) || ratio <= swampingRatio {
			continue
		}
		at, subject := v, resource+" is not listed, so it weighs 1 per byte"
		if entry, ok := v.child(resource); ok {
			at, subject = entry, "the weight is per byte"
		}
		at.warnf(`%s: where %s has quota, 1Gi costs as much as %.3g of %s and swamps the rest; `+
			`write "%s: %.3g" to make 1Gi cost %g, or "%s: 0" to leave it out, or remove resourceWeights to weigh each resource by its quota`,
			subject, resource, ratio, dearest, resource, weights[resource]/gibibyte, weights[resource], resource)
	}
}

func countedInBytes(resource string) bool {
	return resource == "memory" || resource == "storage" || resource == "ephemeral-storage" || strings.HasPrefix(resource, "hugepages-")
}
