package visibility

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/manual"
	"google.golang.org/grpc/status"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"usher.dev/usher/libs/expect"
	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
	"usher.dev/usher/tests/rig"
)

// revokeWhileWatching opens a stream of each kind, takes its user's right away, and returns the rest of the test.
func (w *world) revokeWhileWatching(t *testing.T) func(*testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	t.Cleanup(cancel)
	address, token := w.plain[1].address, w.tokens["leaver"]
	stream, err := visibilityv1.NewVisibilityServiceClient(dial(t, address, nil)).Watch(as(ctx, token), &visibilityv1.WatchRequest{})
	check(t, err)
	_, err = stream.Recv()
	check(t, err)
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+"/api/v1/watch?namespace=kiwi-ns&name=kiwi-last", nil)
	check(t, err)
	request.Header = bearer(token)
	response, err := clientWith(t, nil).Do(request) //nolint:bodyclose // the rest of the test does
	check(t, err)
	check(t, expect.Is(response.StatusCode, http.StatusOK))

	check(t, w.Client().RbacV1().RoleBindings("kiwi-ns").Delete(ctx, "leaver", metav1.DeleteOptions{}))
	return func(t *testing.T) {
		defer time.AfterFunc(rig.Patience, cancel).Stop()
		defer response.Body.Close()
		events, err := io.ReadAll(response.Body)
		check(t, errors.Join(err, expect.Says(string(events), "kiwi-last", "event: error\ndata: ", "PERMISSION_DENIED")))
		for err == nil {
			_, err = stream.Recv()
		}
		check(t, expect.Is(status.Code(err), codes.PermissionDenied))
	}
}

// testFailover has one client take the two replicas in turn, from before the kill until both show the next leader's work.
func (w *world) testFailover(t *testing.T) {
	replicas := manual.NewBuilderWithScheme("replicas")
	replicas.InitialState(resolver.State{Addresses: []resolver.Address{{Addr: w.plain[0].address}, {Addr: w.plain[1].address}}})
	client := visibilityv1.NewVisibilityServiceClient(dial(t, "replicas:///localhost", nil,
		grpc.WithResolvers(replicas), grpc.WithDefaultServiceConfig(`{"loadBalancingConfig": [{"round_robin": {}}]}`)))
	awaitBoth := func(phase string) {
		phases := map[string]string{}
		rig.Eventually(t, "both replicas to show "+phase, func() error {
			var from peer.Peer
			got, err := client.GetWorkload(as(t.Context(), w.tokens["mango"]), &visibilityv1.GetWorkloadRequest{Namespace: "mango-ns", Name: "mango-ahead"}, grpc.Peer(&from))
			check(t, err) // not one request may fail
			phases[from.Addr.String()] = got.Workload.Phase
			return errors.Join(expect.Is(phases[w.plain[0].address], phase), expect.Is(phases[w.plain[1].address], phase))
		})
	}
	awaitBoth("Pending")

	var leader, standby *replica
	rig.Eventually(t, "a leader", func() (err error) {
		for i := range w.admissions {
			leader, standby = w.admissions[i], w.admissions[1-i]
			metrics, _ := rig.Get(t, "http://"+leader.address+"/metrics")
			if err = expect.Says(metrics, `usher_leader{role="admission"} 1`); err == nil {
				break
			}
		}
		return err
	})
	// With the standby frozen, there surely is a time when nobody leads.
	check(t, standby.Signal(syscall.SIGSTOP))
	thaw := sync.OnceFunc(func() { check(t, standby.Signal(syscall.SIGCONT)) })
	defer thaw()
	leader.Kill()
	w.remove(t, "mango-holder")
	awaitBoth("Pending")
	thaw()
	awaitBoth("Starting")
}
