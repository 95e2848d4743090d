package kube

import (
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// WatchWorkloads adds a cache of all Workloads. There is one for every job and they come only as
// JSON, so they are decoded with more care than other kinds: once, and sharing their equal parts.
func WatchWorkloads(w *Watches) *Cache[*kueue.Workload] {
	return Watch[*kueue.Workload](w, newWorkloadSource(w.Client))
}

type workloadSource struct {
	client  *Client
	options json.Options
}

func newWorkloadSource(client *Client) workloadSource {
	return workloadSource{client, json.JoinOptions(lenient, json.WithUnmarshalers(json.JoinUnmarshalers(
		skipManagedFields, sharing[[]kueue.PodSet](), sharing[kueue.Admission](), sharing[[]kueue.PodSetRequest](), sharing[map[string]string](),
	)))}
}

func (s workloadSource) request(options metav1.ListOptions) *rest.Request {
	return s.client.kueue.Get().Resource("workloads").VersionedParams(&options, s.client.parameters)
}

func (s workloadSource) List(ctx context.Context, options metav1.ListOptions) (*kueue.WorkloadList, error) {
	body, err := s.request(options).Stream(ctx)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	list := &kueue.WorkloadList{}
	return list, json.UnmarshalRead(body, list, s.options)
}

func (s workloadSource) Watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	options.Watch = true
	body, err := s.request(options).Throttle(nil).Stream(ctx)
	if err != nil {
		return nil, err
	}
	events := workloadEvents{body, jsontext.NewDecoder(body, lenient), s.options}
	return watch.NewStreamWatcher(events, apierrors.NewClientErrorReporter(http.StatusInternalServerError, http.MethodGet, "ClientWatchDecoding")), nil
}

// workloadEvents implements watch.Decoder.
type workloadEvents struct {
	body    io.Closer
	decoder *jsontext.Decoder
	options json.Options
}

func (e workloadEvents) Close() { _ = e.body.Close() } // nothing was written

func (e workloadEvents) Decode() (watch.EventType, runtime.Object, error) {
	var event struct {
		Type   watch.EventType `json:"type"`
		Object jsontext.Value  `json:"object"`
	}
	if err := json.UnmarshalDecode(e.decoder, &event); errors.Is(err, io.ErrUnexpectedEOF) {
		return "", nil, io.ErrUnexpectedEOF // in no other form does it let the watch resume without a new list
	} else if err != nil {
		return "", nil, err
	}
	var object runtime.Object = &kueue.Workload{}
	if event.Type == watch.Error {
		object = &metav1.Status{}
	}
	return event.Type, object, json.Unmarshal(event.Object, object, e.options)
}
