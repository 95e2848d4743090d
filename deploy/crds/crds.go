// Package crds holds the CustomResourceDefinitions of the kinds that Usher serves.
// hack/generate-crds writes Kueue's.
package crds

import "embed"

// Files has one of Kueue's CustomResourceDefinitions per file, named after the kind's plural.
//
//go:embed *.yaml
var Files embed.FS

// ArmadaQueues is the CustomResourceDefinition of Armada's Queue.
//
//go:embed armada/queues.yaml
var ArmadaQueues []byte

// ConversionPath is where ingest serves the conversion webhook. It differs from
// Kueue's, so that an installer can tell whose webhook a CRD names.
const ConversionPath = "/usher/convert"

// NeedsConversion reports whether v1beta1 names any of a kind's fields differently from v1beta2. The API server
// converts the other kinds by itself, which keeps them usable in both versions while Usher is down.
func NeedsConversion(kind string) bool {
	return kind == "ClusterQueue" || kind == "LocalQueue" || kind == "Workload"
}
