package config

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/validation"

	"usher.dev/usher/libs/kinds"
)

const (
	kueueGroup    = "kueue.x-k8s.io"
	defaultPodSet = "main"
)

var (
	kindName = scalarOf("a kind such as Simulation", func(s string) (string, bool) {
		return s, len(validation.IsDNS1035Label(strings.ToLower(s))) == 0
	})
	pluralName = name("a resource's name in lower case, such as simulations", validation.IsDNS1035Label)
	podSetName = scalarOf("a name of up to 63 letters, digits and inner dashes", func(s string) (string, bool) {
		s = strings.ToLower(s)
		return s, len(validation.IsDNS1123Label(s)) == 0
	})
	userName = scalarOf("a user's name, such as system:serviceaccount:NAMESPACE:NAME", func(s string) (string, bool) {
		account, isAccount := strings.CutPrefix(s, "system:serviceaccount:")
		namespace, name, _ := strings.Cut(account, ":")
		return s, s != "" && (!isAccount || len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Subdomain(name)) == 0)
	})
	sentence = scalarOf("a message for the job's owner", func(s string) (string, bool) {
		s = strings.TrimSpace(s)
		return s, s != ""
	})

	sibilantEnding  = regexp.MustCompile(`(s|x|z|ch|sh)$`)
	consonantAndAnY = regexp.MustCompile(`[^aeiou]y$`)
)

// definition reads how to manage one kind. What it returns is whole only if no problem was found.
func definition(v value, needsPodSets bool) *kinds.Definition {
	d := &kinds.Definition{}
	object(fields{
		"apiVersion":    groupVersion(d),
		"kind":          kindName.into(&d.Kind),
		"plural":        pluralName.into(&d.Plural),
		"controllers":   userName.appendTo(&d.Controllers),
		"suspend":       suspend(d),
		"podSets":       podSets(d),
		"active":        expression(&d.Active, kinds.NoWildcard),
		"ready":         expression(&d.Ready, kinds.NoWildcard),
		"finished":      expression(&d.Finished, kinds.NoWildcard),
		"failed":        expression(&d.Failed, kinds.NoWildcard),
		"message":       expression(&d.Message, kinds.NoWildcard),
		"priorityClass": expression(&d.PriorityClass, kinds.NoWildcard),
		"ignore":        expression(&d.Ignore, kinds.NoWildcard),
		"refuse":        listOf(func(item value) { d.Refuse = append(d.Refuse, refusal(item)) }),
	})(v)
	v.require("apiVersion", "kind", "suspend", "active")
	if needsPodSets {
		v.require("podSets")
	}
	for _, key := range []string{"failed", "message"} {
		if ofTheEnd, set := v.child(key); set && !v.has("finished") {
			ofTheEnd.failf("is read only once the job has finished, so it needs finished")
		}
	}
	d.Plural = cmp.Or(d.Plural, plural(d.Kind))
	return d
}

func groupVersion(d *kinds.Definition) rule {
	return func(v value) {
		group, version, _ := strings.Cut(v.node.Value, "/")
		switch {
		case !v.isScalar() || len(validation.IsDNS1123Subdomain(group))+len(validation.IsDNS1035Label(version)) > 0:
			v.expected("a group and a version, such as example.com/v1")
		case !strings.Contains(group, "."):
			v.failf("%s is not the group of a CRD, which has a dot; Kubernetes' own kinds cannot be defined", group)
		case group == kueueGroup || strings.HasSuffix(group, "."+kueueGroup):
			v.failf("the kinds of %s are Usher's own, and cannot be defined as jobs", group)
		default:
			d.Group, d.Version = group, version
		}
	}
}

func suspend(d *kinds.Definition) rule {
	path := parsedBy("a path such as spec.suspend, or a list of them", kinds.ParsePath)
	return func(v value) {
		if len(v.node.Content) > 0 && v.node.Kind == yaml.SequenceNode {
			path.appendTo(&d.Suspend)(v)
		} else if parsed, ok := path(v); ok {
			d.Suspend = []kinds.Path{parsed}
		}
	}
}

func plural(kind string) string {
	switch singular := strings.ToLower(kind); {
	case sibilantEnding.MatchString(singular):
		return singular + "es"
	case consonantAndAnY.MatchString(singular):
		return strings.TrimSuffix(singular, "y") + "ies"
	default:
		return singular + "s"
	}
}

func podSets(d *kinds.Definition) rule {
	return func(v value) {
		// Entries with a condition may be alternatives, which only an object can tell.
		taken := map[string]bool{}
		problems := len(v.found.problems)
		listOf(func(item value) {
			before := len(v.found.problems)
			set := podSet(item)
			d.PodSets = append(d.PodSets, set)
			if len(v.found.problems) > before || set.When != nil {
				return
			}
			name, template := "name "+set.Name, "template "+set.Template.String()
			if set.Name != "" && taken[name] {
				item.failf("an earlier pod set has the %s", name)
			} else if taken[template] {
				item.failf("an earlier pod set has the %s; count all its pods in one", template)
			}
			taken[name], taken[template] = true, true
		})(v)
		if len(d.PodSets) == 0 && len(v.found.problems) == problems {
			v.failf("needs at least one entry")
		}
	}
}

func podSet(v value) kinds.PodSetRule {
	var set kinds.PodSetRule
	// The template comes first, since its wildcard decides what the expressions may name.
	if template, ok := v.child("template"); ok {
		parsedBy("a path such as spec.template", kinds.ParsePattern).into(&set.Template)(template)
	}
	wildcard := set.Template.Wildcard()
	under := wildcard
	if set.Template == nil {
		under = kinds.EachKey // One wrong path should not make every use of item wrong too.
	}
	object(fields{
		"template":    func(value) {},
		"name":        podSetName.into(&set.Name),
		"nameFrom":    expression(&set.NameFrom, under),
		"when":        expression(&set.When, under),
		"count":       count(&set.Count, under),
		"reclaimable": count(&set.Reclaimable, under),
		"default":     expression(&set.Default, under),
		"sidecars":    expression(&set.Sidecars, under),
	})(v)
	v.require("template")
	switch name, named := v.child("name"); {
	case named && v.has("nameFrom"):
		name.failf("cannot be combined with nameFrom")
	case named && wildcard != kinds.NoWildcard:
		name.failf("would name every match of the wildcard alike; use nameFrom")
	case named || v.has("nameFrom"):
	case wildcard == kinds.EachItem:
		v.failf("needs nameFrom, such as item.name, to name each item of the list")
	case wildcard == kinds.NoWildcard:
		set.Name = defaultPodSet
	}
	return set
}

func refusal(v value) kinds.RefusalRule {
	var refuse kinds.RefusalRule
	object(fields{"when": expression(&refuse.When, kinds.NoWildcard), "message": sentence.into(&refuse.Message)})(v)
	v.require("when", "message")
	return refuse
}

func count(target **kinds.Expression[int64], under kinds.Wildcard) rule {
	return func(v value) {
		if n, err := strconv.ParseInt(v.node.Value, 10, 64); err == nil && (n < 0 || n > math.MaxInt32) {
			v.expected(fmt.Sprintf("from 0 to %d", math.MaxInt32))
			return
		}
		expression(target, under)(v)
	}
}

func expression[T kinds.Result](target **kinds.Expression[T], under kinds.Wildcard) rule {
	compile := parsedBy("a CEL expression, in quotes if it starts with { or [", func(s string) (*kinds.Expression[T], error) {
		return kinds.Compile[T](s, under)
	})
	return func(v value) {
		if !strings.HasPrefix(v.node.ShortTag(), "!!") {
			v.failf("YAML takes a leading ! for a tag; put the expression in quotes")
			return
		}
		compile.into(target)(v)
	}
}
