package rest

import (
	_ "embed"
	"net/http"

	"usher.dev/usher/services/visibility/api"
)

// openAPI is written by `make generate`, from Routes and the proto files.
//
//go:embed openapi.json
var openAPI []byte

func describe(service *api.Service) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if err := service.Authorize(r.Context()); err != nil {
			Fail(w, err)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(openAPI) // the client may have gone
	}
}
