package install_test

import (
	"os"
	"path/filepath"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"usher.dev/usher/libs/config"
	"usher.dev/usher/libs/install"
	"usher.dev/usher/tests/rig"
	"usher.dev/usher/tools/controlplane"
)

// signIn installs Usher's account and returns a client configuration made from its kubeconfig.
func signIn(t *testing.T, cluster *rest.Config, namespace string) (*install.ServiceAccount, *rest.Config) {
	t.Helper()
	account, err := install.Account(t.Context(), cluster, namespace, config.Config{KueueLease: config.DefaultKueueLease})
	must(t, err)
	path := filepath.Join(t.TempDir(), "kubeconfig")
	must(t, account.WriteKubeconfig(t.Context(), path))
	for _, file := range []string{path, path + ".token"} {
		info, err := os.Stat(file)
		must(t, err)
		if info.Mode().Perm() != 0o600 {
			t.Errorf("%s has mode %v", file, info.Mode())
		}
	}
	own, err := clientcmd.BuildConfigFromFlags("", path)
	must(t, err)
	own.QPS = -1
	return account, own
}

func TestAccount(t *testing.T) {
	t.Parallel()
	cluster := rig.Cluster(t, controlplane.Options{}).Config()
	// A first start, a restart, and a move to a namespace that exists.
	for _, namespace := range []string{"usher-system", "usher-system", "default"} {
		account, own := signIn(t, cluster, namespace)
		client := kubernetes.NewForConfigOrDie(own)
		self, err := client.AuthenticationV1().SelfSubjectReviews().Create(t.Context(), &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
		must(t, err)
		if got := self.Status.UserInfo.Username; got != account.Username() {
			t.Errorf("signed in as %s, want %s", got, account.Username())
		}
		for action, want := range map[authorizationv1.ResourceAttributes]bool{
			{Verb: "watch", Resource: "pods"}:                                                         true,
			{Verb: "patch", Group: "batch", Resource: "jobs", Subresource: "status"}:                  true,
			{Verb: "delete", Group: "kueue.x-k8s.io", Resource: "workloads"}:                          true,
			{Verb: "update", Group: "kueue.x-k8s.io", Resource: "localqueues", Subresource: "status"}: true,
			{Verb: "create", Resource: "events"}:                                                      true,
			{Verb: "watch", Resource: "limitranges"}:                                                  true,
			{Verb: "watch", Group: "node.k8s.io", Resource: "runtimeclasses"}:                         true,
			{Verb: "patch", Group: "kueue.x-k8s.io", Resource: "admissionchecks"}:                     true,
			{Verb: "update", Group: "kueue.x-k8s.io", Resource: "cohorts", Subresource: "status"}:     true,
			{Verb: "delete", Group: "batch", Resource: "jobs"}:                                        true,
			{Verb: "get", Resource: "secrets"}:                                                        false,
			{Verb: "create", Group: "batch", Resource: "jobs"}:                                        false,
			{Verb: "patch", Group: "kueue.x-k8s.io", Resource: "localqueues"}:                         false,
		} {
			review, err := client.AuthorizationV1().SelfSubjectAccessReviews().Create(t.Context(), &authorizationv1.SelfSubjectAccessReview{
				Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &action},
			}, metav1.CreateOptions{})
			must(t, err)
			if review.Status.Allowed != want {
				t.Errorf("%s %s/%s: allowed = %t", action.Verb, action.Resource, action.Subresource, review.Status.Allowed)
			}
		}
	}
}
