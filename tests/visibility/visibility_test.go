// Package visibility tests who may see what, from outside, with a real API server's tokens and RBAC.
package visibility

import (
	"testing"
)

// One cluster serves all the cases, which run in turn.
func TestVisibility(t *testing.T) {
	w := newWorld(t)
	// A right outlasts its removal by some seconds, which the other cases fill.
	streamsEnded := w.revokeWhileWatching(t)

	t.Run("strangers get nothing", w.testStrangers)
	t.Run("an administrator sees all", w.testAdministrator)
	t.Run("a tenant sees no other tenant's names", w.testTenants)
	t.Run("a tenant sees the others' counts and amounts", w.testCounts)
	t.Run("the dashboard goes by the same rights", w.testDashboard)
	t.Run("each right shows what it says", w.testRights)
	t.Run("Armada's queues take a right of their own", w.testArmada)
	t.Run("gRPC's own services", w.testReflection)
	t.Run("a reverse proxy works where tokens are asked for", w.testReverseProxy)
	t.Run("Kueue's API through the API server", w.testKueueAPI)
	t.Run("the cluster stays healthy", w.testDiscovery)
	t.Run("TLS", w.testTLS)
	t.Run("front-proxy headers need its certificate", w.testFrontProxy)
	t.Run("two replicas outlast admission's leader", w.testFailover)
	t.Run("a revoked right ends streams", streamsEnded)
	t.Run("the registration lasts as long as usher dev", w.testRegistration)
	t.Run("without the API server nobody new gets in", w.testOutage)
	t.Run("no token is logged", w.testLogs)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
