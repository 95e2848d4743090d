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

// flavor NAME [labels=(KEY=VALUE, ...)] [taint=KEY=VALUE] [tolerate=(...)] [topology=NAME]
func (s *script) flavor(a *args) {
	s.put(state.KindFlavor, a.name(), func(o *logv1.Object) {
		labels, _ := a.list("labels")
		tolerated, _ := a.list("tolerate")
		flavor := &logv1.Flavor{NodeLabels: pairs(labels), Tolerations: tolerations(tolerated)}
		flavor.Topology, _ = a.value("topology")
		if taint, found := a.value("taint"); found {
			key, value, _ := strings.Cut(taint, "=")
			flavor.Taints = []*logv1.Taint{{Key: key, Value: value, Effect: "NoSchedule"}}
		}
		o.Kind = &logv1.Object_Flavor{Flavor: flavor}
	})
}

// cohort NAME [parent=NAME]
func (s *script) cohort(a *args) {
	s.put(state.KindCohort, a.name(), func(o *logv1.Object) {
		parent, _ := a.value("parent")
		o.Kind = &logv1.Object_Cohort{Cohort: &logv1.Cohort{Parent: parent}}
	})
}

// clusterqueue NAME [FLAVOR=(RESOURCE=QUOTA, ...)]... [strict] [fair] [stop=hold|drain|no]
// [namespaces=all|unset|(REQUIREMENT, ...)] [deleting] [preempts] [cohort=NAME] [checks=no|(NAME, ...)] [defect=(TEXT)]
//
// Neighbouring flavors with the same resources form a group. For an existing queue,
// what is left out stays as it was.
func (s *script) clusterQueue(a *args) {
	s.put(state.KindClusterQueue, a.name(), func(o *logv1.Object) {
		cq := cmp.Or(o.GetClusterQueue(), &logv1.ClusterQueue{NamespaceSelector: &logv1.Selector{}})
		o.Kind = &logv1.Object_ClusterQueue{ClusterQueue: cq}
		a.flag("strict", &cq.StrictFifo)
		a.flag("fair", &cq.UsageBased)
		a.flag("deleting", &cq.Deleting)
		stopPolicy(a, &cq.StopPolicy)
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

func resourceGroups(a *args) []*logv1.ResourceGroup {
	var groups []*logv1.ResourceGroup
	for _, arg := range a.remaining() {
		if arg.Vals == nil {
			a.failf("unknown argument %s", arg)
		}
		var resources []string
		flavor := &logv1.FlavorQuota{Flavor: arg.Key}
		for _, item := range arg.Vals {
			resource, amount, _ := strings.Cut(item, "=")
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
