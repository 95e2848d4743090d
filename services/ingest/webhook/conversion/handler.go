// Package conversion answers the API server's requests to convert Kueue's kinds between v1beta1 and v1beta2.
//
// It edits JSON instead of decoding into types, so whatever it does not rename passes through untouched: fields
// from a newer schema, quantities that cannot be parsed, and the fragments that server-side apply converts.
package conversion

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"usher.dev/usher/deploy/crds"
	"usher.dev/usher/libs/kube"
)

// A whole list may come in one review.
const maxReviewBytes = 1 << 30

var asKubernetesDoes = json.JoinOptions(json.Deterministic(true), json.FormatNilSliceAsNull(true), json.FormatNilMapAsNull(true))

// Handler serves the conversion webhook at crds.ConversionPath.
func Handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST "+crds.ConversionPath, serve)
	return mux
}

func serve(w http.ResponseWriter, r *http.Request) {
	review, err := readReview(http.MaxBytesReader(w, r.Body, maxReviewBytes))
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	response := &apiextensionsv1.ConversionResponse{UID: review.Request.UID, Result: metav1.Status{Status: metav1.StatusSuccess}}
	if response.ConvertedObjects, err = convertAll(review.Request); err != nil {
		response.Result = metav1.Status{Status: metav1.StatusFailure, Message: err.Error()}
	}
	w.Header().Set("Content-Type", "application/json")
	// A failed write means that the API server has gone, and it fails the request itself.
	_ = json.MarshalWrite(w, apiextensionsv1.ConversionReview{TypeMeta: review.TypeMeta, Response: response})
}

func readReview(body io.Reader) (*apiextensionsv1.ConversionReview, error) {
	data, err := io.ReadAll(body)
	if err != nil {
		return nil, fmt.Errorf("reading the review: %w", err)
	}
	var review apiextensionsv1.ConversionReview
	if err := kube.Unmarshal(data, &review); err != nil {
		return nil, fmt.Errorf("the body is not a ConversionReview in JSON: %w", err)
	}
	if review.GroupVersionKind() != apiextensionsv1.SchemeGroupVersion.WithKind("ConversionReview") || review.Request == nil {
		return nil, errors.New("the body must be an apiextensions.k8s.io/v1 ConversionReview with a request")
	}
	return &review, nil
}

func convertAll(request *apiextensionsv1.ConversionRequest) ([]runtime.RawExtension, error) {
	converted := make([]runtime.RawExtension, len(request.Objects))
	for i, raw := range request.Objects {
		value, err := readValue(jsontext.NewDecoder(bytes.NewBuffer(raw.Raw)), "")
		if err != nil {
			return nil, err
		}
		o := asObject(value)
		if err := convert(o, request.DesiredAPIVersion); err != nil {
			return nil, fmt.Errorf("%s %q: %w", o.text("kind"), o.child("metadata").text("name"), err)
		}
		delete(o.child("metadata"), "managedFields") // the API server puts back its own
		if converted[i].Raw, err = json.Marshal(o, asKubernetesDoes); err != nil {
			return nil, err
		}
	}
	return converted, nil
}
