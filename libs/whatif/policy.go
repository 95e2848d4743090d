package whatif

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"usher.dev/usher/libs/frameworks"
)

// Policy is how a run departs from the definitions of its Demand. What is unset stays as it is there.
type Policy struct {
	Name string

	logged          bool
	strict, fair    *bool
	reserveAfter    *time.Duration
	halfLife        time.Duration
	weights         map[string]float64 // by tenant
	resourceWeights map[string]float64
	quotas          []quotaRule
	ignoresLimits   bool
}

const loggedPreset = "logged"

var presets = map[string][]string{
	loggedPreset:   nil,
	"fifo":         {"strategy=StrictFIFO", "fair-sharing=off", "reserve-after=off"},
	"best-effort":  {"strategy=BestEffortFIFO", "fair-sharing=off", "reserve-after=off"},
	"fair":         {"strategy=BestEffortFIFO", "fair-sharing=on", "reserve-after=off"},
	"fair-reserve": {"strategy=BestEffortFIFO", "fair-sharing=on", "reserve-after=1d"},
}

// Presets returns the names that a policy may begin with.
func Presets() []string { return slices.Sorted(maps.Keys(presets)) }

// DefaultPolicies names those worth comparing when nobody has chosen.
func DefaultPolicies(forLog bool) []string {
	names := []string{"fifo", "best-effort", "fair", "fair-reserve"}
	if forLog {
		return slices.Insert(names, 0, loggedPreset)
	}
	return names
}

// ParsePolicy reads a preset, settings, or a preset and then settings, such as "fair,half-life=1d,weight:team-a/default=2".
func ParsePolicy(text string) (*Policy, error) {
	p := &Policy{Name: text, weights: map[string]float64{}, resourceWeights: map[string]float64{}}
	items := strings.Split(text, ",")
	if name := strings.TrimSpace(items[0]); !strings.Contains(name, "=") {
		preset, known := presets[name]
		if !known {
			return nil, fmt.Errorf("policy %q: there is no preset %q: there are %s", text, name, someOf(Presets()))
		}
		p.logged, items = name == loggedPreset, slices.Concat(preset, items[1:])
	}
	for _, item := range items {
		key, value, found := strings.Cut(item, "=")
		if key, value = strings.TrimSpace(key), strings.TrimSpace(value); !found || value == "" {
			return nil, fmt.Errorf("policy %q: %q is not KEY=VALUE, and only the first item may be a preset", text, item)
		}
		if err := p.set(key, value); err != nil {
			return nil, fmt.Errorf("policy %q: %s: %w", text, key, err)
		}
	}
	return p, nil
}

func (p *Policy) set(key, value string) (err error) {
	switch setting, subject, _ := strings.Cut(key, ":"); {
	case key == "name":
		if p.Name = value; value == recordedName {
			err = errors.New("that is the name of what really happened")
		}
	case key == "strategy":
		p.strict, err = either(value, "StrictFIFO", "BestEffortFIFO")
	case key == "fair-sharing":
		p.fair, err = either(value, "on", "off")
	case key == "time-limits":
		var off *bool
		off, err = either(value, "off", "on")
		p.ignoresLimits = err == nil && *off
	case key == "half-life":
		p.halfLife, err = parsePositive(value)
	case key == "reserve-after":
		if p.reserveAfter = new(time.Duration); value != "off" {
			*p.reserveAfter, err = parsePositive(value)
		}
	case setting == "weight" && subject != "":
		p.weights[subject], err = parseFactor(value)
	case setting == "resource-weight" && subject != "":
		p.resourceWeights[subject], err = parseFactor(value)
	case setting == "quota":
		var rule quotaRule
		rule, err = parseQuotaRule(key, value)
		p.quotas = append(p.quotas, rule)
	default:
		err = errors.New("no such setting: there are strategy, fair-sharing, half-life, reserve-after, weight:TENANT, " +
			"resource-weight:RESOURCE, quota[:QUEUE[:RESOURCE[:FLAVOR]]], time-limits and name")
	}
	return err
}

func either(value, yes, no string) (*bool, error) {
	if !strings.EqualFold(value, yes) && !strings.EqualFold(value, no) {
		return nil, fmt.Errorf("must be %s or %s", yes, no)
	}
	return new(strings.EqualFold(value, yes)), nil
}

func parsePositive(value string) (time.Duration, error) {
	d, err := frameworks.ParseDuration(value)
	if err == nil && d <= 0 {
		err = errors.New("must be more than zero")
	}
	return d, err
}

func parseFactor(value string) (float64, error) {
	n, err := strconv.ParseFloat(value, 64)
	if err != nil || n < 0 || n > 1e9 || math.IsNaN(n) {
		return 0, errors.New("must be a number from 0 to a billion")
	}
	return n, nil
}
