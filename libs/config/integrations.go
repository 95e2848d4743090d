package config

import (
	"maps"
	"slices"

	"usher.dev/usher/libs/kinds"
)

const (
	batchJob = "batch/job"
	jobSet   = "jobset.x-k8s.io/jobset"
	trainJob = "trainer.kubeflow.org/trainjob"
)

// lacking are the integrations of Kueue v0.19 that are not built in.
var lacking = []string{"sparkoperator.k8s.io/sparkapplication", "workload.codeflare.dev/appwrapper"}

// enabled holds the kinds that are managed, by name.
type enabled map[string]*kinds.Definition

func integrations(cfg *Config) rule {
	return func(v value) {
		later := func(value) {}
		object(fields{
			"definitions":        later,
			"frameworks":         later,
			"controllers":        later,
			"labelKeysToCopy":    labelKey.appendTo(&cfg.LabelKeysToCopy),
			"externalFrameworks": ignored("to have Usher manage a kind, describe it in integrations.definitions", listOf(text.check)),
		})(v)

		// Each of these may name what the one before it brought, whatever their order in the file.
		on := enabled{}
		if list, set := v.child("definitions"); set {
			listOf(on.define)(list)
		}
		if list, set := v.child("frameworks"); set {
			on.list(list, cfg)
		}
		// A TrainJob's pods are those of a JobSet, whose Jobs must be known as parts of it.
		if on[trainJob] != nil && on[jobSet] == nil {
			on[jobSet] = builtin(jobSet)
		}
		if byName, set := v.child("controllers"); set {
			mapOf(func(entry value) { on.setControllers(entry, cfg) })(byName)
		}
		for _, name := range slices.Sorted(maps.Keys(on)) {
			cfg.Frameworks = append(cfg.Frameworks, on[name])
		}
	}
}

func (on enabled) define(v value) {
	d := definition(v, true)
	if d.Group == "" || d.Kind == "" {
		return
	}
	if on[d.Name()] != nil {
		v.failf("%s is already defined; one definition serves all the versions of a kind", d.Name())
		return
	}
	for _, name := range slices.Sorted(maps.Keys(on)) {
		if on[name].Group == d.Group && on[name].Plural == d.Plural {
			v.failf("%s is already the plural of %s", d.Plural, name)
		}
	}
	on[d.Name()] = d
}

func (on enabled) list(v value, cfg *Config) {
	framework := oneOf(on.known(batchJob)...)
	cfg.BatchJobs = false
	listOf(func(item value) {
		switch name, ok := framework(item); {
		case !ok || on[name] != nil:
		case name == batchJob:
			cfg.BatchJobs = true
		case slices.Contains(gated, name):
			cfg.Gated = append(cfg.Gated, name)
		case slices.Contains(lacking, name):
			item.warnf("%s is not supported, so its objects run without admission, whatever queue they name", name)
			cfg.Unsupported = append(cfg.Unsupported, name)
		default:
			on[name] = builtin(name)
		}
	})(v)
	slices.Sort(cfg.Gated)
	slices.Sort(cfg.Unsupported)
	cfg.Gated, cfg.Unsupported = slices.Compact(cfg.Gated), slices.Compact(cfg.Unsupported)
	if !cfg.BatchJobs {
		v.warnf("%s is not listed, so Jobs run without admission, whatever queue they name", batchJob)
	}
}

func (on enabled) setControllers(entry value, cfg *Config) {
	if entry.isNull() {
		return
	}
	var users []string
	userName.appendTo(&users)(entry)
	switch known := on.known(); {
	case on[entry.key] != nil:
		on[entry.key].Controllers = users
	case entry.key == batchJob:
		cfg.BatchControllers = users
	case slices.Contains(gated, entry.key):
		entry.failf("its pods are queued whoever makes them, so it has no controllers to name")
	case slices.Contains(known, entry.key):
		entry.warnf("ignored: that framework is not enabled")
	default:
		entry.failf("unknown framework%s", didYouMean(entry.key, known))
	}
}

// JobControllers returns the users who make the pods of Jobs. By default that is the controller
// manager, with and without --use-service-account-credentials.
func (c *Config) JobControllers() []string {
	if c.BatchControllers != nil {
		return c.BatchControllers
	}
	return []string{"system:serviceaccount:kube-system:job-controller", "system:kube-controller-manager"}
}

// known returns the names that a file may use, sorted.
func (on enabled) known(others ...string) []string {
	names := slices.Concat(others, builtinNames(), gated, lacking, slices.Collect(maps.Keys(on)))
	slices.Sort(names)
	return slices.Compact(names)
}
