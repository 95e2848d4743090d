// Package rest serves Usher's API as JSON over HTTP. A route only names a method of the
// gRPC service: its parameters are the fields of that method's request.
package rest

import (
	"net/http"
	"slices"

	"github.com/go-chi/chi/v5"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
	"usher.dev/usher/services/visibility/api"
)

// Prefix begins every route's path.
const Prefix = "/api/v1"

// Route leads to a method. Each {part} of its path is the JSON name of a field.
type Route struct{ Verb, Path, Method string }

// Routes is the whole REST API.
var Routes = []Route{
	{http.MethodGet, "/cohorts", "ListCohorts"},
	{http.MethodGet, "/clusterqueues", "ListClusterQueues"},
	{http.MethodGet, "/clusterqueues/{name}", "GetClusterQueue"},
	{http.MethodGet, "/clusterqueues/{clusterQueue}/pending", "ListPendingWorkloads"},
	{http.MethodGet, "/clusterqueues/{clusterQueue}/running", "ListRunningWorkloads"},
	{http.MethodGet, "/clusterqueues/{clusterQueue}/history", "GetUsageHistory"},
	{http.MethodGet, "/localqueues", "ListLocalQueues"},
	{http.MethodGet, "/namespaces/{namespace}/localqueues/{name}", "GetLocalQueue"},
	{http.MethodGet, "/namespaces/{namespace}/localqueues/{localQueue}/pending", "ListPendingWorkloads"},
	{http.MethodGet, "/namespaces/{namespace}/localqueues/{localQueue}/running", "ListRunningWorkloads"},
	{http.MethodGet, "/namespaces/{namespace}/localqueues/{localQueue}/history", "GetUsageHistory"},
	{http.MethodGet, "/pending", "ListPendingWorkloads"},
	{http.MethodGet, "/running", "ListRunningWorkloads"},
	{http.MethodGet, "/workloads", "SearchWorkloads"},
	{http.MethodGet, "/history/workloads", "SearchHistory"},
	{http.MethodGet, "/namespaces/{namespace}/workloads/{name}", "GetWorkload"},
	{http.MethodGet, "/namespaces/{namespace}/workloads/{name}/estimate", "EstimateStart"},
	{http.MethodGet, "/namespaces/{namespace}/workloads/{name}/timeline", "GetTimeline"},
	{http.MethodPost, "/dryrun", "DryRun"},
	{http.MethodGet, "/armadaqueues", "ListArmadaQueues"},
	{http.MethodGet, "/namespaces/{namespace}/armadaqueues/{name}", "GetArmadaQueue"},
	{http.MethodGet, "/armadadrifts", "ListArmadaDrifts"},
	{http.MethodGet, "/system", "GetSystem"},
	{http.MethodGet, "/frameworks", "ListFrameworks"},
	{http.MethodGet, "/watch", "Watch"},
}

// Handler serves the routes. It is to be mounted at Prefix.
func Handler(service *api.Service) http.Handler {
	router := chi.NewRouter()
	methods := visibilityv1.VisibilityService_ServiceDesc.Methods
	for _, route := range Routes {
		if route.Method == "Watch" {
			router.Method(route.Verb, route.Path, watch(service))
			continue
		}
		i := slices.IndexFunc(methods, func(m grpc.MethodDesc) bool { return m.MethodName == route.Method })
		router.Method(route.Verb, route.Path, unary(service, methods[i].Handler))
	}
	router.Get("/openapi.json", describe(service))
	router.NotFound(func(w http.ResponseWriter, r *http.Request) {
		Fail(w, status.Errorf(codes.NotFound, "there is nothing at %.300q; %s/openapi.json lists the routes", r.URL.Path, Prefix))
	})
	router.MethodNotAllowed(func(w http.ResponseWriter, r *http.Request) {
		allowed := http.MethodGet
		if router.Match(chi.NewRouteContext(), http.MethodPost, chi.RouteContext(r.Context()).RoutePath) {
			allowed = http.MethodPost
		}
		w.Header().Set("Allow", allowed)
		failWith(w, http.StatusMethodNotAllowed, status.Newf(codes.Unimplemented, "method %.20q is not allowed: use %s", r.Method, allowed))
	})
	return router
}

func unary(service *api.Service, method grpc.MethodHandler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		answer, err := method(service, r.Context(), func(request any) error { return bind(w, r, request.(proto.Message)) }, nil)
		if err != nil {
			Fail(w, err)
			return
		}
		writeJSON(w, http.StatusOK, answer.(proto.Message))
	}
}
