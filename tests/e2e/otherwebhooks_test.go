package e2e

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"usher.dev/usher/libs/expect"
)

// serveWebhook gives every review the same answer, or breaks if there is none.
func (m *team) serveWebhook(answer *admissionv1.AdmissionResponse) registrationv1.WebhookClientConfig {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if json.NewDecoder(r.Body).Decode(&review) != nil || answer == nil {
			http.Error(w, "broken", http.StatusBadGateway)
			return
		}
		review.Response = answer.DeepCopy()
		review.Response.UID = review.Request.UID
		_ = json.NewEncoder(w).Encode(review) // the test fails by the API server's answer
	}))
	m.t.Cleanup(server.Close)
	return registrationv1.WebhookClientConfig{
		URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
	}
}

func (m *team) ownNamespace() *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: m.name}}
}

// addWebhook has someone else's webhook refuse, with that code, the team's writes that meet
// a condition. With code 0 it breaks instead. It returns once the API server calls it.
func (m *team) addWebhook(resource, condition string, code int32) (remove func()) {
	m.t.Helper()
	var answer *admissionv1.AdmissionResponse
	if code != 0 {
		answer = &admissionv1.AdmissionResponse{Result: &metav1.Status{Code: code, Message: "against policy"}}
	}
	webhooks := m.client.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	_, err := webhooks.Create(m.t.Context(), &registrationv1.ValidatingWebhookConfiguration{ObjectMeta: named(m.name), Webhooks: []registrationv1.ValidatingWebhook{{
		Name: "policy.example.com", AdmissionReviewVersions: []string{"v1"}, SideEffects: new(registrationv1.SideEffectClassNone),
		ClientConfig: m.serveWebhook(answer), NamespaceSelector: m.ownNamespace(),
		Rules: []registrationv1.RuleWithOperations{{
			Operations: []registrationv1.OperationType{registrationv1.Create, registrationv1.Update},
			Rule:       registrationv1.Rule{APIGroups: []string{"*"}, APIVersions: []string{"*"}, Resources: []string{resource, "configmaps"}},
		}},
		MatchConditions: []registrationv1.MatchCondition{{Name: "it", Expression: "object.metadata.name == 'probe' || " + condition}},
	}}}, metav1.CreateOptions{})
	check(m.t, err)
	m.eventually("the webhook to be called", func() error {
		_, err := m.client.CoreV1().ConfigMaps(m.name).Create(m.t.Context(), &corev1.ConfigMap{ObjectMeta: named("probe")}, metav1.CreateOptions{DryRun: []string{"All"}})
		return expect.Is(strings.Contains(fmt.Sprint(err), "policy.example.com"), true)
	})
	return func() { check(m.t, webhooks.Delete(m.t.Context(), m.name, metav1.DeleteOptions{})) }
}

// labelPodsLater has someone else's webhook put the team's pods in its queue. The API
// server calls webhooks by name, so this one comes after Usher's.
func (m *team) labelPodsLater() {
	m.t.Helper()
	answer := &admissionv1.AdmissionResponse{
		Allowed: true, PatchType: new(admissionv1.PatchTypeJSONPatch),
		Patch: fmt.Appendf(nil, `[{"op": "add", "path": "/metadata/labels", "value": {%q: "main"}}]`, queueLabel),
	}
	_, err := m.client.AdmissionregistrationV1().MutatingWebhookConfigurations().Create(m.t.Context(), &registrationv1.MutatingWebhookConfiguration{
		ObjectMeta: named("zz-" + m.name),
		Webhooks: []registrationv1.MutatingWebhook{{
			Name: "labels.example.com", AdmissionReviewVersions: []string{"v1"}, SideEffects: new(registrationv1.SideEffectClassNone),
			ClientConfig: m.serveWebhook(answer), NamespaceSelector: m.ownNamespace(),
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.Create},
				Rule:       registrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}},
			}},
		}},
	}, metav1.CreateOptions{})
	check(m.t, err)
}
