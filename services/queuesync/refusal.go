package queuesync

import (
	"cmp"
	"errors"
	"net/http"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// webhookPatience is how long a start waits for a webhook that does not answer, which
// may only be restarting, before its quota goes to the next in line.
const webhookPatience = 10 * time.Second

// isRefusal reports whether a write for p certainly did not happen, and is unlikely to
// next time. A timeout is never one: the start may yet land, so it must keep its quota.
func isRefusal(err error, p *plan) bool {
	failure, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		return false
	}
	switch failure.ErrStatus.Code {
	case http.StatusBadRequest, http.StatusForbidden, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity:
		return true
	}
	// A webhook chooses its own code, and the others come as internal errors.
	says := func(text string) bool { return strings.Contains(failure.ErrStatus.Message, text) }
	return says("denied the request") || says("request is too large") || says("message larger than max") ||
		says("failed calling webhook") && time.Since(cmp.Or(p.admittedAt, p.reservedAt)) > webhookPatience
}
