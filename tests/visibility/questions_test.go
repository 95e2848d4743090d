package visibility

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/reflect/protoreflect"

	"usher.dev/usher/services/visibility/rest"
)

// questionsAbout leaves out those about Armada, which take another right.
func questionsAbout(t *testing.T, owner tenant) []question {
	return slices.DeleteFunc(everyQuestionAbout(t, owner), question.aboutArmada)
}

func armadaQuestionsAbout(t *testing.T, owner tenant) []question {
	return slices.DeleteFunc(everyQuestionAbout(t, owner), func(q question) bool { return !q.aboutArmada() })
}

func (q question) aboutArmada() bool { return strings.Contains(q.Method, "Armada") }

// everyQuestionAbout asks every route about each of a tenant's things that its path or its method can name.
// It fails for a method or a route that it does not know how to ask.
func everyQuestionAbout(t *testing.T, owner tenant) (all []question) {
	for i := range service.Methods().Len() {
		name := string(service.Methods().Get(i).Name())
		if !slices.ContainsFunc(rest.Routes, func(r rest.Route) bool { return r.Method == name }) {
			t.Fatalf("method %s has no route, and so no test", name)
		}
	}
	namespace := owner.name + "-ns"
	things := map[string][]string{
		"namespaces": {namespace}, "workloads": owner.jobs, "armadaqueues": {owner.name + "-fleet", "contested"},
		"clusterqueues": {owner.name + "-pool", "commons"}, "localqueues": {owner.name + "-own", owner.name + "-shared"},
	}
	for _, route := range rest.Routes {
		questions, segments := []question{{route, map[string]string{}}}, strings.Split(route.Path, "/")
		for i, segment := range segments {
			if !strings.HasPrefix(segment, "{") {
				continue
			}
			if things[segments[i-1]] == nil {
				t.Fatalf("what is %s in %s?", segment, route.Path)
			}
			questions = with(questions, strings.Trim(segment, "{}"), things[segments[i-1]]...)
		}
		if route.Method == "DryRun" {
			job := owner.name + "-trial"
			questions = with(questions, "manifest", manifest(job, "own", "usual"), manifest(job, "shared", "usual"), manifest(job, "shared", "urgent"))
		}
		fields := service.Methods().ByName(protoreflect.Name(route.Method)).Input().Fields()
		// A route that names a ClusterQueue has been asked all that it can be.
		if fields.ByName("namespace") != nil && !strings.Contains(route.Path, "{") {
			named := with(questions, "namespace", namespace)
			if route.Method == "Watch" {
				named = with(named, "name", owner.jobs...)
			}
			questions = append(questions, named...)
		}
		all = append(all, questions...)
	}
	return all
}

// with returns each question with each of a parameter's values.
func with(questions []question, parameter string, values ...string) (more []question) {
	for _, q := range questions {
		for _, value := range values {
			q.parameters = maps.Clone(q.parameters)
			q.parameters[parameter] = value
			more = append(more, q)
		}
	}
	return more
}

// names reports whether the question names something of the tenant's.
func (q question) names(owner tenant) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(q.parameters)), func(value string) bool { return strings.Contains(value, owner.name) })
}

// about returns a question for the first route to a method that those pairs of name and value fit.
func about(method string, pairs ...string) question {
	q := question{parameters: map[string]string{}}
	for pair := range slices.Chunk(pairs, 2) {
		q.parameters[pair[0]] = pair[1]
	}
	for _, q.Route = range rest.Routes {
		path := q.Path
		for name := range q.parameters {
			path = strings.Replace(path, "{"+name+"}", "", 1)
		}
		if q.Method == method && !strings.Contains(path, "{") {
			return q
		}
	}
	panic("no route to " + method + " takes " + strings.Join(pairs, " "))
}
