package rest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
	"usher.dev/usher/services/visibility/api"
)

var httpStatuses = map[codes.Code]int{
	codes.InvalidArgument:    http.StatusBadRequest,
	codes.FailedPrecondition: http.StatusBadRequest,
	codes.Unauthenticated:    http.StatusUnauthorized,
	codes.PermissionDenied:   http.StatusForbidden,
	codes.NotFound:           http.StatusNotFound,
	codes.ResourceExhausted:  http.StatusTooManyRequests,
	codes.Unimplemented:      http.StatusNotImplemented,
	codes.Unavailable:        http.StatusServiceUnavailable,
	codes.DeadlineExceeded:   http.StatusGatewayTimeout,
}

// StatusOf returns the HTTP status for one of the API's errors.
func StatusOf(err error) int {
	return cmp.Or(httpStatuses[status.Code(err)], http.StatusInternalServerError)
}

// Fail writes one of the API's errors.
func Fail(w http.ResponseWriter, err error) { failWith(w, StatusOf(err), status.Convert(err)) }

func failWith(w http.ResponseWriter, httpStatus int, failure *status.Status) {
	switch httpStatus {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", "Bearer")
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "1")
	}
	writeJSON(w, httpStatus, describeFailure(httpStatus, failure))
}

func describeFailure(httpStatus int, failure *status.Status) *visibilityv1.ErrorResponse {
	answer := &visibilityv1.ErrorResponse{Error: &visibilityv1.Error{
		Code: int32(httpStatus), Status: code.Code(failure.Code()).String(), Message: strings.ToValidUTF8(failure.Message(), "?"),
	}}
	for _, detail := range failure.Details() {
		if at, ok := detail.(*visibilityv1.LogPosition); ok {
			answer.Log = at
		}
	}
	return answer
}

func writeJSON(w http.ResponseWriter, httpStatus int, answer proto.Message) {
	body, err := encode(answer)
	if err != nil {
		http.Error(w, "the answer could not be encoded: "+err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(httpStatus)
	_, _ = w.Write(append(body, '\n')) // the client may have gone
}

// encode gives one line. It takes out the spaces that protojson puts in at random.
func encode(message proto.Message) ([]byte, error) {
	data, err := protojson.MarshalOptions{EmitUnpopulated: true}.Marshal(message)
	if err != nil {
		return nil, err
	}
	var compact bytes.Buffer
	err = json.Compact(&compact, data)
	return compact.Bytes(), err
}

// watch sends server-sent events. A failure after the first is an event of type "error".
func watch(service *api.Service) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		started := false
		send := func(event string, message proto.Message) error {
			data, err := encode(message)
			if err != nil {
				return err
			}
			w.Header().Set("Content-Type", "text/event-stream")
			w.Header().Set("X-Accel-Buffering", "no")
			started = true
			fmt.Fprintf(w, "event: %s\ndata: %s\n\n", event, data)
			return http.NewResponseController(w).Flush()
		}
		request := &visibilityv1.WatchRequest{}
		err := bind(w, r, request)
		if err == nil {
			err = service.Follow(r.Context(), request, func(message *visibilityv1.WatchResponse) error { return send("message", message) })
		}
		if err != nil && started {
			_ = send("error", describeFailure(StatusOf(err), status.Convert(err))) // the client may have gone
		} else if err != nil {
			Fail(w, err)
		}
	}
}
