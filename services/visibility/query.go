package visibility

import (
	"fmt"
	"maps"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/go-chi/chi/v5"

	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
)

const (
	apiLimit = 100
	// maxLimit bounds the time for which one request holds up the fold.
	maxLimit = 1000
	// unpaged is the default limit of a route that takes no offset or limit.
	unpaged = 0
)

// query is what a request asks for: a queue, a page of a list, or both.
type query struct {
	namespace, name string
	offset, limit   int
}

// parseQuery refuses a parameter that it does not know, because an answer that
// ignored a filter would look like one that obeyed it.
func parseQuery(r *http.Request, defaultLimit int) (query, *visibilityv1.Error) {
	q := query{namespace: chi.URLParam(r, "namespace"), name: chi.URLParam(r, "name")}
	values, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return q, invalid("the query string is malformed: %v", err)
	}
	numbers := map[string]*int{"offset": &q.offset, "limit": &q.limit}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		switch {
		case defaultLimit == unpaged:
			return q, invalid("unknown parameter %.50q: this route takes none", name)
		case numbers[name] == nil:
			return q, invalid("unknown parameter %.50q: this route takes offset and limit", name)
		case len(values[name]) > 1:
			return q, invalid("parameter %q is given more than once", name)
		}
		n, err := strconv.ParseUint(values.Get(name), 10, 31)
		if err != nil {
			return q, invalid("parameter %q must be a whole number from 0 to %d, not %.50q", name, math.MaxInt32, values.Get(name))
		}
		*numbers[name] = int(n)
	}
	if q.limit == 0 {
		q.limit = defaultLimit
	}
	q.limit = min(q.limit, maxLimit)
	return q, nil
}

// size is how many of total items fall on the page.
func (q query) size(total int) int { return min(q.limit, max(0, total-q.offset)) }

func invalid(format string, args ...any) *visibilityv1.Error {
	return failure(http.StatusBadRequest, "INVALID_ARGUMENT", format, args...)
}

func notFound(format string, args ...any) *visibilityv1.Error {
	return failure(http.StatusNotFound, "NOT_FOUND", format, args...)
}

func failure(code int32, status, format string, args ...any) *visibilityv1.Error {
	return &visibilityv1.Error{Code: code, Status: status, Message: fmt.Sprintf(format, args...)}
}
