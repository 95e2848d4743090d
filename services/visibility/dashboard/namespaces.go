package dashboard

import (
	"net/http"
	"strings"
	"unicode"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// namespacesCookie holds the visitor's own, on a cluster that has too many to search. It
// grants nothing: RBAC is still asked about each.
const namespacesCookie = "usher-namespaces"

// namespacesForm is shown where a page fails for want of them, or perhaps for a wrong one.
type namespacesForm struct{ Next, Namespaces, Problem string }

func (v *visit) askNamespaces(err error) *page {
	form := namespacesForm{Next: v.URL.RequestURI(), Namespaces: cookieValue(v.Request, namespacesCookie)}
	switch code := status.Code(err); {
	case code == codes.FailedPrecondition && (v.system.GetCaller().GetMustNameNamespace() || v.system.GetArmada().GetMustNameNamespace()):
	case code == codes.PermissionDenied && form.Namespaces != "":
		form.Problem = sentence(status.Convert(err).Message())
	default:
		return nil
	}
	return &page{template: "namespaces", Title: "Your namespaces", Body: form}
}

func setNamespaces(w http.ResponseWriter, r *http.Request) {
	r.Body = http.MaxBytesReader(w, r.Body, maxForm)
	names := strings.FieldsFunc(r.PostFormValue("namespaces"), func(c rune) bool { return c == ',' || unicode.IsSpace(c) })
	http.SetCookie(w, newCookie(r, namespacesCookie, strings.Join(names, ",")))
	returnTo(w, r.PostFormValue("next"))
}
