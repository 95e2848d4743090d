package config

import (
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/api/resource"
)

// A rule checks a value and reports what is wrong with it.
type rule func(value)

// fields are the keys that an object allows.
type fields map[string]rule

// object allows a mapping with the given keys. As in Kueue, a key without a value is not set.
func object(allowed fields) rule {
	keys := slices.Sorted(maps.Keys(allowed))
	return mapOf(func(entry value) {
		check, known := allowed[entry.key]
		switch {
		case !known:
			entry.failf("unknown key%s; the keys here are %s", didYouMean(entry.key, keys), strings.Join(keys, ", "))
		case !entry.isNull():
			check(entry)
		}
	})
}

func mapOf(check rule) rule {
	return func(v value) {
		if v.node.Kind != yaml.MappingNode {
			v.expected(`a mapping of "key: value" entries`)
			return
		}
		lines := map[string]int{}
		for _, entry := range v.entries() {
			if first, repeated := lines[entry.key]; repeated {
				entry.failf("already set on line %d; a key may appear once", first)
				continue
			}
			lines[entry.key] = entry.line
			check(entry)
		}
	}
}

func listOf(check rule) rule {
	return func(v value) {
		if v.node.Kind != yaml.SequenceNode {
			v.expected("a list")
			return
		}
		for _, item := range v.items() {
			check(item)
		}
	}
}

// ignored checks a setting that Usher does not honour, and warns that it has no effect.
func ignored(why string, check rule) rule {
	return func(v value) {
		check(v)
		if v.node.Kind != yaml.SequenceNode || len(v.node.Content) > 0 {
			v.warnf("ignored: %s", why)
		}
	}
}

// A scalar reads a single value. It goes by the text alone, so quotes around a number or a boolean do no harm.
type scalar[T any] func(value) (T, bool)

// scalarOf makes a scalar from a parser and a description of what that accepts.
func scalarOf[T any](allowed string, parse func(string) (T, bool)) scalar[T] {
	return func(v value) (T, bool) {
		parsed, ok := parse(v.node.Value)
		if !ok || !v.isScalar() {
			v.expected(allowed)
			return parsed, false
		}
		return parsed, true
	}
}

// check is the rule for a value that is not kept.
func (read scalar[T]) check(v value) { read(v) }

func (read scalar[T]) into(target *T) rule {
	return func(v value) {
		if parsed, ok := read(v); ok {
			*target = parsed
		}
	}
}

func (read scalar[T]) intoOptional(target **T) rule {
	return func(v value) {
		if parsed, ok := read(v); ok {
			*target = &parsed
		}
	}
}

func (read scalar[T]) appendTo(target *[]T) rule {
	return listOf(func(item value) {
		if parsed, ok := read(item); ok {
			*target = append(*target, parsed)
		}
	})
}

var (
	text = scalarOf("a string", func(s string) (string, bool) { return s, true })

	// Kueue reads YAML 1.1, which has more than two words for a boolean.
	boolean = scalarOf("true or false", func(s string) (bool, bool) {
		s = strings.ToLower(s)
		yes := slices.Contains([]string{"true", "yes", "y", "on"}, s)
		return yes, yes || slices.Contains([]string{"false", "no", "n", "off"}, s)
	})

	quantity = scalarOf("a quantity such as 4 or 5Gi", func(s string) (resource.Quantity, bool) {
		q, err := resource.ParseQuantity(s)
		return q, err == nil
	})
)

// name allows the strings that one of Kubernetes' name checks finds no fault with.
func name(allowed string, faults func(string) []string) scalar[string] {
	return scalarOf(allowed, func(s string) (string, bool) { return s, len(faults(s)) == 0 })
}

func oneOf(choices ...string) scalar[string] {
	return func(v value) (string, bool) {
		if v.isScalar() && slices.Contains(choices, v.node.Value) {
			return v.node.Value, true
		}
		if v.isScalar() {
			v.failf("unknown value %q%s; it must be one of %s", v.node.Value, didYouMean(v.node.Value, choices), strings.Join(choices, ", "))
		} else {
			v.expected("one of " + strings.Join(choices, ", "))
		}
		return "", false
	}
}

func number(allowed string, valid func(float64) bool) scalar[float64] {
	return scalarOf(allowed, func(s string) (float64, bool) {
		// An integer is tried first so that 0x10 and 010 mean what they mean to Kueue.
		if n, err := strconv.ParseInt(s, 0, 64); err == nil {
			return float64(n), valid(float64(n))
		}
		f, err := strconv.ParseFloat(s, 64)
		return f, err == nil && !math.IsNaN(f) && !math.IsInf(f, 0) && valid(f)
	})
}

func integer(lowest, highest int) scalar[int] {
	allowed := fmt.Sprintf("a whole number from %d to %d", lowest, highest)
	read := number(allowed, func(f float64) bool { return f == math.Trunc(f) && f >= float64(lowest) && f <= float64(highest) })
	return func(v value) (int, bool) {
		f, ok := read(v)
		return int(f), ok
	}
}

var daysOrWeeks = regexp.MustCompile(`^(\d+(?:\.\d+)?) ?([dw])(?:ays?|eeks?)?$`)

// duration allows a duration of zero or more. Days are refused, as by Kueue, so that the file suits both.
var duration scalar[time.Duration] = func(v value) (time.Duration, bool) {
	if match := daysOrWeeks.FindStringSubmatch(v.node.Value); match != nil {
		hours, _ := strconv.ParseFloat(match[1], 64)
		if hours *= 24; match[2] == "w" {
			hours *= 7
		}
		v.failf("the largest unit of a duration is the hour; for %q write %gh", v.node.Value, hours)
		return 0, false
	}
	d, err := time.ParseDuration(v.node.Value)
	switch {
	case err != nil:
		v.expected("a duration in h, m, s or ms, such as 168h or 1m30s")
	case d < 0:
		v.failf("must not be negative, but is %q", v.node.Value)
	}
	return d, err == nil && d >= 0
}

// parsedBy makes a scalar from a parser whose errors say what is wrong.
func parsedBy[T any](allowed string, parse func(string) (T, error)) scalar[T] {
	return func(v value) (parsed T, ok bool) {
		if !v.isScalar() || strings.TrimSpace(v.node.Value) == "" {
			v.expected(allowed)
			return parsed, false
		}
		parsed, err := parse(v.node.Value)
		if err != nil {
			v.failf("%v", err)
		}
		return parsed, err == nil
	}
}
