package config

import (
	"maps"
	"math"

	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
)

var (
	namespaceName = name("a namespace name: up to 63 lower-case letters, digits and dashes", validation.IsDNS1123Label)
	labelKey      = name("a label key such as team or example.com/team", content.IsLabelKey)
	labelValue    = name("a label value: up to 63 letters, digits, dashes, underscores and dots", content.IsLabelValue)
)

// schema is the rule for the whole file. It stores what Usher honours in cfg.
func schema(cfg *Config) rule {
	top := fields{
		"apiVersion":                   func(value) {}, // checkKind has seen to these two.
		"kind":                         func(value) {},
		"namespace":                    namespaceName.into(&cfg.Namespace),
		"manageJobsWithoutQueueName":   boolean.into(&cfg.ManageJobsWithoutQueueName),
		"managedJobsNamespaceSelector": selector(&cfg.ManagedJobsNamespaceSelector),
		"clientConnection":             clientConnection(cfg),
		fairSharingKey:                 admissionFairSharing(cfg),
		cohortSharingKey:               cohortSharing(cfg),
		podsReadyKey:                   waitForPodsReady(cfg.PodsReady),
		gatesKey:                       featureGates(cfg),
		"objectRetentionPolicies":      retention(&cfg.Retention),
		"resources":                    resources(&cfg.Resources),
		"leaderElection":               leaderElection(cfg),
		"metrics":                      metrics(&cfg.Metrics),
		"integrations":                 integrations(cfg),
	}
	maps.Copy(top, ignoredSettings())
	return func(root value) {
		if !checkKind(root) {
			return
		}
		object(top)(root)
		warnOfEmptyFairSharing(root)
		warnOfEmptyCohortSharing(root)
		warnOfDisabledPodsReady(root, cfg)
	}
}

func clientConnection(cfg *Config) rule {
	// client-go would take zero to mean 5 requests a second.
	rate := number("a positive number of requests a second, or -1 for no limit", func(f float64) bool {
		return float32(f) != 0 && math.Abs(f) <= math.MaxFloat32
	})
	return func(v value) {
		qps := float64(unlimitedQPS)
		object(fields{"qps": rate.into(&qps), "burst": integer(1, math.MaxInt32).into(&cfg.Burst)})(v)
		cfg.QPS = float32(qps)
		if burst, set := v.child("burst"); set && qps < 0 {
			burst.warnf("ignored: without a positive qps there is no limit on requests")
		}
	}
}

// leaderElection is Kueue's own. Usher wants only to find the Lease, to see whether Kueue is running.
func leaderElection(cfg *Config) rule {
	var str, span rule = text.check, duration.check
	leaseName := name("the name of a Lease, such as "+DefaultKueueLease, validation.IsDNS1123Subdomain)
	return func(v value) {
		elects := true
		object(fields{
			"resourceName": unlessEmpty(leaseName.into(&cfg.KueueLease)), "resourceNamespace": unlessEmpty(namespaceName.into(&cfg.KueueNamespace)),
			"leaderElect": boolean.into(&elects), "leaseDuration": span, "renewDeadline": span, "retryPeriod": span,
			"resourceLock": str,
		})(v)
		if !elects {
			v.warnf("a Kueue with leaderElect: false holds no Lease, so Usher cannot see that it is running")
		}
	}
}

// unlessEmpty takes an empty string for the default, as Kueue does.
func unlessEmpty(check rule) rule {
	return func(v value) {
		if v.node.Value != "" || !v.isScalar() {
			check(v)
		}
	}
}

func selector(target *labels.Selector) rule {
	return func(v value) {
		written := metav1.LabelSelector{MatchLabels: map[string]string{}}
		problems := len(v.found.problems)
		object(fields{
			"matchLabels": mapOf(func(label value) {
				if len(content.IsLabelKey(label.key)) > 0 {
					label.failf("not a label key such as team or example.com/team")
				}
				written.MatchLabels[label.key], _ = labelValue(label)
			}),
			"matchExpressions": listOf(func(item value) {
				written.MatchExpressions = append(written.MatchExpressions, requirement(item))
			}),
		})(v)
		if len(v.found.problems) > problems {
			return
		}
		var err error
		if *target, err = metav1.LabelSelectorAsSelector(&written); err != nil {
			v.failf("%v", err)
		}
	}
}

func requirement(v value) metav1.LabelSelectorRequirement {
	var (
		key, operator string
		values        []string
	)
	problems := len(v.found.problems)
	object(fields{
		"key":      labelKey.into(&key),
		"operator": oneOf("In", "NotIn", "Exists", "DoesNotExist").into(&operator),
		"values":   labelValue.appendTo(&values),
	})(v)
	switch needsValues := operator == "In" || operator == "NotIn"; {
	case len(v.found.problems) > problems:
	case key == "" || operator == "":
		v.failf("needs both a key and an operator")
	case needsValues && len(values) == 0:
		v.failf("the operator %s needs at least one entry in values", operator)
	case !needsValues && len(values) > 0:
		v.failf("the operator %s takes no values", operator)
	}
	return metav1.LabelSelectorRequirement{Key: key, Operator: metav1.LabelSelectorOperator(operator), Values: values}
}
