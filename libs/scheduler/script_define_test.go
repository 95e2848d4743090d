package scheduler_test

import (
	"cmp"
	"slices"
	"strings"

	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// namespace NAME [labels=(KEY=VALUE, ...)]
func (s *script) namespace(a *args) {
	s.put(state.KindNamespace, a.name(), func(o *logv1.Object) {
		labels, _ := a.list("labels")
		o.Kind = &logv1.Object_CoreNamespace{CoreNamespace: &logv1.Namespace{Labels: pairs(labels)}}
	})
}

// flavor NAME [labels=(KEY=VALUE, ...)] [taint=KEY=VALUE] [tolerate=(...)] [topology=NAME] [price=N]
func (s *script) flavor(a *args) {
	s.put(state.KindFlavor, a.name(), func(o *logv1.Object) {
		labels, _ := a.list("labels")
		tolerated, _ := a.list("tolerate")
		flavor := &logv1.Flavor{NodeLabels: pairs(labels), Tolerations: tolerations(tolerated)}
		flavor.Topology, _ = a.value("topology")
		a.factor("price", &flavor.Price)
		if taint, found := a.value("taint"); found {
			key, value, _ := strings.Cut(taint, "=")
			flavor.Taints = []*logv1.Taint{{Key: key, Value: value, Effect: "NoSchedule"}}
		}
		o.Kind = &logv1.Object_Flavor{Flavor: flavor}
	})
}

// check NAME [inactive] defines an AdmissionCheck.
func (s *script) check(a *args) {
	s.put(state.KindAdmissionCheck, a.name(), func(o *logv1.Object) {
		o.Kind = &logv1.Object_AdmissionCheck{AdmissionCheck: &logv1.AdmissionCheck{Active: !a.has("inactive")}}
	})
}

// cohort NAME [parent=NAME] [weight=N] [by-usage] [defect=(TEXT)] [QUOTAS]
func (s *script) cohort(a *args) {
	s.put(state.KindCohort, a.name(), func(o *logv1.Object) {
		cohort := &logv1.Cohort{UsageBased: a.has("by-usage")}
		cohort.Parent, _ = a.value("parent")
		cohort.Defect, _ = a.value("defect")
		a.factor("weight", &cohort.Weight)
		cohort.ResourceGroups = resourceGroups(a)
		o.Kind = &logv1.Object_Cohort{Cohort: cohort}
	})
}

// clusterqueue NAME [QUOTAS] [strict] [fair] [stop=hold|drain|no] [namespaces=all|unset|(REQUIREMENT, ...)]
// [deleting] [cohort=NAME] [weight=N] [checks=no|(NAME [FLAVOR]..., ...)] [defect=(TEXT)] [POLICIES]
//
// For an existing queue, what is left out stays as it was.
func (s *script) clusterQueue(a *args) {
	s.put(state.KindClusterQueue, a.name(), func(o *logv1.Object) {
		cq := cmp.Or(o.GetClusterQueue(), &logv1.ClusterQueue{NamespaceSelector: &logv1.Selector{}})
		o.Kind = &logv1.Object_ClusterQueue{ClusterQueue: cq}
		a.flag("strict", &cq.StrictFifo)
		a.flag("fair", &cq.UsageBased)
		a.flag("deleting", &cq.Deleting)
		a.factor("weight", &cq.Weight)
		stopPolicy(a, &cq.StopPolicy)
		policies(a, cq)
		if cohort, found := a.value("cohort"); found {
			cq.Cohort = cohort
		}
		if defect, found := a.value("defect"); found {
			cq.Defect = defect
		}
		if checks, found := a.list("checks"); found {
			cq.AdmissionChecks = nil
			for _, check := range slices.DeleteFunc(checks, func(check string) bool { return check == "no" }) {
				words := strings.Fields(check)
				cq.AdmissionChecks = append(cq.AdmissionChecks, &logv1.CheckRule{Name: words[0], OnFlavors: words[1:]})
			}
		}
		switch items, found := a.list("namespaces"); {
		case !found:
		case items[0] == "all":
			cq.NamespaceSelector = &logv1.Selector{}
		case items[0] == "unset":
			cq.NamespaceSelector = nil
		default:
			cq.NamespaceSelector = selector(items)
		}
		if groups := resourceGroups(a); groups != nil {
			cq.ResourceGroups = groups
		}
	})
}

// policies reads these:
//
//	[within=lower|newer|no] [reclaim=lower|any|no] [while-borrowing] [threshold=PRIORITY]
//	[avoid-borrowing] [settle-for-preemption] [prefer-preemption] [min-runtime=DURATION] [reserve-after=DURATION]
func policies(a *args, cq *logv1.ClusterQueue) {
	cq.Preemption, cq.Fungibility = cmp.Or(cq.Preemption, &logv1.Preemption{}), cmp.Or(cq.Fungibility, &logv1.Fungibility{})
	for key, field := range map[string]*logv1.PreemptionPolicy{"within": &cq.Preemption.WithinClusterQueue, "reclaim": &cq.Preemption.ReclaimWithinCohort} {
		if value, found := a.value(key); found {
			if *field = logv1.PreemptionPolicy(slices.Index([]string{"no", "lower", "newer", "any"}, value)); *field < 0 {
				a.failf("unknown policy %s", value)
			}
		}
	}
	if value, found := a.value("threshold"); found {
		cq.Preemption.MaxPriorityThreshold = new(a.integer(value))
	}
	a.flag("while-borrowing", &cq.Preemption.WhileBorrowing)
	a.flag("avoid-borrowing", &cq.Fungibility.AvoidBorrowing)
	a.flag("settle-for-preemption", &cq.Fungibility.SettleForPreemption)
	a.flag("prefer-preemption", &cq.Fungibility.PreferPreemption)
	a.nanos("min-runtime", &cq.MinRuntimeNanos)
	a.nanos("reserve-after", &cq.ReserveAfterNanos)
}

// resourceGroups reads [FLAVOR=(RESOURCE=QUOTA [borrow=LIMIT] [lend=LIMIT], ...)]...
// Neighbouring flavors with the same resources form a group.
func resourceGroups(a *args) []*logv1.ResourceGroup {
	var groups []*logv1.ResourceGroup
	for _, arg := range a.remaining() {
		if arg.Vals == nil {
			a.failf("unknown argument %s", arg)
		}
		var resources []string
		flavor := &logv1.FlavorQuota{Flavor: arg.Key, BorrowingLimits: map[string]int64{}, LendingLimits: map[string]int64{}}
		for _, item := range arg.Vals {
			words := strings.Fields(item)
			resource, amount, _ := strings.Cut(words[0], "=")
			for kind, limit := range pairs(words[1:]) {
				map[string]map[string]int64{"borrow": flavor.BorrowingLimits, "lend": flavor.LendingLimits}[kind][resource] = a.amount(resource, limit)
			}
			resources, flavor.Nominal = append(resources, resource), append(flavor.Nominal, a.amount(resource, amount))
		}
		if len(groups) == 0 || !slices.Equal(groups[len(groups)-1].Resources, resources) {
			groups = append(groups, &logv1.ResourceGroup{Resources: resources})
		}
		group := groups[len(groups)-1]
		group.Flavors = append(group.Flavors, flavor)
	}
	return groups
}

// localqueue [NAMESPACE/]NAME... [clusterqueue=main] [weight=1] [stop=hold|drain|no]
func (s *script) localQueue(a *args) {
	names := a.names()
	lq := &logv1.LocalQueue{ClusterQueue: "main", Weight: 1}
	stopPolicy(a, &lq.StopPolicy)
	if name, found := a.value("clusterqueue"); found {
		lq.ClusterQueue = name
	}
	if weight, found := a.value("weight"); found {
		lq.Weight = a.float(weight)
	}
	for _, name := range names {
		s.put(state.KindLocalQueue, name, func(o *logv1.Object) { o.Kind = &logv1.Object_LocalQueue{LocalQueue: lq} })
	}
}

func stopPolicy(a *args, field *logv1.StopPolicy) {
	switch value, found := a.value("stop"); {
	case value == "hold":
		*field = logv1.StopPolicy_STOP_POLICY_HOLD
	case value == "drain":
		*field = logv1.StopPolicy_STOP_POLICY_HOLD_AND_DRAIN
	case value == "no":
		*field = logv1.StopPolicy_STOP_POLICY_UNSPECIFIED
	case found:
		a.failf("stop must be hold, drain or no")
	}
}

// class NAME VALUE defines a WorkloadPriorityClass.
func (s *script) class(a *args) {
	s.put(state.KindWorkloadPriorityClass, a.name(), func(o *logv1.Object) {
		o.Kind = &logv1.Object_WorkloadPriorityClass{WorkloadPriorityClass: &logv1.PriorityClass{Value: a.integer(a.name())}}
	})
}

// podclass NAME VALUE [default] defines a PriorityClass.
func (s *script) podClass(a *args) {
	s.put(state.KindPodPriorityClass, a.name(), func(o *logv1.Object) {
		class := &logv1.PriorityClass{Value: a.integer(a.name()), GlobalDefault: a.has("default")}
		o.Kind = &logv1.Object_PodPriorityClass{PodPriorityClass: class}
	})
}

// delete KIND NAME [unseen]. The log is not told of an unseen deletion.
func (s *script) delete(a *args) {
	uid := s.forget(state.Kind(a.name()), a.name())
	if !a.has("unseen") {
		s.gone(&logv1.Gone{Uid: uid})
	}
}
