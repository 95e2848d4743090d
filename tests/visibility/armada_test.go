package visibility

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"testing"

	"google.golang.org/grpc/codes"
	"k8s.io/client-go/tools/clientcmd"

	"usher.dev/usher/libs/eventlog/logtest"
	"usher.dev/usher/services/visibility"
	"usher.dev/usher/services/visibility/access"
	"usher.dev/usher/services/visibility/visibilitytest"
	"usher.dev/usher/tests/rig"
)

// startArmadaReplica returns the address of one that goes by the cluster's RBAC, and has a log of
// its own. In that, both tenants' queues have drifted, and mango was the first to claim "contested".
func (w *world) startArmadaReplica(t *testing.T) string {
	log := logtest.New(t)
	armada := visibilitytest.Connect(log, "kiwi-ns", "mango-ns")
	log.Observe(logtest.LocalQueue("kiwi-ns", "kiwi-own", "kiwi-pool", 1), visibilitytest.Queue("kiwi-ns", "kiwi-fleet"), visibilitytest.Queue("mango-ns", "mango-fleet"),
		visibilitytest.Queue("mango-ns", "contested", visibilitytest.OnlyReport), visibilitytest.Queue("kiwi-ns", "contested"))
	armada.Sync(log)
	for _, q := range armada {
		q.Permissions = nil
	}
	armada.Sync(log)

	cluster, err := clientcmd.BuildConfigFromFlags("", w.Kubeconfig)
	check(t, err)
	h := logtest.NewHost(t)
	config := visibility.Config{Service: h.Service("visibility"), Log: log.Config}
	config.Gate, err = access.NewReviewer(cluster, config.Service)
	check(t, err)
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	check(t, err)
	logtest.Background(t, func(ctx context.Context) error { return h.Serve(ctx, listener) })
	logtest.Background(t, func(ctx context.Context) error { return visibility.Run(ctx, config) })
	rig.Eventually(t, "the replica to read its log", func() error {
		_, err := rig.GetAs(t, w.tokens["admin"], fmt.Sprintf("http://%s/api/v1/system?minSequence=%d", listener.Addr(), log.Sequence()))
		return err
	})
	return listener.Addr().String()
}

func (w *world) testArmada(t *testing.T) {
	address := w.startArmadaReplica(t)
	expect := func(token string, questions []question, want codes.Code, parts ...string) {
		t.Helper()
		eachAt(t, address, token, questions, func(_ question, a answer) error { return a.is(want, parts...) })
	}
	kiwis, mangos, system := armadaQuestionsAbout(t, kiwi), armadaQuestionsAbout(t, mango), []question{about("GetSystem")}

	expect("", kiwis, codes.Unauthenticated)
	expect(w.tokens["nobody"], slices.Concat(kiwis, system), codes.PermissionDenied)
	// This one sees kiwi's workloads.
	expect(w.tokens["line-viewer"], kiwis, codes.PermissionDenied, "list queues.core.armadaproject.io")
	eachAt(t, address, w.tokens["line-viewer"], system, func(_ question, a answer) error { return errors.Join(a.is(codes.OK), a.lacks("crdState")) })

	expect(w.tokens["admin"], system, codes.OK, "crdState")
	expect(w.tokens["admin"], mangos, codes.OK, "permissions[Group mango-ns]")
	expect(w.tokens["admin"], []question{about("GetArmadaQueue", "namespace", "kiwi-ns", "name", "contested")}, codes.OK, "NameTaken", "mango-ns")

	tenant := w.tokens["armada-viewer"]
	eachAt(t, address, tenant, slices.Concat(kiwis, system), func(_ question, a answer) error {
		return errors.Join(a.is(codes.OK, "kiwi-ns"), a.lacks("mango"), a.lacks(visibilitytest.Server))
	})
	expect(tenant, slices.DeleteFunc(mangos, func(q question) bool { return !q.names(mango) }), codes.PermissionDenied)
	expect(tenant, []question{about("ListLocalQueues"), about("ListPendingWorkloads", "namespace", "kiwi-ns")}, codes.PermissionDenied)
}
