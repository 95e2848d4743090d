package ingest

import (
	"context"
	"errors"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"usher.dev/usher/libs/config"
	"usher.dev/usher/libs/frameworks"
	"usher.dev/usher/libs/podgroup"
)

func gatingRules(t *testing.T, gated ...string) jobRules {
	rules := rulesWithOwners(t)
	rules.settings.Gated, rules.settings.ManagedJobsNamespaceSelector = gated, labels.SelectorFromSet(labels.Set{"managed": "true"})
	rules.hasDefaultQueue = func(namespace string) bool { return namespace == "defaulted" }
	rules.namespaceLabels = func(_ context.Context, namespace string) (map[string]string, error) {
		if namespace == "other" {
			return nil, nil
		}
		return map[string]string{"managed": "true"}, nil
	}
	rules.podOwner = func(context.Context, string, podgroup.Origin) (*podgroup.Owner, error) {
		return nil, errors.New("it is not found")
	}
	return rules
}

func TestWhichPodsAreGated(t *testing.T) {
	const total, made = "annotations: {~pod-group-total-count: ", "annotations: {~pod-suspending-parent: "
	pods := []string{config.Pods}
	for name, c := range map[string]struct {
		enabled              []string
		user, metadata, want string
	}{
		"labelled":                   {pods, "tenant", queued, "gated for a"},
		"unlabelled":                 {pods, "tenant", "", "free"},
		"by the default queue":       {pods, "tenant", "namespace: defaulted", "gated for default"},
		"a static pod's mirror":      {pods, "system:node:one", "namespace: defaulted", "free"},
		"in another namespace":       {pods, "tenant", queued + "namespace: other", "free"},
		"in Usher's namespace":       {pods, "tenant", queued + "namespace: usher-system", "free"},
		"claiming to be managed":     {pods, "tenant", `labels: {~managed: "true"}`, "free"},
		"of a managed job":           {pods, jobSetController, queued + ownedBy("JobSet", "managed"), "free"},
		"of a part":                  {pods, jobSetController, queued + ownedBy("JobSet", "middle"), "free"},
		"of an unmanaged job":        {pods, jobSetController, queued + ownedBy("JobSet", "unmanaged"), "gated for a"},
		"naming a managed job":       {pods, "tenant", queued + ownedBy("JobSet", "managed"), "gated for a"},
		"of an unreadable job":       {pods, jobSetController, queued + ownedBy("JobSet", "unreadable"), "it is forbidden"},
		"with Deployments alone":     {[]string{config.Deployments}, "tenant", queued, "free"},
		"of a Deployment":            {[]string{config.Deployments}, "tenant", queued + made + "deployment}", "gated for a"},
		"of no StatefulSet":          {[]string{config.StatefulSets}, "tenant", made + "statefulset}", "it is not found"},
		"of a kind not enabled":      {pods, "tenant", queued + made + "statefulset}", "gated for a"},
		"counted, and in no group":   {pods, "tenant", queued + total + `"2"}`, "must name its group"},
		"in a group of no size":      {pods, "tenant", "labels: {~queue-name: a, ~pod-group-name: g}, " + total + `"0"}`, "from 1 to 10000"},
		"in a group with a bad name": {pods, "tenant", "labels: {~queue-name: a, ~pod-group-name: G_1}, " + total + `"2"}`, "RFC 1123"},
	} {
		pod, got := parse[corev1.Pod](t, "{metadata: {"+c.metadata+"}}"), "free"
		_, err := gatingRules(t, c.enabled...).reviewAny(t.Context(), authenticationv1.UserInfo{Username: c.user}, nil, pod)
		switch {
		case err != nil:
			got = err.Error()
		case podgroup.IsManaged(pod) != (len(pod.Spec.SchedulingGates) == 1):
			got = "half managed"
		case podgroup.IsManaged(pod):
			got = "gated for " + pod.Labels[frameworks.QueueLabel]
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestAStatefulSetIsGivenThePartitionThatItImplies(t *testing.T) {
	set := parse[unstructured.Unstructured](t, "{apiVersion: apps/v1, kind: StatefulSet, metadata: {"+queued+"}, spec: {updateStrategy: {type: RollingUpdate}}}")
	_, err := gatingRules(t, config.StatefulSets).reviewAny(t.Context(), authenticationv1.UserInfo{}, nil, set)
	if _, found, _ := unstructured.NestedInt64(set.Object, "spec", "updateStrategy", "rollingUpdate", "partition"); err != nil || !found {
		t.Errorf("got %v, %v", set.Object["spec"], err)
	}
}

func TestWhatAStatefulSetMayChange(t *testing.T) {
	set := func(metadata, rest string) *unstructured.Unstructured {
		return parse[unstructured.Unstructured](t, "{apiVersion: apps/v1, kind: StatefulSet, metadata: {"+metadata+"}, spec: {template: {}, "+rest+"}")
	}
	const idle, ready, moved = "replicas: 1}", "replicas: 1}, status: {readyReplicas: 1}", "labels: {~queue-name: b}"
	for name, c := range map[string]struct {
		old, set *unstructured.Unstructured
		want     string
	}{
		"created":                      {nil, set(queued, idle), "marked"},
		"created with no queue":        {nil, set("", idle), "left"},
		"given the default queue":      {nil, set("namespace: defaulted", idle), "marked"},
		"made by a LeaderWorkerSet":    {nil, set("labels: {~queue-name: a, leaderworkerset.sigs.k8s.io/name: l}", idle), "left"},
		"moved while it waits":         {set(queued, idle), set(moved, idle), "marked"},
		"moved while it serves":        {set(queued, ready), set(moved, ready), "only while none of its pods is ready"},
		"replaced without its default": {set("labels: {~queue-name: default}", ready), set("", ready), "marked"},
		"taken out of its queue":       {set(queued, idle), set("", idle), "cannot be removed"},
		"scaled up while it serves":    {set(queued, ready), set(queued, "replicas: 2}"), "queues again for all 2"},
	} {
		var old metav1.Object
		if c.old != nil {
			old = c.old
		}
		warnings, err := gatingRules(t, config.LeaderWorkerSets, config.StatefulSets).reviewAny(t.Context(), authenticationv1.UserInfo{}, old, c.set)
		got := "left"
		if parent, _, _ := unstructured.NestedString(c.set.Object, "spec", "template", "metadata", "annotations", podgroup.ParentAnnotation); parent == config.StatefulSets {
			got = "marked"
		}
		if got += strings.Join(warnings, ""); err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
