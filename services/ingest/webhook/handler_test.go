package webhook

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/google/go-cmp/cmp"
	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"
)

var jobKind = batchv1.SchemeGroupVersion.WithKind("Job")

// A write is a create or, if it has an old object, an update. Objects are in YAML.
type write struct {
	kind        schema.GroupVersionKind
	old, object string
	subresource string
}

func toJSON(t *testing.T, object string) []byte {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte(object))
	if err != nil {
		t.Fatalf("%v in %s", err, object)
	}
	return data
}

func post(t *testing.T, jobs JobReviewer, path string, body []byte) *httptest.ResponseRecorder {
	recorder := httptest.NewRecorder()
	Handler(jobs).ServeHTTP(recorder, httptest.NewRequestWithContext(t.Context(), http.MethodPost, path, bytes.NewReader(body)))
	return recorder
}

func (w write) send(t *testing.T, jobs JobReviewer, path string) *admissionv1.AdmissionResponse {
	t.Helper()
	request := &admissionv1.AdmissionRequest{
		UID: "7", Kind: metav1.GroupVersionKind(w.kind), Namespace: "team", Name: "x", SubResource: w.subresource, Operation: admissionv1.Create,
	}
	request.Object.Raw = toJSON(t, w.object)
	if w.old != "" {
		request.Operation, request.OldObject.Raw = admissionv1.Update, toJSON(t, w.old)
	}
	envelope := metav1.TypeMeta{APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview"}
	body, err := json.Marshal(admissionv1.AdmissionReview{TypeMeta: envelope, Request: request})
	if err != nil {
		t.Fatal(err)
	}
	answer := post(t, jobs, path, body).Body.Bytes()
	var review admissionv1.AdmissionReview
	if err := json.Unmarshal(answer, &review); err != nil || review.TypeMeta != envelope || review.Response.UID != request.UID {
		t.Fatalf("not an answer to the review: %s", answer)
	}
	return review.Response
}

// wantPatched applies the response's patch as the API server would.
func (w write) wantPatched(t *testing.T, response *admissionv1.AdmissionResponse, want string) {
	t.Helper()
	if !response.Allowed {
		t.Fatalf("denied: %s", response.Result.Message)
	}
	got := toJSON(t, w.object)
	if response.Patch != nil {
		patch, err := jsonpatch.DecodePatch(response.Patch)
		if err == nil {
			got, err = patch.Apply(got)
		}
		if err != nil || *response.PatchType != admissionv1.PatchTypeJSONPatch {
			t.Fatalf("applying %s: %v", response.Patch, err)
		}
	}
	if !jsonpatch.Equal(got, toJSON(t, want)) {
		t.Errorf("patch %s\n got %s\nwant %s", response.Patch, got, toJSON(t, want))
	}
}

func editing(edit func(*batchv1.Job)) JobReviewer {
	return func(_ context.Context, _ authenticationv1.UserInfo, _, job metav1.Object) ([]string, error) {
		edit(job.(*batchv1.Job))
		return nil, nil
	}
}

func TestJobEditsKeepUnknownFields(t *testing.T) {
	pod := func(spec string) string { return "spec: {template: {spec: " + spec + "}}" }
	for name, test := range map[string]struct {
		job, want string
		edit      func(*batchv1.Job)
	}{
		"set a field": {
			"spec: {future: 9007199254740993}", "spec: {future: 9007199254740993, suspend: true}",
			func(job *batchv1.Job) { job.Spec.Suspend = new(true) },
		},
		"set a field below absent parents": {
			"spec: {future: 1}", "spec: {future: 1, template: {metadata: {labels: {a/b: c}}}}",
			func(job *batchv1.Job) { job.Spec.Template.Labels = map[string]string{"a/b": "c"} },
		},
		"remove a key that needs escaping": {
			"metadata: {annotations: {a/b~c: x, d: e}}", "metadata: {annotations: {d: e}}",
			func(job *batchv1.Job) { delete(job.Annotations, "a/b~c") },
		},
		"remove the last key": {
			"metadata: {annotations: {a: b}}", "metadata: {}",
			func(job *batchv1.Job) { delete(job.Annotations, "a") },
		},
		"remove an item": {
			pod("{tolerations: [{key: a, future: 1}, {key: b, future: 2}]}"), pod("{tolerations: [{key: b, future: 2}]}"),
			func(job *batchv1.Job) { job.Spec.Template.Spec.Tolerations = job.Spec.Template.Spec.Tolerations[1:] },
		},
		"edit an item": {
			pod("{tolerations: [{key: a, future: 1}]}"), pod("{tolerations: [{key: b, future: 1}]}"),
			func(job *batchv1.Job) { job.Spec.Template.Spec.Tolerations[0].Key = "b" },
		},
		"edit an item and insert one before it": {
			pod("{containers: [{name: a, future: 1, resources: {limits: {cpu: 1000m}}}]}"),
			pod("{containers: [{name: z, resources: {}}, {name: a, image: i, future: 1, resources: {limits: {cpu: 1000m}}}]}"),
			func(job *batchv1.Job) {
				spec := &job.Spec.Template.Spec
				spec.Containers[0].Image = "i"
				spec.Containers = slices.Insert(spec.Containers, 0, corev1.Container{Name: "z"})
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := write{kind: jobKind, object: test.job}
			w.wantPatched(t, w.send(t, editing(test.edit), jobsPath), test.want)
		})
	}
}

func TestJobPatchTouchesOnlyWhatChanged(t *testing.T) {
	w := write{kind: jobKind, object: "spec: {suspend: false, template: {spec: {containers: [{name: a, future: 1}]}}}"}
	for suspend, want := range map[bool]string{false: "", true: `[{"op":"replace","path":"/spec/suspend","value":true}]`} {
		if got := w.send(t, editing(func(job *batchv1.Job) { job.Spec.Suspend = &suspend }), jobsPath).Patch; string(got) != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestJobReviewerSeesBothStates(t *testing.T) {
	describe := func(_ context.Context, _ authenticationv1.UserInfo, old, job metav1.Object) ([]string, error) {
		if old == nil {
			return []string{"created in " + job.GetNamespace()}, nil
		}
		return []string{fmt.Sprint(*old.(*batchv1.Job).Spec.Parallelism, " to ", *job.(*batchv1.Job).Spec.Parallelism)}, nil
	}
	for old, want := range map[string]string{"": "created in team", "spec: {parallelism: 1}": "1 to 2"} {
		got := write{kind: jobKind, old: old, object: "spec: {parallelism: 2}"}.send(t, describe, jobsPath).Warnings
		if diff := cmp.Diff([]string{want}, got); diff != "" {
			t.Error(diff)
		}
	}
}

func TestDenialsAreReadable(t *testing.T) {
	fault := field.Forbidden(field.NewPath("spec", "suspend"), "no")
	for _, test := range []struct {
		err     error
		code    int32
		message string
	}{
		{errors.New("no"), 403, "no"},
		{fault, 422, `Job.batch "x" is invalid: spec.suspend: Forbidden: no`},
		{field.ErrorList{fault, field.Required(specPath, "")}.ToAggregate(), 422, `Job.batch "x" is invalid: [spec.suspend: Forbidden: no, spec: Required value]`},
		{apierrors.NewServiceUnavailable("starting"), 503, "starting"},
	} {
		got := write{kind: jobKind, object: "{}"}.send(t, func(_ context.Context, _ authenticationv1.UserInfo, _, job metav1.Object) ([]string, error) {
			job.(*batchv1.Job).Spec.Suspend = new(true)
			return nil, test.err
		}, jobsPath)
		if got.Allowed || got.Patch != nil || got.Result.Code != test.code || got.Result.Message != test.message {
			t.Errorf("%v: got %v", test.err, got)
		}
	}
}

func TestBadRequests(t *testing.T) {
	for body, want := range map[string]int{
		"nonsense": http.StatusBadRequest,
		`{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}`:                     http.StatusBadRequest,
		`{"apiVersion": "admission.k8s.io/v1beta1", "kind": "AdmissionReview", "request": {}}`: http.StatusBadRequest,
		strings.Repeat(" ", maxReviewBytes+1):                                                  http.StatusRequestEntityTooLarge,
	} {
		if got := post(t, nil, validatePath, []byte(body)).Code; got != want {
			t.Errorf("%.80q: got %d, want %d", body, got, want)
		}
	}
	for _, path := range []string{mutatePath, validatePath} {
		got := write{kind: corev1.SchemeGroupVersion.WithKind("Pod"), object: "{}"}.send(t, nil, path)
		if got.Allowed || !strings.Contains(got.Result.Message, "Kind=Pod") {
			t.Errorf("a Pod sent to %s: got %v", path, got)
		}
	}
}

func TestMutationOfKueueKinds(t *testing.T) {
	const (
		finalized = "metadata: {finalizers: [kueue.x-k8s.io/resource-in-use]}"
		stamped   = "metadata: {annotations: {usher.dev/stamp: s, usher.dev/projected: p}}"
		bare      = "metadata: {}"
	)
	for name, test := range map[string]struct {
		write
		want     string
		warnings int
	}{
		"a new queue":           {write{kind: clusterQueueKind, object: "spec: malformed"}, "spec: malformed\n" + finalized, 0},
		"a new flavor":          {write{kind: resourceFlavorKind, object: "metadata: {finalizers: [a]}"}, strings.Replace(finalized, "[", "[a, ", 1), 0},
		"a second call":         {write{kind: resourceFlavorKind, object: finalized}, finalized, 0},
		"a finalizer removed":   {write{kind: clusterQueueKind, old: finalized, object: bare}, bare, 0},
		"a stamp on create":     {write{kind: workloadKind, object: stamped}, bare, 2},
		"a stamp added":         {write{kind: workloadKind, old: bare, object: stamped}, bare, 2},
		"a stamp removed":       {write{kind: workloadKind, old: stamped, object: bare}, stamped, 2},
		"a stamp edited":        {write{kind: workloadKind, old: stamped, object: strings.Replace(stamped, ": s", ": t", 1)}, stamped, 1},
		"a stamp left as it is": {write{kind: workloadKind, old: stamped, object: stamped}, stamped, 0},
	} {
		t.Run(name, func(t *testing.T) {
			response := test.send(t, nil, mutatePath)
			test.wantPatched(t, response, test.want)
			if len(response.Warnings) != test.warnings {
				t.Errorf("got warnings %q, want %d", response.Warnings, test.warnings)
			}
		})
	}
}
