package simulation

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/kube"
	"usher.dev/usher/libs/podgroup"
)

// apiServer answers Usher's real client, with no socket in between.
type apiServer struct {
	*world
	stores  map[string]*store
	version int
}

func newAPIServer(w *world) *apiServer { return &apiServer{world: w, stores: map[string]*store{}} }

func (a *apiServer) storeOf(resource string) *store {
	if a.stores[resource] == nil {
		a.stores[resource] = &store{api: a, objects: map[string]object{}}
	}
	return a.stores[resource]
}

func (w *world) newClient() *kube.Client {
	client, err := kube.NewClient(&rest.Config{
		Host: "simulation.invalid", Transport: w.api, QPS: -1, ContentConfig: rest.ContentConfig{ContentType: runtime.ContentTypeJSON},
	})
	w.must(err)
	return client
}

// RoundTrip can hold a request up on its way there and back, lose it, or land it much later.
func (a *apiServer) RoundTrip(r *http.Request) (*http.Response, error) {
	ctx, request := r.Context(), a.parse(r)
	if err := await(ctx, always); err != nil || a.mishap("slow requests", 0.03) {
		if r.Method != http.MethodGet {
			a.late = append(a.late, func() { a.reached["late write"]++; a.serve(request) })
		}
		return nil, errTimeout
	}
	code, answer := a.serve(request)
	if err := await(ctx, always); err != nil || a.mishap("lost answers", 0.03) {
		return nil, errTimeout
	}
	body, err := json.Marshal(answer)
	return &http.Response{StatusCode: code, Header: http.Header{"Content-Type": {runtime.ContentTypeJSON}}, Body: io.NopCloser(bytes.NewReader(body))}, err
}

type request struct {
	sender, method            string
	resource, namespace, name string
	status                    bool
	selector                  string
	body                      []byte
}

func (a *apiServer) parse(r *http.Request) request {
	parsed := request{sender: taskOf(r.Context()).term.name, method: r.Method, selector: r.URL.Query().Get("labelSelector")}
	path := strings.Split(strings.Replace(r.URL.Path, "/api/", "/apis/core/", 1), "/")[4:]
	if path[0] == namespaces && len(path) > 2 {
		parsed.namespace, path = path[1], path[2:]
	}
	path = append(path, "", "")
	parsed.resource, parsed.name, parsed.status = path[0], path[1], path[2] == "status"
	if parsed.resource == pods && (parsed.name != "" || parsed.selector == podgroup.Selector) {
		parsed.resource = gatedPods
	}
	if r.Body != nil {
		var err error
		parsed.body, err = io.ReadAll(r.Body)
		a.must(err)
	}
	return parsed
}

func (a *apiServer) serve(r request) (int, runtime.Object) {
	answer, failure := a.handle(r)
	if r.method != http.MethodGet {
		a.say("%s: %s %s %s/%s status=%v: %v", r.sender, r.method, r.resource, r.namespace, r.name, r.status, failure)
	}
	if failure != nil {
		failure.ErrStatus.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
		return int(failure.ErrStatus.Code), &failure.ErrStatus
	}
	return http.StatusOK, answer
}

func (a *apiServer) handle(r request) (runtime.Object, *apierrors.StatusError) {
	s, resource := a.storeOf(r.resource), schema.GroupResource{Resource: r.resource}
	old := s.objects[r.namespace+"/"+r.name]
	switch {
	case r.method == http.MethodPost: // Usher creates nothing else
		created := &kueue.Workload{}
		if a.must(json.Unmarshal(r.body, created)); s.objects[nameOf(created)] != nil {
			return nil, apierrors.NewAlreadyExists(resource, created.Name)
		}
		return s.create(created), nil
	case r.name == "": // and lists nothing else
		selector, err := labels.Parse(r.selector)
		a.must(err)
		list := &corev1.PodList{ListMeta: metav1.ListMeta{ResourceVersion: strconv.Itoa(a.version)}}
		a.reached["listing of "+r.resource]++
		for _, pod := range all[*corev1.Pod](a.world, r.resource) {
			if pod.Namespace == r.namespace && selector.Matches(labels.Set(pod.Labels)) {
				list.Items = append(list.Items, *pod)
			}
		}
		return list, nil
	case old == nil:
		return nil, apierrors.NewNotFound(resource, r.name)
	case r.method == http.MethodGet:
		return old, nil
	case r.method == http.MethodDelete:
		var options metav1.DeleteOptions
		if a.must(json.Unmarshal(r.body, &options)); *options.Preconditions.UID != old.GetUID() {
			return nil, apierrors.NewConflict(resource, r.name, errors.New("another object has the name"))
		}
		if version := options.Preconditions.ResourceVersion; version != nil && *version != old.GetResourceVersion() {
			return nil, apierrors.NewConflict(resource, r.name, errors.New("it has changed"))
		}
		if pod, isPod := old.(*corev1.Pod); isPod {
			a.checkPodDeletion(pod)
		}
		s.delete(old)
		return old, nil
	}
	return a.write(r, old)
}

func (a *apiServer) write(r request, old object) (runtime.Object, *apierrors.StatusError) {
	resource, body := schema.GroupResource{Resource: r.resource}, r.body
	if r.method == http.MethodPatch {
		var err error
		if body, err = a.patch(old, body); err != nil {
			a.reached["stale patch refused"]++
			return nil, apierrors.NewInvalid(schema.GroupKind{}, r.name, nil)
		}
	}
	o := reflect.New(reflect.TypeOf(old).Elem()).Interface().(object)
	if a.must(json.Unmarshal(body, o)); o.GetResourceVersion() != old.GetResourceVersion() {
		return nil, apierrors.NewConflict(resource, r.name, errors.New("it has changed"))
	}
	if pod, isPod := o.(*corev1.Pod); isPod && pod.Labels[cursedLabel] != "" && isGated(old.(*corev1.Pod)) && !isGated(pod) {
		return nil, apierrors.NewBadRequest(`admission webhook "policy" denied the request`)
	}
	if r.status {
		if r.resource != gatedPods { // whose status can carry metadata
			part(o, "ObjectMeta").Set(part(old, "ObjectMeta"))
		}
		part(o, "Spec").Set(part(old, "Spec"))
	} else if status := part(old, "Status"); status.IsValid() {
		part(o, "Status").Set(status)
	}
	if job, isJob := o.(*batchv1.Job); isJob {
		if failure := validateJob(old.(*batchv1.Job), job); failure != nil {
			return nil, failure
		}
	}
	a.checkWrite(old, o)
	return a.storeOf(r.resource).update(o), nil
}

func (a *apiServer) patch(old object, body []byte) ([]byte, error) {
	patch, err := jsonpatch.DecodePatch(body)
	a.must(err)
	if a.removed == stampFence {
		patch = slices.DeleteFunc(patch, func(op jsonpatch.Operation) bool { return op.Kind() == "test" })
	}
	before, err := json.Marshal(old)
	a.must(err)
	return patch.Apply(before)
}

func validateJob(old, job *batchv1.Job) *apierrors.StatusError {
	switch {
	case job.Labels[cursedLabel] != "" && !*job.Spec.Suspend:
		return apierrors.NewBadRequest(`admission webhook "policy" denied the request`)
	case (!*old.Spec.Suspend || old.Status.StartTime != nil) && !equality.Semantic.DeepEqual(old.Spec.Template, job.Spec.Template):
		return apierrors.NewInvalid(schema.GroupKind{Kind: "Job"}, job.Name, nil)
	}
	return nil
}
