package install

import (
	"context"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/rest"
	clienttesting "k8s.io/client-go/testing"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// A real API server grants no token shorter than ten minutes, so this test runs on a fake one and a fake clock.
func TestKeepFresh(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			issued  int
			failure atomic.Pointer[apierrors.StatusError]
		)
		admin := &fake.Clientset{}
		admin.AddReactor("create", "serviceaccounts", func(clienttesting.Action) (bool, runtime.Object, error) {
			if err := failure.Load(); err != nil {
				return true, nil, err
			}
			issued++
			return true, &authenticationv1.TokenRequest{Status: authenticationv1.TokenRequestStatus{
				Token: strconv.Itoa(issued), ExpirationTimestamp: metav1.NewTime(time.Now().Add(20 * time.Minute)),
			}}, nil
		})
		account := &ServiceAccount{namespace: "usher-system", cluster: &rest.Config{Host: "https://cluster.test"}, admin: admin}
		path := filepath.Join(t.TempDir(), "kubeconfig")
		if err := account.WriteKubeconfig(t.Context(), path); err != nil {
			t.Fatal(err)
		}
		tokenAfter := func(elapsed time.Duration, want string) {
			t.Helper()
			time.Sleep(elapsed)
			synctest.Wait()
			if got, err := os.ReadFile(path + ".token"); string(got) != want {
				t.Errorf("got token %q (%v), want %q", got, err, want)
			}
		}

		ctx, cancel := context.WithCancel(t.Context())
		done := make(chan error)
		go func() { done <- account.KeepFresh(ctx) }()
		tokenAfter(9*time.Minute, "1")
		tokenAfter(2*time.Minute, "2")
		failure.Store(apierrors.NewServiceUnavailable("restarting"))
		tokenAfter(9*time.Minute, "2")
		failure.Store(nil)
		tokenAfter(time.Minute, "3")
		cancel()
		if err := <-done; err != nil {
			t.Errorf("stopping: %v", err)
		}

		failure.Store(apierrors.NewNotFound(corev1.Resource("serviceaccounts"), name))
		if err := account.KeepFresh(t.Context()); !apierrors.IsNotFound(err) {
			t.Errorf("with the account deleted: got %v", err)
		}
	})
}

func TestServerKeepsHowToReachAndTrustIt(t *testing.T) {
	caFile := filepath.Join(t.TempDir(), "ca.crt")
	if err := os.WriteFile(caFile, []byte("authority"), 0o600); err != nil {
		t.Fatal(err)
	}
	got, err := serverOf(&rest.Config{
		Host:            "cluster.test:6443",
		Proxy:           http.ProxyURL(&url.URL{Scheme: "socks5", Host: "proxy.test"}),
		TLSClientConfig: rest.TLSClientConfig{CAFile: caFile, ServerName: "kubernetes"},
	})
	want := &clientcmdapi.Cluster{
		Server: "https://cluster.test:6443", ProxyURL: "socks5://proxy.test", CertificateAuthorityData: []byte("authority"), TLSServerName: "kubernetes",
	}
	if diff := cmp.Diff(want, got); diff != "" || err != nil {
		t.Errorf("error %v, (-want +got):\n%s", err, diff)
	}
}
