// Package crds holds the CustomResourceDefinitions of the Kueue kinds that Usher serves.
// hack/generate-crds writes them.
package crds

import "embed"

// Files has one CustomResourceDefinition per file, named after the kind's plural.
//
//go:embed *.yaml
var Files embed.FS
