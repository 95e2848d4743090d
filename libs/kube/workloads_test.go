package kube

import (
	"encoding/json"
	"fmt"
	"io"
	"math/rand"
	"net/http"
	"net/http/httptest"
	"testing"

	"k8s.io/apimachinery/pkg/api/apitesting/fuzzer"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metafuzzer "k8s.io/apimachinery/pkg/apis/meta/fuzzer"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/diff"
	kubejson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/randfill"
)

func sourceOf(t *testing.T, code int, body string) workloadSource {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(code)
		_, _ = io.WriteString(w, body)
	}))
	t.Cleanup(server.Close)
	client, err := NewClient(&rest.Config{Host: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	return newWorkloadSource(client)
}

func eventsOf(t *testing.T, body string) (events []watch.Event) {
	t.Helper()
	stream, err := sourceOf(t, http.StatusOK, body).Watch(t.Context(), metav1.ListOptions{})
	if err != nil {
		t.Fatal(err)
	}
	for event := range stream.ResultChan() {
		events = append(events, event)
	}
	return events
}

func TestWorkloadsAreReadAsKubernetesReadsThem(t *testing.T) {
	filler := fuzzer.FuzzerFor(metafuzzer.Funcs, rand.NewSource(1), serializer.NewCodecFactory(runtime.NewScheme())).NilChance(0.2).NumElements(0, 2).
		Funcs(func(fields *[]metav1.ManagedFieldsEntry, _ randfill.Continue) { *fields = nil })
	for range 20 {
		var random, want kueue.Workload
		filler.Fill(&random)
		random.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: "someone"}}
		text, err := json.Marshal(random)
		if err == nil {
			err = kubejson.Unmarshal(text, &want)
		}
		if err != nil {
			t.Fatal(err)
		}
		want.ManagedFields = nil

		list, err := sourceOf(t, http.StatusOK, fmt.Sprintf(`{"items": [%s]}`, text)).List(t.Context(), metav1.ListOptions{})
		if err != nil {
			t.Fatal(err)
		}
		events := eventsOf(t, fmt.Sprintf(`{"type": "ADDED", "object": %s}{"type": "MODIFIED", "object": %[1]s}`, text))
		for _, got := range []runtime.Object{&list.Items[0], events[0].Object, events[1].Object} {
			if !equality.Semantic.DeepEqual(got, &want) {
				t.Fatalf("it was read differently:\n%s", diff.Diff(&want, got))
			}
		}
	}
}

func TestOnlyEqualPodSetsAreShared(t *testing.T) {
	const event = `{"type": "ADDED", "object": {"spec": {"podSets": [{"count": %d}]}}}`
	events := eventsOf(t, fmt.Sprintf(event+event+event, 1, 2, 1))
	podSet := func(i int) *kueue.PodSet { return &events[i].Object.(*kueue.Workload).Spec.PodSets[0] }
	if podSet(0) != podSet(2) || podSet(0).Count != 1 || podSet(1).Count != 2 {
		t.Errorf("the pod sets are %p %p %p, of %d, %d and %d pods", podSet(0), podSet(1), podSet(2), podSet(0).Count, podSet(1).Count, podSet(2).Count)
	}
}

func TestAWatchOfWorkloadsEndsAsTheInformerExpects(t *testing.T) {
	const expired = `{"kind": "Status", "apiVersion": "v1", "status": "Failure", "reason": "Expired", "code": 410}`
	if events := eventsOf(t, `{"type": "ERROR", "object": `+expired+`}`); len(events) != 1 || !apierrors.IsResourceExpired(apierrors.FromObject(events[0].Object)) {
		t.Errorf("an expired watch gave %v", events)
	}
	if events := eventsOf(t, `{"type": "ADDED", "object": {}} {"type": "ADDED", "obj`); len(events) != 1 {
		t.Errorf("a watch that was cut short gave %v", events)
	}
	if events := eventsOf(t, `{"type": "ADDED", "object": {"spec": 1}}`); len(events) != 1 || events[0].Type != watch.Error {
		t.Errorf("an object that cannot be read gave %v", events)
	}
	if _, err := sourceOf(t, http.StatusGone, expired).List(t.Context(), metav1.ListOptions{}); !apierrors.IsResourceExpired(err) {
		t.Errorf("an expired list gave %v", err)
	}
}
