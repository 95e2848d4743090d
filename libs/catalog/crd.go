package catalog

import (
	"cmp"
	"fmt"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/version"
)

var crdResource = apiextensionsv1.Resource("customresourcedefinitions")

// digest drops a CRD's schemas, which run to megabytes. In place of its annotations it
// leaves, by version, why a schema does not fit.
func (s *source) digest(crd *apiextensionsv1.CustomResourceDefinition) {
	misfits, fresh := map[string]string{}, false
	for i := range crd.Spec.Versions {
		v := &crd.Spec.Versions[i]
		if v.Schema != nil && s.misfit != nil {
			misfits[v.Name] = s.misfit(v.Schema.OpenAPIV3Schema)
		}
		fresh, v.Schema = fresh || v.Schema != nil, nil
	}
	if fresh { // an informer may pass an object in twice
		crd.Annotations = misfits
	}
}

// choose returns what a digested CRD, which may be nil, allows before its objects are listed.
func (s *source) choose(crd *apiextensionsv1.CustomResourceDefinition) (view, incarnation) {
	name := s.crdName()
	switch {
	case crd == nil:
		return view{state: notInstalled, message: "There is no CRD " + name}, incarnation{}
	case !apihelpers.IsCRDConditionTrue(crd, apiextensionsv1.Established):
		return view{state: notInstalled, message: "The CRD " + name + " is not established"}, incarnation{}
	case s.kind != "" && crd.Spec.Names.Kind != s.kind:
		return view{state: notServed, message: fmt.Sprintf("The CRD %s is for the kind %s, not %s", name, crd.Spec.Names.Kind, s.kind)}, incarnation{}
	case s.kind != "" && crd.Spec.Scope != apiextensionsv1.NamespaceScoped:
		return view{state: notServed, message: "The CRD " + name + " is not namespaced, as Usher needs it to be"}, incarnation{}
	}
	v := view{state: notServed, message: "The CRD " + name + " serves no version", misfits: crd.Annotations}
	var best *apiextensionsv1.CustomResourceDefinitionVersion
	for i := range crd.Spec.Versions {
		switch candidate := &crd.Spec.Versions[i]; {
		case !candidate.Served:
		case v.misfits[candidate.Name] != "":
			v.message = fmt.Sprintf("The CRD %s serves no version that Usher can use. In %s, %s", name, candidate.Name, v.misfits[candidate.Name])
		case best == nil || s.prefers(candidate, best):
			best = candidate
		}
	}
	if best == nil {
		return v, incarnation{}
	}
	v.state, v.message, v.version = starting, "", best.Name
	return v, incarnation{crd.UID, best.Name}
}

// prefers takes the definition's version, then the one that needs no conversion, then the newest.
func (s *source) prefers(a, b *apiextensionsv1.CustomResourceDefinitionVersion) bool {
	rank := func(v *apiextensionsv1.CustomResourceDefinitionVersion) int {
		switch {
		case v.Name == s.resource.Version:
			return 2
		case v.Storage:
			return 1
		}
		return 0
	}
	return cmp.Or(rank(a)-rank(b), version.CompareKubeAwareVersionStrings(a.Name, b.Name)) > 0
}
