// Package faults breaks a deployment of real processes while it is under load.
//
// A deployment is two processes of each service, NATS, Postgres, and a cluster with a real Job
// controller. A load keeps its queues full, a nemesis inflicts one fault after another, and a checker
// that reads only the Kubernetes API watches for harm. No test asserts how long anything takes;
// BenchmarkFailover measures that.
package faults

import (
	"flag"
	"slices"
	"testing"
)

var (
	seedFlag = flag.Uint64("seed", 0, "decides the order of the faults and the load's Jobs; 0 picks one")
	onlyFlag = flag.String("fault", "", "inflict only the faults whose names match this `regexp`")
	soakFlag = flag.Duration("soak", 0, "have TestThreeNATSNodes inflict every fault, with long outages, for this long")
)

func TestProcessFaults(t *testing.T) {
	underLoad(t, 1, func(n *nemesis) { n.inflictEach(slices.Concat(processFaults, freezes, twoHolders)) })
}

func TestStoreFaults(t *testing.T) {
	underLoad(t, 1, func(n *nemesis) { n.inflictEach(slices.Concat(outages, logFaults)) })
}

// A replicated stream judges a guarded append by other code than a single server, so the faults
// that rely on the fence are repeated here.
func TestThreeNATSNodes(t *testing.T) {
	underLoad(t, 3, func(n *nemesis) {
		if *soakFlag > 0 {
			n.soak(*soakFlag, slices.Concat(processFaults, freezes, twoHolders, outages, logFaults, nodeFaults))
		} else {
			n.inflictEach(slices.Concat(nodeFaults, twoHolders, []fault{freeze(admission)}))
		}
	})
}
